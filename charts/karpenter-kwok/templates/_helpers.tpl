{{- define "karpenter-kwok.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "karpenter-kwok.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "karpenter-kwok.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
