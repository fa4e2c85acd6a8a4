{{- /* scaledown-addons links to this file. Each chart gets only the alerts that can fire under it. */}}
{{- if .Values.alerts.enabled }}
{{- $extension := not (hasKey .Values "onCompletion") }}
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
            max by (nodepool, reason) (karpenter_scaledown_oldest_blocker_age_seconds{reason=~"UnexpectedError|DoNotDisruptPod|MultiplePodDisruptionBudgets|PodDisruptionBudget|SurgeUndone|AtomicScaleDownFailed|NotInitialized|NodeLimitReached|ScaleDownInProgress|RolloutStuck|BudgetExhausted|ParallelismLimitReached|HeldByCompanion"})
            > {{ .Values.alerts.blockedHours }} * 3600
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $pool }} has been kept by {{ "{{ $labels.reason }}" }} for over {{ .Values.alerts.blockedHours }} hours. {{ $why }}
        {{- if or $extension .Values.onCompletion }}
        - alert: KarpenterCompletionWaitTooLong
          expr: max by (nodepool) (karpenter_scaledown_longest_completion_wait_seconds) > {{ .Values.alerts.waitHours }} * 3600
          labels: {severity: warning}
          annotations:
            summary: A node of {{ $pool }} has waited for its jobs for over {{ .Values.alerts.waitHours }} hours. {{ $why }}
        {{- end }}
        {{- if or $extension .Values.onCompletion .Values.floors }}
        - alert: KarpenterNodePoolKeyInvalid
          expr: max by (nodepool) (karpenter_scaledown_oldest_blocker_age_seconds{reason="InvalidConfiguration"}) >= 10 * 60
          labels: {severity: warning}
          annotations:
            summary: An unusable annotation on {{ $pool }} keeps its nodes. {{ $why }}
        {{- end }}
        {{- if $extension }}
        - alert: KarpenterGroupTooLarge
          expr: max by (nodepool) (karpenter_scaledown_oldest_blocker_age_seconds{reason="GroupTooLarge"}) >= 3600
          labels: {severity: warning}
          annotations:
            summary: A group of {{ $pool }} is larger than its budget or the cap, and cannot go. {{ $why }}
        {{- end }}
        - alert: KarpenterDrainStuck
          expr: max by (nodepool) (karpenter_scaledown_oldest_blocker_age_seconds{reason="DrainStuck"}) > {{ $stuckMinutes }} * 60
          labels: {severity: warning}
          annotations:
            summary: The removal of a node of {{ $pool }} has been stuck for over {{ $stuckMinutes }} minutes. {{ $why }}
        - alert: KarpenterPausedTooLong
          expr: max by (nodepool) (karpenter_scaledown_paused_seconds) > {{ .Values.alerts.blockedHours }} * 3600
          labels: {severity: warning}
          annotations:
            summary: The disruption of {{ $pool }} has been paused for over {{ .Values.alerts.blockedHours }} hours. Run kubectl scaledown status
        {{- if $extension }}
        - alert: KarpenterRolloutNotRecovering
          expr: max by (nodepool) (karpenter_scaledown_recovery_wait_seconds) >= 10 * 60
          labels: {severity: warning}
          annotations:
            summary: The rollout of {{ $pool }} has stopped, because pods or new nodes have not been Ready for 10 minutes. {{ $why }}
        # Not by age: a new try, or a restart of the controller, can take this blocker away until the next launch fails.
        - alert: KarpenterReplacementFailing
          expr: max by (nodepool) (max_over_time(karpenter_scaledown_blockers{reason="ReplacementFailing"}[5m])) > 0
          for: {{ $failingMinutes }}m
          labels: {severity: warning}
          annotations:
            summary: Replacements for nodes of {{ $pool }} have been failing for {{ $failingMinutes }} minutes. {{ $why }}
        {{- else }}
        # The other alerts fall silent with the companion. The metric is controller-runtime's, and the name is the Lease's.
        - alert: KarpenterCompanionDown
          expr: absent(leader_election_master_status{name="scaledown-companion"} == 1)
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: No leader of the companion has been scraped for 10 minutes. Without one, conditions go stale and no hold is set or lifted.
        {{- end }}
{{- end }}
