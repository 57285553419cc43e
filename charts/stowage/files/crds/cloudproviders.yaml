apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cloudproviders.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: CloudProvider
    plural: cloudproviders
    singular: cloudprovider
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.transfer.egressPricePerGiB
      name: Egress/GiB
      type: number
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A price list, shared by the DataCenters of one cloud or site.
        properties:
          spec:
            description: >-
              What a provider charges. Prices are plain numbers, in one currency across all
              providers.
            properties:
              billing:
                description: How the length of a lease is rounded for billing.
                properties:
                  increment:
                    description: A lease is rounded up to a multiple of this. Defaults to 1s.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  minimum:
                    description: The shortest lease that is billed. Defaults to 0s.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                type: object
              instanceTypes:
                description: The machines that pools can lease.
                items:
                  properties:
                    cpu:
                      description: "The CPUs that tasks can request: the node's allocatable, less DaemonSets."
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                      x-kubernetes-preserve-unknown-fields: true
                    disk:
                      description: >-
                        Scratch space for the datasets that running tasks read and write. Unlimited if
                        left out.
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                      x-kubernetes-preserve-unknown-fields: true
                    extendedResources:
                      additionalProperties:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      description: "GPUs and other devices, such as `nvidia.com/gpu: 4`."
                      type: object
                    failures:
                      description: How often instances fail. Without it they never do.
                      nullable: true
                      properties:
                        scale:
                          description: The age by which 63% of instances have failed.
                          maxLength: 64
                          pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                          type: string
                        shape:
                          description: 1 for a steady rate of failure, and more if instances fail more often with age.
                          exclusiveMinimum: true
                          format: double
                          maximum: 100.0
                          minimum: 0.01
                          type: number
                      required:
                      - scale
                      - shape
                      type: object
                    memory:
                      description: "The memory that tasks can request: the node's allocatable, less DaemonSets."
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: The name by which pools refer to this type.
                      maxLength: 253
                      minLength: 1
                      type: string
                    pricePerHour:
                      description: The price of one instance for an hour.
                      format: double
                      minimum: 0.0
                      type: number
                    speed:
                      description: A task takes its runtime divided by this. Defaults to 1.
                      exclusiveMinimum: true
                      format: double
                      minimum: 1.0e-6
                      nullable: true
                      type: number
                  required:
                  - cpu
                  - memory
                  - name
                  - pricePerHour
                  type: object
                maxItems: 2000
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              storagePricePerGiBMonth:
                description: The price of storing one GiB for a month of 730 hours. Defaults to 0.
                format: double
                minimum: 0.0
                type: number
              transfer:
                description: "The prices of moving data. Nothing is copied over a link with no price: write 0 for free."
                properties:
                  egressPricePerGiB:
                    description: Per GiB sent to a DataCenter of another provider, which adds its ingress price.
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                  ingressPricePerGiB:
                    description: >-
                      Per GiB received from another provider, such as a NAT gateway's fee. Defaults
                      to 0.
                    format: double
                    minimum: 0.0
                    type: number
                  interRegionPricePerGiB:
                    description: Per GiB sent to another DataCenter of the same provider.
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                type: object
            type: object
          status:
            description: Whether the price list can be used.
            nullable: true
            properties:
              conditions:
                description: "`Ready` is false, with the reason, if the price list is invalid."
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        required:
        - spec
        title: CloudProvider
        type: object
    served: true
    storage: true
    subresources:
      status: {}
