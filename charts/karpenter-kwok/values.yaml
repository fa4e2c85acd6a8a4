# No image is published. "make image" builds one with the tag dev. An empty tag means the chart's appVersion.
image:
  repository: karpenter-kwok
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Installs and upgrades the NodeRemoval and DisruptionPause CRDs, unless something else has installed the same. Uninstalling leaves them.
installCRDs: true

# The replicas elect a leader.
replicas: 2
resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []

# The extension's flags; see docs/flags.md.
settings:
  maxScaleDownParallelism: 0
  nodeConditions: true
  annotateUnremovableNodes: false
  unremovableAnnotationPrefix: karpenter.sh
  unremovableAnnotationDescription: true
  honorClusterAutoscalerAnnotations: false
  steerFromDriftedNodes: false
  batchReplacements: false
  parallelDrift: false
  avoidableCost: false
  keepRemovals: 168h
  surgeBeforeEvicting: false
  rankAllNodes: false

# Core's feature gates. Set them here and not in extraArgs, so that they get their rights.
featureGates:
  StaticCapacity: true
# More of core's flags, as --name=value. The Role covers only the default --leader-election-name.
extraArgs: []
