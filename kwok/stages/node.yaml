# A node's status is written only when its readiness has to change; its Lease keeps it alive in between.
# The patches are strategic, so conditions that others own survive them.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-ready
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq:
          key: >-
            .metadata.labels["kwok.x-k8s.io/stage"] != "not-ready"
            and all(.status.conditions[]?; .type != "Ready" or .status != "True")
          operator: In
          values: ["true"]
  steps:
    - patch:
        type: strategic
        subresource: status
        root: status
        template: |
          phase: Running
          conditions:
            - type: Ready
              status: "True"
              reason: KubeletReady
              message: The simulated kubelet is running.
              lastHeartbeatTime: {{ Now | Quote }}
              lastTransitionTime: {{ Now | Quote }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata:
  name: node-not-ready
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchLabels:
      kwok.x-k8s.io/stage: not-ready
    matchExpressions:
      - jq:
          key: all(.status.conditions[]?; .type != "Ready" or .status != "False")
          operator: In
          values: ["true"]
  steps:
    - patch:
        type: strategic
        subresource: status
        root: status
        template: |
          conditions:
            - type: Ready
              status: "False"
              reason: KubeletNotReady
              message: The node has the label kwok.x-k8s.io/stage=not-ready.
              lastHeartbeatTime: {{ Now | Quote }}
              lastTransitionTime: {{ Now | Quote }}
