version: 1
description: A burst of protected jobs, then a trickle that keeps every node in use.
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
  # About 150 jobs run at the peak, seven to a node.
  - jobs:
      phases:
        - {for: 60s, perMinute: 240, duration: {min: 10s, max: 70s}, cpu: 1}
        - {for: 240s, perMinute: 48, duration: {min: 10s, max: 70s}, cpu: 1}
  - expect:
      within: 3m
      nodes: {count: 0}
