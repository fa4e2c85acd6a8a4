version: 1
description: A single replica that its PodDisruptionBudget protects leaves a drifted node once its successor is ready.
controllerFlags: [--surge-before-evicting=true]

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
      replicas: 1
      selector:
        matchLabels: {app: shop}
      template:
        metadata:
          labels: {app: shop}
          annotations:
            karpenter.sh/surge: "true"
            sim.karpenter.sh/start-time: 20s
        spec:
          containers:
            - {name: shop, image: shop, resources: {requests: {cpu: 1}}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: shop
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app: shop}

steps:
  - kubectl rollout status deployment/shop --timeout=2m
  - pick: {as: old, pool: web}
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"template":{"metadata":{"labels":{"release":"next"}}}}}'

  # Without the flag, the budget would keep the node for good. With it, the old pod serves while a second one starts.
  - expect:
      within: 90s
      for: 5s
      output:
        of: kubectl get pdb shop --output=jsonpath={.status.currentHealthy}/{.status.expectedPods}
        contains: 1/2
  - expect:
      within: 90s
      gone: old
      nodes: {pool: web, count: 1}
      launched: {count: 1, since: old}
  - kubectl rollout status deployment/shop --timeout=5s
