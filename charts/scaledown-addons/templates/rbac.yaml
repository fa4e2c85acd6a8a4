{{- if .Values.rbac.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-node-conditions
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  # The record of each removal.
  - {apiGroups: [karpenter-scaledown.github.io], resources: [noderemovals], verbs: [get, list, create, update, delete]}
  {{- if .Values.rbac.surgeBeforeEvicting }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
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
