version: 1
description: A static pool shrinks by the two annotated nodes, though one is busy and others are idle.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      replicas: 5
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
            - name: shop
              image: shop
              resources:
                # One pod fills a node, which leaves two nodes busy and three idle.
                requests: {cpu: "3"}

steps:
  - expect:
      within: 60s
      nodes: {pool: web, count: 5}
  - kubectl wait deployment/shop --for=condition=Available --timeout=60s

  - pick: {as: busy, pool: web, state: busy}
  - pick: {as: idle, pool: web, state: idle}
  - pick: {as: others, pool: web, count: 3, except: [busy, idle]}

  - kubectl annotate nodeclaim ${busy} karpenter.sh/deprovisioning-priority=100
  - kubectl annotate nodeclaim ${idle} karpenter.sh/deprovisioning-priority=50
  - kubectl scale nodepool web --replicas=3

  - expect:
      within: 60s
      gone: [busy, idle]
  - kubectl wait deployment/shop --for=condition=Available --timeout=60s
  - expect:
      for: 2s
      nodes: {pool: web, count: 3}
      kept: others
      launched: {count: 0, since: busy}
