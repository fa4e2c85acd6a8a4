version: 1
description: A Deployment shrinks from 240 pods to 80, under a budget of 10%.
controllerFlags: ["--feature-gates=PodDeletionCostManagement=true", --rank-all-nodes=true]

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        consolidateAfter: 0s
        budgets: [{nodes: 10%}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-16x-amd64-linux]}
            - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  # Fifteen fit on a node.
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
    spec:
      replicas: 240
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers:
            - {name: web, image: web, resources: {requests: {cpu: "1"}}}

steps:
  - kubectl rollout status deployment/web --timeout=3m
  - expect: {within: 3m, nodes: {pool: web, count: 16}}
  # Stock has the gate too, and ranks once a minute.
  - wait: 70s
  - measure: start
  - kubectl scale deployment web --replicas=80
  - expect: {within: 8m, for: 30s, nodes: {pool: web, count: 6}}
