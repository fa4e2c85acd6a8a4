version: 1
description: A database's PodDisruptionBudget lets the drain begin, and holds the primary until the switchover.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: db
    spec:
      replicas: 1
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: db
    spec:
      replicas: 1
      selector:
        matchLabels: {app: db}
      template:
        metadata:
          labels: {app: db, role: primary}
        spec:
          containers:
            - {name: db, image: db, resources: {requests: {cpu: 1}}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: primary
    spec:
      minAvailable: 1
      selector:
        matchLabels: {role: primary}

steps:
  - kubectl rollout status deployment/db --timeout=2m
  - pick: {as: old, pool: db}

  # The budget never allows an eviction, so the drain that the database's operator waits for never begins.
  - kubectl annotate nodeclaim ${old} karpenter.sh/replace=true
  - kubectl wait nodeclaim ${old} --for=jsonpath='{.status.conditions[?(@.type=="DisruptionBlocked")].reason}'=PodDisruptionBudget --timeout=60s
  - expect:
      for: 30s
      launched: {count: 0, since: old}
      kept: old

  # Both the pool's owner and the budget's have to agree.
  - kubectl annotate nodepool db karpenter.sh/drain-past-busy-pdbs=5m
  - kubectl annotate pdb primary karpenter.sh/opens-on-drain=true
  - kubectl wait nodeclaim ${old} --for=jsonpath={.metadata.deletionTimestamp} --timeout=60s
  - expect:
      for: 10s
      launched: {count: 1, since: old}
      output:
        of: kubectl get pods --field-selector=spec.nodeName=${old.node}
        contains: Running

  # The operator would see the drain and switch over, which takes the pod out of the budget.
  - kubectl label pods --field-selector=spec.nodeName=${old.node} role=replica --overwrite
  - expect:
      within: 90s
      gone: old
      nodes: {pool: db, count: 1}
