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

{{- /* The API version of the admission policy, or nothing where there is to be none. */}}
{{- define "scaledown-companion.policyVersion" -}}
{{- $enabled := .Values.admissionPolicy.enabled }}
{{- if and .Values.onCompletion (or $enabled (kindIs "invalid" $enabled)) }}
{{- $group := "admissionregistration.k8s.io" }}
{{- /* By the version first, since helm template knows no cluster's APIs. */}}
{{- if semverCompare ">=1.36.0-0" .Capabilities.KubeVersion.Version }}
{{- $group }}/v1
{{- else if .Capabilities.APIVersions.Has (print $group "/v1beta1/MutatingAdmissionPolicy") }}
{{- $group }}/v1beta1
{{- else if $enabled }}
{{- fail (printf "admissionPolicy.enabled is true, but Kubernetes %s does not serve MutatingAdmissionPolicy. That takes 1.36, or 1.34 with the feature gate of that name and %s/v1beta1. onCompletion also works without the policy." .Capabilities.KubeVersion.Version $group) }}
{{- end }}
{{- end }}
{{- end }}
