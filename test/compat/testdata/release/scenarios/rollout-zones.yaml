version: 1
description: A rollout finishes one zone before the next, and a stuck node in the first holds up the second.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
      annotations: {karpenter.sh/rollout-domain-label: topology.kubernetes.io/zone}
    spec:
      disruption:
        consolidateAfter: Never
        budgets: [{nodes: "0"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: east
    spec:
      replicas: 2
      selector:
        matchLabels: {app: east}
      template:
        metadata:
          labels: {app: east}
        spec:
          nodeSelector: {topology.kubernetes.io/zone: test-zone-a}
          containers:
            # One pod fills a node.
            - {name: east, image: east, resources: {requests: {cpu: "3"}}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: west
    spec:
      replicas: 2
      selector:
        matchLabels: {app: west}
      template:
        metadata:
          labels: {app: west}
        spec:
          nodeSelector: {topology.kubernetes.io/zone: test-zone-b}
          containers:
            - {name: west, image: west, resources: {requests: {cpu: "3"}}}

steps:
  - pick: {as: free, pool: web, hosting: app=east}
  - pick: {as: stuck, pool: web, hosting: app=east, except: free}
  - pick: {as: zone-b, pool: web, hosting: app=west, count: 2}
  - kubectl annotate node ${stuck.node} karpenter.sh/do-not-disrupt=true
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"template":{"metadata":{"labels":{"release":"next"}}}}}'
  - kubectl wait nodeclaim --all --for=condition=Drifted --timeout=60s
  # Karpenter leaves a node alone for 20 seconds after it has planned a pod there.
  - wait: 20s

  # The budget would now let all four go at once.
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"disruption":{"budgets":[{"nodes":"100%"}]}}}'
  - expect: {within: 90s, gone: free}
  - kubectl wait nodeclaim ${zone-b} --for=jsonpath='{.status.conditions[?(@.type=="DisruptionBlocked")].reason}'=RolloutStuck --timeout=60s
  - expect:
      for: 15s
      kept: zone-b
      launched: {count: 1, since: zone-b}
  - kubectl scaledown why

  - kubectl annotate node ${stuck.node} karpenter.sh/do-not-disrupt-
  - expect:
      within: 3m
      order: [free, stuck, zone-b]
      nodes: {pool: web, count: 4}
