{{- if .Values.rbac.enabled }}
{{- /* The upgrade that switches surges or ranks off keeps the right to undo them. The next one takes it away. */}}
{{- $writesPods := or .Values.rbac.surgeBeforeEvicting .Values.rbac.rankAllNodes }}
{{- $installed := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (print .Release.Name "-node-conditions") }}
{{- $keptKey := "karpenter-scaledown.github.io/kept-for-undoing" }}
{{- $undoes := false }}
{{- range $installed.rules }}
{{- if and (has "pods" .resources) (has "patch" .verbs) (not $writesPods) (not (dig "metadata" "annotations" $keptKey "" $installed)) }}
{{- $undoes = true }}
{{- end }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-node-conditions
  {{- if $undoes }}
  annotations:
    {{ $keptKey }}: patch on pods
  {{- end }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # The record of each removal.
  - {apiGroups: [karpenter-scaledown.github.io], resources: [noderemovals], verbs: [get, list, create, update, delete]}
  # A controller that cannot read the pauses acts as if one stood.
  - {apiGroups: [karpenter-scaledown.github.io], resources: [disruptionpauses], verbs: [list, watch, delete]}
  - {apiGroups: [karpenter-scaledown.github.io], resources: [disruptionpauses/status], verbs: [patch]}
  # A rollout tells a workload that was scaled down from one that has lost pods.
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list]}
  {{- if or $writesPods $undoes }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
  # The provider announces an interruption in an event. Jobs then get their signal at once.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  {{- if .Values.rbac.surgeBeforeEvicting }}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get, list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-node-conditions
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name }}-node-conditions}
subjects:
  - kind: ServiceAccount
    name: {{ .Values.rbac.serviceAccount.name | quote }}
    namespace: {{ .Values.rbac.serviceAccount.namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-presence
  namespace: kube-system
rules:
  # The Lease that says who runs. It is in kube-system wherever the controller is.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch]
    resourceNames:
      {{- range .Values.rbac.nodeClassGroups | default (list "karpenter.k8s.aws" "karpenter.azure.com" "karpenter.kwok.sh") }}
      - karpenter-scaledown.{{ . }}
      {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-presence
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-presence}
subjects:
  - kind: ServiceAccount
    name: {{ .Values.rbac.serviceAccount.name | quote }}
    namespace: {{ .Values.rbac.serviceAccount.namespace | quote }}
{{- end }}
