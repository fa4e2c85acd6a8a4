version: 1
description: A filler pod does not keep its node, and no node is bought for it afterwards.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        consolidateAfter: 0s
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}

steps:
  - kubectl create deployment shop --image=shop
  - apply:
      - apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: filler
        spec:
          selector:
            matchLabels: {app: filler}
          template:
            metadata:
              labels: {app: filler}
              annotations: {karpenter.sh/skip-reschedule: "true"}
            spec:
              containers:
                - {name: filler, image: filler, resources: {requests: {cpu: "1"}}}

  # The node is launched for shop; the filler uses its spare room.
  - kubectl wait deployment/shop deployment/filler --for=condition=Available --timeout=90s
  - pick: {as: shared, hosting: app=filler}

  - kubectl scale deployment shop --replicas=0
  - expect:
      within: 120s
      gone: shared
  - expect:
      within: 30s
      for: 12s
      nodes: {count: 0}
      launched: {count: 1}
      output:
        of: kubectl get events --field-selector=reason=WaitingForSpareRoom
        contains: it runs when a node has spare room
