# A dynamic pool in two zones, and an app that needs four of its nodes.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: web
spec:
  disruption:
    consolidateAfter: 10s
    budgets: [{nodes: "2"}]
  template:
    metadata: {labels: {image: old}}
    spec:
      expireAfter: Never
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [test-zone-a, test-zone-b]}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: shop
spec:
  replicas: 4
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      nodeSelector: {karpenter.sh/nodepool: web}
      # Karpenter would otherwise try to spread over the zones of all pools.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [test-zone-a, test-zone-b]}]
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: api}}}
      containers:
        - {name: api, image: api, resources: {requests: {cpu: "2"}}}
