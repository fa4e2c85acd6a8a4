version: 1
description: Uses every field of version 1. Stock Karpenter ignores the priority, and so leaves expectations unmet.
controllerFlags: [--log-level=info, --max-scale-down-parallelism=5]
seed: 7
nodeBootDelay: 1s

manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata: {name: web}
    spec:
      replicas: 3
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}

steps:
  - expect: {within: 120s, nodes: {pool: web, count: 3}, launched: {pool: web, count: 3}}
  - measure: start
  - jobs: {trace: every-field.csv, pool: web}
  - jobs:
      phases:
        - {for: 1s, perMinute: 240, duration: {min: 1s, max: 2s}, cpu: 100m}
        - {for: 1s, perMinute: 240, duration: 1s, cpu: 0.1}
  - expect: {within: 120s, jobsSucceeded: {count: 1, selector: job-name=sim-job-1}}
  - kubectl wait jobs --all --for=condition=Complete --timeout=120s
  - pick: {as: second, pool: web, index: 1, within: 30s}
  - apply:
      - apiVersion: v1
        kind: Pod
        metadata:
          name: shop
          labels: {app: shop}
          annotations: {note: "$${literal}"}
        spec:
          nodeName: ${second.node}
          containers: [{name: shop, image: shop}]
  - pick: {as: busy, state: busy, hosting: app=shop}
  - pick: {as: idle, state: idle, count: 2, except: [busy]}
  - kubectl taint nodes ${idle.node} example.com/mark:PreferNoSchedule
  - wait: 1s
  - expect:
      within: 30s
      for: 1s
      kept: [busy, idle]
      tainted: {nodes: idle, key: example.com/mark, effect: PreferNoSchedule}
      untainted: {nodes: [busy], key: example.com/mark}
      output: {of: kubectl get pod shop -o yaml, contains: "$${literal}"}
  - kubectl scaledown why ${busy}
  - kubectl annotate nodeclaim ${busy} karpenter.sh/deprovisioning-priority=100
  - kubectl scale nodepool web --replicas=2
  - expect: {within: 120s, nodes: {count: 2}}
  - expect: {for: 1s, gone: busy}
  - kubectl scale nodepool web --replicas=0
  - expect: {within: 120s, nodes: {count: 0}}
  - expect: {for: 1s, order: [busy, idle], launched: {count: 0, since: second}}
