{{- define "scaledown-companion.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "scaledown-companion.metadata" -}}
name: {{ .Release.Name | quote }}
labels:
  {{- include "scaledown-companion.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
