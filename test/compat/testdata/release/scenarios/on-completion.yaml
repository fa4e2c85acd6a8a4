version: 1
description: A surplus node is steered while its job runs, and goes once the job has ended.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: batch
    spec:
      disruption:
        consolidationPolicy: WhenEmpty
        consolidateAfter: 0s
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  # No two of these pods fit on a node, so Karpenter launches two.
  - apiVersion: batch/v1
    kind: Job
    metadata:
      name: burst
    spec:
      parallelism: 2
      completions: 2
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: burst, image: burst, resources: {requests: {cpu: "2"}}}

steps:
  - expect:
      within: 60s
      nodes: {pool: batch, count: 2}
  - pick: {as: quiet, pool: batch, state: busy}
  - pick: {as: loaded, pool: batch, state: busy, except: quiet}
  - apply:
      - apiVersion: batch/v1
        kind: Job
        metadata:
          name: report
        spec:
          backoffLimit: 0
          template:
            metadata:
              annotations: {karpenter.sh/safe-to-evict: on-completion}
            spec:
              nodeName: ${quiet.node}
              restartPolicy: Never
              containers:
                - {name: report, image: report, resources: {requests: {cpu: 500m}}}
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
              nodeName: ${loaded.node}
              restartPolicy: Never
              containers:
                - {name: training, image: training, resources: {requests: {cpu: 1500m}}}
  - kubectl wait job/report job/training --for=jsonpath={.status.ready}=1 --timeout=60s

  # The burst ends. One node could now hold all the work, so the emptier one is steered.
  - kubectl annotate pods --selector=job-name=burst sim.karpenter.sh/run-time=0s
  - expect:
      within: 90s
      for: 10s # Long enough for the wait to show in the metrics.
      tainted: {nodes: quiet, key: karpenter.sh/awaiting-completion, effect: PreferNoSchedule}
      untainted: {nodes: loaded, key: karpenter.sh/awaiting-completion}
      kept: [quiet, loaded]

  - kubectl annotate pods --selector=job-name=report sim.karpenter.sh/run-time=0s
  - expect:
      within: 120s
      gone: quiet
      kept: loaded
      jobsSucceeded: {count: 1, selector: job-name=report}
      launched: {count: 2}
