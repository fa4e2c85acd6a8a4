version: 1
description: A replacement starts while a PodDisruptionBudget is closed for the moment, and the pod leaves once it opens.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        consolidateAfter: Never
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
      replicas: 2
      selector:
        matchLabels: {app: shop}
      template:
        metadata:
          labels: {app: shop}
        spec:
          containers:
            # One pod fills a node.
            - {name: shop, image: shop, resources: {requests: {cpu: "3"}}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: shop
    spec:
      maxUnavailable: 1
      selector:
        matchLabels: {app: shop}

steps:
  - kubectl rollout status deployment/shop --timeout=2m
  - pick: {as: old, pool: web}
  - pick: {as: other, pool: web, except: old}

  # An unready pod on the other node closes the budget, which keeps the replacement from starting.
  - kubectl label pods --field-selector=spec.nodeName=${other.node} kwok.x-k8s.io/stage=unhealthy
  - kubectl wait pdb/shop --for=condition=DisruptionAllowed=False --timeout=60s
  - kubectl annotate nodeclaim ${old} karpenter.sh/replace=true
  - kubectl wait nodeclaim ${old} --for=jsonpath='{.status.conditions[?(@.type=="DisruptionBlocked")].reason}'=PodDisruptionBudget --timeout=60s
  - expect:
      for: 30s
      launched: {count: 0, since: old}
      kept: old

  # With the key the drain begins, and the budget still holds the pod.
  - kubectl annotate nodepool web karpenter.sh/drain-past-busy-pdbs=10m
  - kubectl wait nodeclaim ${old} --for=jsonpath={.metadata.deletionTimestamp} --timeout=60s
  - expect:
      for: 10s
      launched: {count: 1, since: old}
      output:
        of: kubectl get pods --field-selector=spec.nodeName=${old.node}
        contains: Running

  - kubectl label pods --field-selector=spec.nodeName=${other.node} kwok.x-k8s.io/stage-
  - expect:
      within: 90s
      gone: old
      nodes: {pool: web, count: 2}
