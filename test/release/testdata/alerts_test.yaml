# promtool's tests of the add-on chart's rules, at their default values.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'karpenter_scaledown_longest_blocked_seconds{nodepool="web",reason="PodDisruptionBudget"}', values: 86100+60x70}
      - {series: 'karpenter_scaledown_longest_blocked_seconds{nodepool="web",reason="NoPlaceToMovePods"}', values: 900000+60x70}
      - {series: 'karpenter_scaledown_longest_completion_wait_seconds{nodepool="ci",state="closed"}', values: 42900+60x70}
      - {series: 'karpenter_scaledown_blocked_nodes{nodepool="typo",reason="InvalidConfiguration"}', values: 3+0x70}
      - {series: 'karpenter_scaledown_blocked_nodes{nodepool="racks",reason="GroupTooLarge"}', values: 8+0x70}
    alert_rule_test:
      - {eval_time: 5m, alertname: KarpenterNodeBlockedTooLong}
      - eval_time: 6m
        alertname: KarpenterNodeBlockedTooLong
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: web, reason: PodDisruptionBudget}
            exp_annotations:
              summary: A node of web has been kept by PodDisruptionBudget for over 24 hours. Run kubectl scaledown why --nodepool=web
      - {eval_time: 5m, alertname: KarpenterCompletionWaitTooLong}
      - eval_time: 6m
        alertname: KarpenterCompletionWaitTooLong
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: ci}
            exp_annotations:
              summary: A node of ci has waited for its jobs for over 12 hours. Run kubectl scaledown why --nodepool=ci
      - {eval_time: 9m, alertname: KarpenterNodePoolKeyInvalid}
      - eval_time: 10m
        alertname: KarpenterNodePoolKeyInvalid
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: typo}
            exp_annotations:
              summary: An unusable annotation on typo keeps its nodes. Run kubectl scaledown why --nodepool=typo
      - {eval_time: 59m, alertname: KarpenterGroupTooLarge}
      - eval_time: 60m
        alertname: KarpenterGroupTooLarge
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: racks}
            exp_annotations:
              summary: A group of racks is larger than its budget or the cap, and cannot go. Run kubectl scaledown why --nodepool=racks
