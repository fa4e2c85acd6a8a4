---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.21.0
  name: disruptionpauses.karpenter-scaledown.github.io
spec:
  group: karpenter-scaledown.github.io
  names:
    kind: DisruptionPause
    listKind: DisruptionPauseList
    plural: disruptionpauses
    singular: disruptionpause
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.nodePool
      name: Pool
      type: string
    - jsonPath: .spec.for
      name: For
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.by
      name: By
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          DisruptionPause stops every removal that Karpenter chooses, and expiry, for as long as it stands. Launches,
          interruptions, repair and deletes by hand go on. The controller deletes it once it has run out.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: DisruptionPauseSpec says what is paused, why, and for how
              long.
            properties:
              by:
                description: By says who has paused. Nothing checks it. Without it,
                  the nodes name the field manager.
                maxLength: 256
                type: string
              for:
                default: 1h
                description: 'For is how long the pause stands from its creation:
                  a duration such as "90m" or "2d", or "Never".'
                maxLength: 64
                pattern: ^(([0-9]+(\.[0-9]+)?[smhdw])+|[Nn]ever)$
                type: string
              nodePool:
                description: NodePool names the one pool that is paused. Without it,
                  all are.
                maxLength: 253
                type: string
              reason:
                description: Reason is shown on the nodes.
                maxLength: 256
                type: string
            type: object
          status:
            description: DisruptionPauseStatus says where the pause has taken hold.
            properties:
              seenBy:
                description: SeenBy has an entry for each controller that will commit
                  no further removal.
                items:
                  description: Sighting is one controller's word that a pause has
                    taken hold.
                  properties:
                    controller:
                      description: Controller is the name of the controller's Lease.
                      type: string
                    observedGeneration:
                      description: ObservedGeneration is that of the pause which it
                        has seen.
                      format: int64
                      type: integer
                  required:
                  - controller
                  - observedGeneration
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - controller
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
