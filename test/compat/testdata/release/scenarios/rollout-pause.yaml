version: 1
description: A rollout replaces a budget's worth of nodes, pauses, and goes on.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
      annotations: {karpenter.sh/rollout-pause: 45s}
    spec:
      replicas: 4
      disruption:
        budgets: [{nodes: "2"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}

steps:
  - pick: {as: old, pool: web, count: 4}
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"template":{"metadata":{"labels":{"release":"next"}}}}}'

  # Two nodes are replaced, and then nothing happens although the budget is free.
  - expect:
      within: 90s
      for: 25s
      launched: {count: 2, since: old}
      nodes: {pool: web, count: 4}
      output: {of: kubectl scaledown why, contains: RolloutPaused}
  - kubectl scaledown why

  - expect:
      within: 2m
      gone: old
      launched: {count: 4, since: old}
      nodes: {pool: web, count: 4}
