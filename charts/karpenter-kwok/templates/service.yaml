apiVersion: v1
kind: Service
metadata:
  {{- include "karpenter-kwok.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    {{- include "karpenter-kwok.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
