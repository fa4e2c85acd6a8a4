{{- /* The upgrade that switches surges or ranks off keeps the right to undo them. The next one takes it away. */}}
{{- $writesPods := or .Values.featureGates.PodDeletionCostManagement .Values.settings.surgeBeforeEvicting .Values.settings.rankAllNodes }}
{{- $installed := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" .Release.Name }}
{{- $keptKey := "karpenter-scaledown.github.io/kept-for-undoing" }}
{{- $undoes := false }}
{{- range $installed.rules }}
{{- if and (has "pods" .resources) (has "patch" .verbs) (not $writesPods) (not (dig "metadata" "annotations" $keptKey "" $installed)) }}
{{- $undoes = true }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "karpenter-kwok.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "karpenter-kwok.metadata" . | nindent 2 }}
  {{- if $undoes }}
  annotations:
    {{ $keptKey }}: patch on pods
  {{- end }}
rules:
  # The machines. The KWOK provider creates Nodes itself.
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [get, list, watch, patch]}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims/status, nodepools/status], verbs: [patch]}
  # Owner references need these where the API server enforces their permissions.
  - {apiGroups: [karpenter.sh], resources: [nodeclaims/finalizers, nodepools/finalizers], verbs: [update]}
  - {apiGroups: [karpenter.kwok.sh], resources: [kwoknodeclasses], verbs: [get, list, watch]}
  # The record of each removal.
  - {apiGroups: [karpenter-scaledown.github.io], resources: [noderemovals], verbs: [get, list, create, update, delete]}
  # A controller that cannot read the pauses acts as if one stood.
  - {apiGroups: [karpenter-scaledown.github.io], resources: [disruptionpauses], verbs: [list, watch, delete]}
  - {apiGroups: [karpenter-scaledown.github.io], resources: [disruptionpauses/status], verbs: [patch]}
  # A rollout tells a workload that was scaled down from one that has lost pods.
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [list]}
  # Draining.
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # What the scheduling simulation reads.
  - {apiGroups: [""], resources: [namespaces, persistentvolumes, persistentvolumeclaims], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes, storageclasses, volumeattachments], verbs: [get, list, watch]}
  {{- $args := join " " .Values.extraArgs }}
  {{- if contains "--scheduler-config" $args }}
  - {apiGroups: [""], resources: [replicationcontrollers, services], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get, list, watch]}
  {{- end }}
  {{- if contains "--ignore-dra-requests" $args }}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices], verbs: [get, list, watch]}
  {{- end }}
  {{- if .Values.featureGates.NodeOverlay }}
  - {apiGroups: [karpenter.sh], resources: [nodeoverlays], verbs: [get, list, watch]}
  - {apiGroups: [karpenter.sh], resources: [nodeoverlays/status], verbs: [patch]}
  {{- end }}
  {{- if .Values.featureGates.CapacityBuffer }}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [capacitybuffers/status], verbs: [patch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [get, list, watch]}
  {{- end }}
  # The provider announces an interruption in an event. Jobs then get their signal at once.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  {{- if .Values.settings.surgeBeforeEvicting }}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get, list, watch]}
  {{- end }}
  {{- if or $writesPods $undoes }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "karpenter-kwok.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "karpenter-kwok.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karpenter-leader-election], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "karpenter-kwok.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-presence
  namespace: kube-system
rules:
  # The Lease that says who runs. It is in kube-system wherever the controller is.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karpenter-scaledown.karpenter.kwok.sh], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-presence
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-presence}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
