version: 1
description: Twenty-four full nodes drift, under a budget of 8 and with a boot of 40 seconds.
controllerFlags: [--parallel-drift=true]
nodeBootDelay: 40s

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        # So a node that was bought for nothing is still there at the end.
        consolidateAfter: Never
        budgets: [{nodes: "8"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
    spec:
      replicas: 24
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers:
            # Three of these fill a node.
            - {name: web, image: web, resources: {requests: {cpu: 1250m}}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: spacer
    spec:
      replicas: 24
      selector: {matchLabels: {app: spacer}}
      template:
        metadata: {labels: {app: spacer}}
        spec:
          priorityClassName: system-cluster-critical
          containers:
            - {name: spacer, image: spacer, resources: {requests: {cpu: 2500m}}}

steps:
  # The spacers give each node one old pod and two young ones. Core places the oldest pods first, so where each node's
  # pods are all of one age, stock can overlap a few replacements by luck.
  - kubectl rollout status deployment/spacer --timeout=4m
  - kubectl rollout status deployment/web --timeout=4m
  - kubectl delete deployment spacer --cascade=foreground
  - kubectl scale deployment web --replicas=72
  - kubectl rollout status deployment/web --timeout=4m
  - expect: {within: 2m, nodes: {pool: web, count: 24}}
  - pick: {as: old, pool: web, count: 24}
  # Karpenter leaves a node alone for 20 seconds after it has planned a pod there.
  - wait: 20s
  - measure: start
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"template":{"metadata":{"labels":{"release":"next"}}}}}'
  - expect: {within: 25m, gone: old}
  - kubectl rollout status deployment/web --timeout=4m
