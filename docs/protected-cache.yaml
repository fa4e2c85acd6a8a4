# Small protected pods for the nodes of web-pool.yaml.
apiVersion: v1
kind: Namespace
metadata:
  name: data
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
  namespace: data
spec:
  replicas: 4
  selector: {matchLabels: {app: cache}}
  template:
    metadata:
      labels: {app: cache}
      annotations: {karpenter.sh/do-not-disrupt: "true"}
    spec:
      nodeSelector: {karpenter.sh/nodepool: web}
      containers:
        - {name: cache, image: cache, resources: {requests: {cpu: 500m}}}
