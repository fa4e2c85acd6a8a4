# A dynamic pool, and a Job that runs on it for ten minutes.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: ci
spec:
  disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 10s}
  template:
    spec:
      nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: build
spec:
  template:
    metadata:
      annotations: {sim.karpenter.sh/run-time: 10m}
    spec:
      restartPolicy: Never
      nodeSelector: {karpenter.sh/nodepool: ci}
      containers:
        - {name: build, image: build, resources: {requests: {cpu: "2"}}}
