# No image is published. "make image" builds this one; the tag defaults to the chart's appVersion.
image:
  repository: karpenter-kwok
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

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

# Core's feature gates.
featureGates:
  StaticCapacity: true
# More of core's flags, as --name=value.
extraArgs: []
