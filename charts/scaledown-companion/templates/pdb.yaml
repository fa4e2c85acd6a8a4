apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  # Neither a single replica nor a broken one may keep its node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "scaledown-companion.selector" . | nindent 6 }}
