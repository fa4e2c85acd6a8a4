version: 1
description: Four full nodes drift, under 20 Deployments of one replica that takes 15 seconds to start.
controllerFlags: [--surge-before-evicting=true]
nodeBootDelay: 10s

# There is no PodDisruptionBudget, since stock would never drain past one that protects a single replica.
manifests:
  - apiVersion: karpenter.sh/v1
    kind: NodePool
    metadata:
      name: web
      annotations: {karpenter.sh/surge-single-replicas: "true"}
    spec:
      disruption:
        # So a node that was bought for nothing is still there at the end.
        consolidateAfter: Never
        budgets: [{nodes: "1"}]
      template:
        spec:
          nodeClassRef: {group: karpenter.kwok.sh, kind: KWOKNodeClass, name: default}
          requirements:
            - {key: node.kubernetes.io/instance-type, operator: In, values: [c-4x-amd64-linux]}
  - apiVersion: apps/v1
    kind: Deployment
    metadata:
      name: app-01
    spec:
      replicas: 1
      selector: {matchLabels: {app: app-01}}
      template:
        metadata:
          labels: {app: app-01}
          annotations: &slow {sim.karpenter.sh/start-time: 15s}
        spec: &pod
          containers:
            # Five of these fill a node.
            - {name: app, image: app, resources: {requests: {cpu: 750m}}}
  # The others differ only in their names.
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-02}, spec: {replicas: 1, selector: {matchLabels: {app: app-02}},
      template: {metadata: {labels: {app: app-02}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-03}, spec: {replicas: 1, selector: {matchLabels: {app: app-03}},
      template: {metadata: {labels: {app: app-03}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-04}, spec: {replicas: 1, selector: {matchLabels: {app: app-04}},
      template: {metadata: {labels: {app: app-04}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-05}, spec: {replicas: 1, selector: {matchLabels: {app: app-05}},
      template: {metadata: {labels: {app: app-05}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-06}, spec: {replicas: 1, selector: {matchLabels: {app: app-06}},
      template: {metadata: {labels: {app: app-06}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-07}, spec: {replicas: 1, selector: {matchLabels: {app: app-07}},
      template: {metadata: {labels: {app: app-07}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-08}, spec: {replicas: 1, selector: {matchLabels: {app: app-08}},
      template: {metadata: {labels: {app: app-08}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-09}, spec: {replicas: 1, selector: {matchLabels: {app: app-09}},
      template: {metadata: {labels: {app: app-09}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-10}, spec: {replicas: 1, selector: {matchLabels: {app: app-10}},
      template: {metadata: {labels: {app: app-10}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-11}, spec: {replicas: 1, selector: {matchLabels: {app: app-11}},
      template: {metadata: {labels: {app: app-11}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-12}, spec: {replicas: 1, selector: {matchLabels: {app: app-12}},
      template: {metadata: {labels: {app: app-12}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-13}, spec: {replicas: 1, selector: {matchLabels: {app: app-13}},
      template: {metadata: {labels: {app: app-13}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-14}, spec: {replicas: 1, selector: {matchLabels: {app: app-14}},
      template: {metadata: {labels: {app: app-14}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-15}, spec: {replicas: 1, selector: {matchLabels: {app: app-15}},
      template: {metadata: {labels: {app: app-15}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-16}, spec: {replicas: 1, selector: {matchLabels: {app: app-16}},
      template: {metadata: {labels: {app: app-16}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-17}, spec: {replicas: 1, selector: {matchLabels: {app: app-17}},
      template: {metadata: {labels: {app: app-17}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-18}, spec: {replicas: 1, selector: {matchLabels: {app: app-18}},
      template: {metadata: {labels: {app: app-18}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-19}, spec: {replicas: 1, selector: {matchLabels: {app: app-19}},
      template: {metadata: {labels: {app: app-19}, annotations: *slow}, spec: *pod}}}
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: app-20}, spec: {replicas: 1, selector: {matchLabels: {app: app-20}},
      template: {metadata: {labels: {app: app-20}, annotations: *slow}, spec: *pod}}}

steps:
  - kubectl wait deployments --all --for=condition=Available --timeout=3m
  - expect: {within: 60s, nodes: {pool: web, count: 4}}
  - pick: {as: old, pool: web, count: 4}
  - measure: start
  - kubectl patch nodepool web --type=merge --patch='{"spec":{"template":{"metadata":{"labels":{"release":"next"}}}}}'
  - expect: {within: 8m, gone: old}
  # Stock's last pods are still starting when their old node is gone.
  - kubectl wait deployments --all --for=condition=Available --timeout=2m
