apiVersion: v2
name: scaledown-addons
description: The CRDs, rights, alerts and dashboard that the scale-down extension adds to a provider's own chart.
# "make charts" sets the version.
version: 0.0.0
