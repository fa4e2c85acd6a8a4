apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "scaledown-companion.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "scaledown-companion.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "scaledown-companion.selector" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      # No topologySpreadConstraints: Karpenter would keep a node for each replica, even for ScheduleAnyway. kube-scheduler
      # spreads a Deployment's pods by default.
      affinity: {{ toJson .Values.affinity }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: companion
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --leader-elect=true
            - --leader-election-namespace={{ .Release.Namespace }}
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - --zap-log-level={{ .Values.logLevel }}
            - --on-completion={{ .Values.onCompletion }}
            - --floors={{ .Values.floors }}
            - --honor-cluster-autoscaler-annotations={{ .Values.honorClusterAutoscalerAnnotations | default false }}
            - --node-conditions={{ .Values.nodeConditions }}
            - --annotate-unremovable-nodes={{ .Values.annotateUnremovableNodes }}
            - --unremovable-annotation-prefix={{ .Values.unremovableAnnotationPrefix }}
            - --unremovable-annotation-description={{ .Values.unremovableAnnotationDescription }}
            {{- with .Values.keepRemovals }}
            - --keep-removals={{ . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            initialDelaySeconds: 15
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
