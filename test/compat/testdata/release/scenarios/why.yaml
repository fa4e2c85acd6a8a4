version: 1
description: A PodDisruptionBudget and two other blockers hold a node, and one command shows all three.

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
    spec:
      disruption:
        consolidateAfter: 0s
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: api
    spec:
      selector:
        matchLabels: {app: api}
      template:
        metadata:
          labels: {app: api}
        spec:
          containers:
            - {name: api, image: api, resources: {requests: {cpu: 500m}}}
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata:
      name: api
    spec:
      minAvailable: 1
      selector:
        matchLabels: {app: api}

steps:
  - pick: {as: held, pool: web, state: busy}
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata:
          name: debug
          annotations: {karpenter.sh/do-not-disrupt: "true"}
        spec:
          nodeName: ${held.node}
          containers:
            - {name: debug, image: debug}
      - apiVersion: batch/v1
        kind: Job
        metadata:
          name: report
        spec:
          template:
            metadata:
              annotations: {karpenter.sh/safe-to-evict: on-completion}
            spec:
              nodeName: ${held.node}
              restartPolicy: Never
              containers:
                - {name: report, image: report}
  - kubectl wait nodeclaim/${held} --for=jsonpath='{.status.conditions[?(@.type=="DisruptionBlocked")].reason}'=DoNotDisruptPod --timeout=90s
  - expect:
      within: 30s
      output:
        of: kubectl scaledown why
        contains: default/debug; also PodDisruptionBudget, AwaitingCompletion
  - kubectl scaledown why
  - kubectl scaledown why ${held.node}

  # Take the ways out that it names, and the node goes.
  - kubectl delete pod/debug deployment/api
  - kubectl annotate pods --selector=job-name=report sim.karpenter.sh/run-time=0s
  - expect:
      within: 120s
      gone: held
      jobsSucceeded: {count: 1}
