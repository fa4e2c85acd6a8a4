{{- if .Values.alerts.enabled }}
{{- $pool := "{{ $labels.nodepool }}" }}
{{- $why := printf "Run kubectl scaledown why --nodepool=%s" $pool }}
{{- /* helm upgrade --reuse-values leaves out the values that the installed chart did not have. */}}
{{- $stuckMinutes := .Values.alerts.drainStuckMinutes | default 60 }}
{{- $failingMinutes := .Values.alerts.replacementFailingMinutes | default 30 }}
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
            max by (nodepool, reason) (karpenter_scaledown_oldest_blocker_age_seconds{reason=~"UnexpectedError|DoNotDisruptPod|MultiplePodDisruptionBudgets|PodDisruptionBudget|AtomicScaleDownFailed|NotInitialized|NodeLimitReached|ScaleDownInProgress|BudgetExhausted|ParallelismLimitReached"})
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
          expr: max by (nodepool) (karpenter_scaledown_oldest_blocker_age_seconds{reason="InvalidConfiguration"}) >= 10 * 60
          labels: {severity: warning}
          annotations:
            summary: An unusable annotation on {{ $pool }} keeps its nodes. {{ $why }}
        - alert: KarpenterGroupTooLarge
          expr: max by (nodepool) (karpenter_scaledown_oldest_blocker_age_seconds{reason="GroupTooLarge"}) >= 3600
          labels: {severity: warning}
          annotations:
            summary: A group of {{ $pool }} is larger than its budget or the cap, and cannot go. {{ $why }}
        - alert: KarpenterDrainStuck
          expr: max by (nodepool) (karpenter_scaledown_oldest_blocker_age_seconds{reason="DrainStuck"}) > {{ $stuckMinutes }} * 60
          labels: {severity: warning}
          annotations:
            summary: The removal of a node of {{ $pool }} has been stuck for over {{ $stuckMinutes }} minutes. {{ $why }}
        # Not by age: a new try, or a restart of the controller, can take this blocker away until the next launch fails.
        - alert: KarpenterReplacementFailing
          expr: max by (nodepool) (max_over_time(karpenter_scaledown_blockers{reason="ReplacementFailing"}[5m])) > 0
          for: {{ $failingMinutes }}m
          labels: {severity: warning}
          annotations:
            summary: Replacements for nodes of {{ $pool }} have been failing for {{ $failingMinutes }} minutes. {{ $why }}
{{- end }}
