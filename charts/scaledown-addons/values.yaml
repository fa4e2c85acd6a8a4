# Lets the controller mirror the DisruptionBlocked condition onto Nodes.
rbac:
  enabled: true
  serviceAccount:
    name: karpenter
    namespace: kube-system
  # Also lets it patch pods and read Deployments, for --surge-before-evicting.
  surgeBeforeEvicting: false

# A PrometheusRule, which needs the Prometheus operator's CRDs.
alerts:
  enabled: false
  labels: {}
  blockedHours: 24
  waitHours: 12
  drainStuckMinutes: 60
  replacementFailingMinutes: 30

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: true
  labels:
    grafana_dashboard: "1"
