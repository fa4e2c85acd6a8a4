version: 1
description: Forty oversized nodes, which only one-for-one replacement helps, get two minutes and a budget of 8.
controllerFlags: [--batch-replacements=true]

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        consolidateAfter: 0s
        budgets: [{nodes: "8"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-8x-amd64-linux]}
            - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
  # The host port keeps any two of these off one node.
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: web
    spec:
      replicas: 40
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers:
            - name: web
              image: web
              ports: [{containerPort: 80, hostPort: 80}]
              resources: {requests: {cpu: "1"}}

steps:
  - kubectl rollout status deployment/web --timeout=3m
  - expect: {within: 2m, nodes: {pool: web, count: 40}}
  - measure: start
  - >-
    kubectl patch nodepool web --type=json
    --patch='[{"op":"add","path":"/spec/template/spec/requirements/0/values/-","value":"c-4x-amd64-linux"}]'
  - wait: 2m
