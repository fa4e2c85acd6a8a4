version: 1
description: Eight full nodes drift under a budget of 4, and four replacements boot at once.
controllerFlags: [--parallel-drift=true]
nodeBootDelay: 30s

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        consolidateAfter: Never
        budgets: [{nodes: "4"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: shop
    spec:
      replicas: 24
      selector:
        matchLabels: {app: shop}
      template:
        metadata:
          labels: {app: shop}
        spec:
          containers:
            # Three of these fill a node.
            - {name: shop, image: shop, resources: {requests: {cpu: 1250m}}}

steps:
  - kubectl rollout status deployment/shop --timeout=3m
  - pick: {as: old, pool: web, count: 8}
  # Karpenter leaves a node alone for 20 seconds after it has planned a pod there.
  - wait: 20s
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"template":{"metadata":{"labels":{"release":"next"}}}}}'

  # Without the flag, the next node would wait for the first replacement to boot.
  - expect:
      within: 60s
      for: 3s
      launched: {count: 4, since: old}
      kept: old
  - expect:
      within: 4m
      gone: old
      nodes: {pool: web, count: 8}
      launched: {count: 8, since: old}
  - kubectl rollout status deployment/shop --timeout=60s
