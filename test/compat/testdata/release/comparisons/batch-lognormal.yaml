version: 1
description: A burst and then a trickle, of many short jobs and a few long ones.
seed: 1

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: batch
    spec:
      disruption:
        consolidationPolicy: WhenEmpty
        consolidateAfter: 0s
        budgets: [{nodes: 100%}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-8x-amd64-linux]}

steps:
  # Half the jobs end within 30 seconds, and one in a hundred is cut off.
  - jobs:
      phases:
        - {for: 60s, perMinute: 240, duration: {mean: 40s, sigma: 0.8, max: 180s}, cpu: 1}
        - {for: 240s, perMinute: 48, duration: {mean: 40s, sigma: 0.8, max: 180s}, cpu: 1}
  - expect:
      within: 5m
      nodes: {count: 0}
