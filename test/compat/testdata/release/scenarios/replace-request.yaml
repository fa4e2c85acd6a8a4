version: 1
description: One node is replaced on request, and the request for another is taken back in time.
nodeBootDelay: 15s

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

steps:
  - kubectl rollout status deployment/shop --timeout=2m
  - pick: {as: faulty, pool: web}
  - pick: {as: sound, pool: web, except: faulty}

  # The replacement comes first.
  - kubectl annotate node ${faulty.node} karpenter.sh/replace=true
  - expect:
      within: 60s
      launched: {count: 1, since: faulty}
      kept: faulty
  - expect:
      within: 90s
      gone: faulty
      kept: sound
      nodes: {pool: web, count: 2}

  # Until the drain begins, taking the key away gives the node back.
  - kubectl annotate nodeclaim ${sound} karpenter.sh/replace=true
  - expect:
      within: 60s
      launched: {count: 2, since: faulty}
      tainted: {nodes: sound, key: karpenter.sh/disrupted}
  - kubectl annotate nodeclaim ${sound} karpenter.sh/replace-
  # The replacement stays, since this pool does not consolidate.
  - expect:
      within: 60s
      for: 5s
      kept: sound
      untainted: {nodes: sound, key: karpenter.sh/disrupted}
      nodes: {pool: web, count: 3}
