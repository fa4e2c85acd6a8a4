version: 1
description: A dynamic pool gives up its empty nodes by priority, and stops at its floor.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
      annotations: {karpenter.sh/min-nodes: "1"}
    spec:
      # The budget of 0 keeps the nodes until the stage is set.
      disruption:
        consolidateAfter: 0s
        budgets: [{nodes: "0"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: load
    spec:
      replicas: 3
      selector:
        matchLabels: {app: load}
      template:
        metadata:
          labels: {app: load}
        spec:
          containers:
            # One pod fills a node.
            - {name: load, image: load, resources: {requests: {cpu: "3"}}}

steps:
  - kubectl wait deployment/load --for=condition=Available --timeout=90s
  - expect:
      within: 60s
      nodes: {pool: web, count: 3}
  - pick: {as: first, pool: web}
  - pick: {as: second, pool: web, except: first}
  - pick: {as: last, pool: web, except: [first, second]}
  - kubectl annotate nodeclaim ${first} karpenter.sh/deprovisioning-priority=100
  - kubectl annotate nodeclaim ${last} karpenter.sh/deprovisioning-priority=-1

  - kubectl delete deployment load --cascade=foreground
  # A node is left alone for 20 seconds after a pod was last headed there.
  - wait: 20s
  - >-
    kubectl patch nodepool web --type=merge --patch '{"spec": {"disruption": {"budgets": [{"nodes": "1"}]}}}'
  - kubectl wait nodeclaim/${first} --for=jsonpath={.metadata.deletionTimestamp} --timeout=2m

  # With no budget in the way, only the floor keeps the last node from going with the second.
  - >-
    kubectl patch nodepool web --type=merge --patch '{"spec": {"disruption": {"budgets": [{"nodes": "100%"}]}}}'
  - expect:
      within: 3m
      order: [first, second]
      kept: last
  # One time in six, three equal nodes go in that order anyway.
  - expect:
      within: 10s
      output:
        of: kubectl get events --field-selector=reason=ScaleDownSelected,involvedObject.name=${first}
        contains: priority 100
