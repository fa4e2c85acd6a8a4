version: 1
description: A node comes of age, waits for the budget to open, and goes once its replacement has booted.
nodeBootDelay: 10s

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
      annotations: {karpenter.sh/replace-after: 1m}
    spec:
      replicas: 1
      disruption:
        # As outside a maintenance window. This would not hold back expireAfter.
        budgets: [{nodes: "0", reasons: [Drifted]}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}

steps:
  - pick: {as: old, pool: web}
  - kubectl wait nodeclaim ${old} --for=jsonpath='{.status.conditions[?(@.type=="Drifted")].reason}'=ReplaceAfter --timeout=90s
  - expect:
      for: 15s
      kept: old
      launched: {count: 0, since: old}
  - kubectl scaledown why ${old.node}

  - kubectl patch nodepool web --type=merge --patch='{"spec":{"disruption":{"budgets":[{"nodes":"1"}]}}}'
  - expect:
      within: 60s
      launched: {count: 1, since: old}
      kept: old
  - expect:
      within: 60s
      gone: old
      nodes: {pool: web, count: 1}
