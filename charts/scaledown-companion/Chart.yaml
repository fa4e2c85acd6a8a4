apiVersion: v2
name: scaledown-companion
description: Says why each node stays, beside an unmodified Karpenter. It can also protect jobs and keep floors.
# "make charts" sets the versions. In a checkout, appVersion is the tag that "make image" gives.
version: 0.0.0
appVersion: dev
