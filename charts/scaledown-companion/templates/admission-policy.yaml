{{- if .Values.admissionPolicy.enabled }}
{{- if not .Values.onCompletion }}
{{- fail "admissionPolicy.enabled is true, but onCompletion is false, so nothing would lift the policy's do-not-disrupt from a pod. Set onCompletion=true, or admissionPolicy.enabled=false." }}
{{- end }}
{{- /* By the version first, since helm template knows no cluster's APIs. */}}
{{- $apiVersion := "admissionregistration.k8s.io/v1" }}
{{- if semverCompare "<1.36.0-0" .Capabilities.KubeVersion.Version }}
{{- $apiVersion = "admissionregistration.k8s.io/v1beta1" }}
{{- if not (.Capabilities.APIVersions.Has (print $apiVersion "/MutatingAdmissionPolicy")) }}
{{- fail (printf "admissionPolicy.enabled is true, but Kubernetes %s does not serve MutatingAdmissionPolicy. That takes 1.36, or 1.34 with the feature gate of that name and %s. onCompletion also works without the policy." .Capabilities.KubeVersion.Version $apiVersion) }}
{{- end }}
{{- end }}
{{- /* It picks pods as keys.Reader.Pod does, and writes what marks.Hold writes. test/integration holds it to both. */}}
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicy
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
spec:
  # A pod that the policy fails on or passes over is created as it is, and the companion stamps it once it is bound.
  failurePolicy: Ignore
  # A webhook may add safe-to-evict after the first pass.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    # Under Karpenter's key a typo counts as on-completion, so that it kills no job.
    - name: on-completion
      expression: >-
        !(object.metadata.?annotations[?'karpenter.sh/safe-to-evict'].orValue('true').trim().lowerAscii()
        in ['true', '+true', 'false', '+false'])
        || object.metadata.?annotations[?'cluster-autoscaler.kubernetes.io/safe-to-evict'].orValue('').trim().lowerAscii()
        in ['on-completion', '+on-completion']
    - name: no-daemon-or-mirror-pod
      expression: >-
        !object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet' || o.kind == 'Node' && o.apiVersion == 'v1')
    # The user's value, such as "30m", would have to be recorded as JSON, for which CEL has no encoder.
    - name: no-do-not-disrupt
      expression: >-
        !object.metadata.?annotations[?'karpenter.sh/do-not-disrupt'].hasValue()
    # Validation refuses a pod with over 256 KiB of annotations, whatever failurePolicy says. The stamp takes 60 bytes.
    - name: room-for-the-stamp
      expression: >-
        object.metadata.?annotations.orValue({}).map(key, size(bytes(key)) + size(bytes(object.metadata.annotations[key]))).sum()
        <= 256 * 1024 - 60
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/metadata/annotations/karpenter.sh~1do-not-disrupt', value: 'true'},
          JSONPatch{op: 'add', path: '/metadata/annotations/karpenter.sh~1companion-hold', value: '{}'}]
---
apiVersion: {{ $apiVersion }}
kind: MutatingAdmissionPolicyBinding
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
spec:
  policyName: {{ .Release.Name | quote }}
{{- end }}
