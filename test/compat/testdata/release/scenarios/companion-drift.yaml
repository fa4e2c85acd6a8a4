version: 1
description: Beside stock Karpenter, a job outlasts drift and its node's terminationGracePeriod.
# Karpenter leaves a node alone for twice this time, and at least 10 seconds, after it has planned a pod there.
controllerFlags: [--batch-max-duration=5s]
companion:
  flags: [--on-completion]

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: batch
      # Without this, jobs get as long as the terminationGracePeriod.
      annotations: {karpenter.sh/max-completion-wait: 1h}
    spec:
      disruption:
        consolidationPolicy: WhenEmpty
        consolidateAfter: Never
      template:
        spec:
          # With this, a pod's do-not-disrupt does not keep stock from replacing a drifted node.
          terminationGracePeriod: 5s
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: training
    spec:
      backoffLimit: 0
      template:
        metadata:
          annotations: {karpenter.sh/safe-to-evict: on-completion}
        spec:
          restartPolicy: Never
          containers:
            - {name: training, image: training, resources: {requests: {cpu: "2"}}}

steps:
  - pick: {as: old, pool: batch, state: busy}
  - expect:
      within: 30s
      output: {of: "kubectl get node ${old.node} -o yaml", contains: karpenter.sh/companion-hold}

  # A new label in the template drifts the node. The companion closes it to new pods, and keeps it for the job.
  - >-
    kubectl patch nodepool batch --type=merge
    --patch '{"spec": {"template": {"metadata": {"labels": {"image": "new"}}}}}'
  - expect:
      within: 60s
      tainted: {nodes: old, key: karpenter.sh/awaiting-completion, effect: NoSchedule}
  # Stock looks for drifted nodes every 10 seconds.
  - wait: 25s
  - expect: {for: 1s, kept: old, launched: {count: 0, since: old}}

  - kubectl annotate pods --selector=job-name=training sim.karpenter.sh/run-time=0s
  - expect: {within: 90s, gone: old}
  - expect: {within: 10s, jobsSucceeded: {count: 1}}
