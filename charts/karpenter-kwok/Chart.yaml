apiVersion: v2
name: karpenter-kwok
description: Karpenter with the scale-down extension, on simulated KWOK nodes.
# "make charts" sets the versions and adds core's CRDs.
version: 0.0.0
