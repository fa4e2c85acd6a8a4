{{- if .Values.dashboard.enabled }}
{{- /* The file is the extension's dashboard. Leave out the panels that would stay empty, and close the gaps. */}}
{{- $absent := "cost_per_hour|removals_total" }}
{{- if not .Values.onCompletion }}
{{- $absent = print $absent "|completion" }}
{{- end }}
{{- $dashboard := .Files.Get "files/dashboard.json" | mustFromJson }}
{{- $panels := list }}
{{- range $dashboard.panels }}
{{- if not (regexMatch $absent (toJson .targets)) }}
{{- $_ := set .gridPos "x" (mul (mod (len $panels) 2) .gridPos.w) }}
{{- $_ = set .gridPos "y" (mul (div (len $panels) 2) .gridPos.h) }}
{{- $panels = append $panels . }}
{{- end }}
{{- end }}
{{- $own := dict "uid" (print $dashboard.uid "-companion") "title" (print $dashboard.title " (companion)") "panels" $panels }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.dashboard.labels }}
data:
  karpenter-scaledown-companion.json: |
    {{- mustMergeOverwrite $dashboard $own | toPrettyJson | nindent 4 }}
{{- end }}
