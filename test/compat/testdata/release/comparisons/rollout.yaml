version: 1
description: Five drifted nodes with spare room are replaced one at a time, under 15 pods.
controllerFlags: [--steer-from-drifted-nodes=true]

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        consolidateAfter: Never
        budgets: [{nodes: "1"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-8x-amd64-linux]}
  # Each of these takes a node of its own, and leaves room for three of the others.
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: spacer
    spec:
      replicas: 5
      selector: {matchLabels: {app: spacer}}
      template:
        metadata: {labels: {app: spacer}}
        spec:
          containers:
            - {name: spacer, image: spacer, resources: {requests: {cpu: "4"}}}

steps:
  - kubectl rollout status deployment/spacer --timeout=2m
  - pick: {as: old, pool: web, count: 5}
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: web
        spec:
          replicas: 15
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              containers:
                - {name: web, image: web, resources: {requests: {cpu: "1"}}}
  - kubectl rollout status deployment/web --timeout=2m
  - kubectl delete deployment spacer --cascade=foreground
  - measure: start
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"template":{"metadata":{"labels":{"release":"next"}}}}}'
  - expect: {within: 5m, gone: old}
