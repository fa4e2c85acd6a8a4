apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "karpenter-kwok.metadata" . | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "karpenter-kwok.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "karpenter-kwok.selector" . | nindent 8 }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      # A simulated node would only pretend to run it.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: karpenter.sh/nodepool, operator: DoesNotExist}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --disable-leader-election=false
            - --leader-election-namespace={{ .Release.Namespace }}
            {{- $gates := list }}
            {{- range $name, $on := .Values.featureGates }}
            {{- $gates = append $gates (printf "%s=%t" $name $on) }}
            {{- end }}
            - --feature-gates={{ join "," $gates }}
            {{- range $name, $value := .Values.settings }}
            - --{{ kebabcase $name }}={{ $value }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            initialDelaySeconds: 30
            timeoutSeconds: 30
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 30
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
