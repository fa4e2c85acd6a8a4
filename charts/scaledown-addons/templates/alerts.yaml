{{- if .Values.alerts.enabled }}
{{- $pool := "{{ $labels.nodepool }}" }}
{{- $why := printf "Run kubectl scaledown why --nodepool=%s" $pool }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}-alerts
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson .Values.alerts.labels }}
spec:
  groups:
    - name: karpenter-scaledown
      rules:
        # Only the reasons that somebody has to act on. A node that is simply needed is blocked too.
        - alert: KarpenterNodeBlockedTooLong
          expr: >-
            max by (nodepool, reason) (karpenter_scaledown_longest_blocked_seconds{reason=~"UnexpectedError|DoNotDisruptPod|MultiplePodDisruptionBudgets|PodDisruptionBudget|AtomicScaleDownFailed|NotInitialized|NodeLimitReached|ScaleDownInProgress|BudgetExhausted|ParallelismLimitReached"})
            > {{ .Values.alerts.blockedHours }} * 3600
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $pool }} has been kept by {{ "{{ $labels.reason }}" }} for over {{ .Values.alerts.blockedHours }} hours. {{ $why }}
        - alert: KarpenterCompletionWaitTooLong
          expr: max by (nodepool) (karpenter_scaledown_longest_completion_wait_seconds) > {{ .Values.alerts.waitHours }} * 3600
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $pool }} has waited for its jobs for over {{ .Values.alerts.waitHours }} hours. {{ $why }}
        - alert: KarpenterNodePoolKeyInvalid
          expr: max by (nodepool) (karpenter_scaledown_blocked_nodes{reason="InvalidConfiguration"}) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: An unusable annotation on {{ $pool }} keeps its nodes. {{ $why }}
        - alert: KarpenterGroupTooLarge
          expr: max by (nodepool) (karpenter_scaledown_blocked_nodes{reason="GroupTooLarge"}) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: A group of {{ $pool }} is larger than its budget or the cap, and cannot go. {{ $why }}
{{- end }}
