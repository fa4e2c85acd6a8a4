version: 1
description: Under a cap of 5, a rack of three and two single nodes go together, and the third single node follows.
controllerFlags: [--max-scale-down-parallelism=5]

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: gpu
      annotations: {karpenter.sh/atomic-group-label: example.com/rack}
    spec:
      replicas: 6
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
      replicas: 6
      selector:
        matchLabels: {app: load}
      template:
        metadata:
          labels: {app: load}
        spec:
          containers:
            # One pod fills a node.
            - {name: load, image: load, resources: {requests: {cpu: "3"}}}
  # This holds the drains open, so that there is time to see which have begun.
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: load
    spec:
      minAvailable: 6
      selector:
        matchLabels: {app: load}

steps:
  - expect:
      within: 60s
      nodes: {pool: gpu, count: 6}
  - kubectl wait deployment/load --for=jsonpath={.status.readyReplicas}=6 --timeout=60s
  - pick: {as: rack, pool: gpu, count: 3}
  - pick: {as: singles, pool: gpu, count: 2, except: rack}
  - pick: {as: sixth, pool: gpu, except: [rack, singles]}
  - kubectl label nodeclaim ${rack} example.com/rack=a
  # Any of the three single nodes could be the one that waits; this settles which.
  - kubectl annotate nodeclaim ${sixth} karpenter.sh/deprovisioning-priority=-1

  - kubectl scale nodepool gpu --replicas=0
  - kubectl wait nodeclaim ${rack} ${singles} --for=jsonpath={.metadata.deletionTimestamp} --timeout=60s
  - expect:
      for: 2s
      kept: sixth

  - kubectl delete deployment load
  - expect:
      within: 60s
      order: [rack, sixth]
  - expect:
      within: 10s
      order: [singles, sixth]
      nodes: {pool: gpu, count: 0}
      output:
        of: kubectl get events --field-selector=reason=ScaleDownSelected
        contains: one of the 3 nodes of group example.com/rack=a
