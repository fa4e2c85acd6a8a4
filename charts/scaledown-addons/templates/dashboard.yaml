{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.dashboard.labels }}
data:
  karpenter-scaledown.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
