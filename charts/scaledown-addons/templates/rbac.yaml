{{- if .Values.rbac.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-node-conditions
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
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
{{- end }}
