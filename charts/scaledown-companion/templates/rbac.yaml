apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  # The record of each removal.
  - {apiGroups: [karpenter-scaledown.github.io], resources: [noderemovals], verbs: [get, list, create, update, delete]}
  # A controller that cannot read the pauses acts as if one stood.
  - {apiGroups: [karpenter-scaledown.github.io], resources: [disruptionpauses], verbs: [list, watch, delete]}
  - {apiGroups: [karpenter-scaledown.github.io], resources: [disruptionpauses/status], verbs: [patch]}
  # The DisruptionBlocked condition.
  - {apiGroups: [karpenter.sh], resources: [nodeclaims/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # The provider announces an interruption in an event. The stamps of that node's jobs are then lifted.
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  # These stay when a power is switched off, because the companion must then take away what that power wrote.
  - {apiGroups: [""], resources: [nodes, nodes/status, pods], verbs: [patch]}
  {{- if .Values.onCompletion }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [patch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [scaledown-companion], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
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
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [karpenter-scaledown-companion], verbs: [create, patch]}
  # The extension's Lease, for which the companion stands down.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-presence
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}-presence}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}}
