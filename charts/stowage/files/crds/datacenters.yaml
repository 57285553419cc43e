apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datacenters.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: DataCenter
    plural: datacenters
    shortNames:
    - sdc
    singular: datacenter
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.provider
      name: Provider
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .spec.storage.url
      name: Storage
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: "A site where tasks run and data is stored: one Kubernetes cluster and one object store."
        properties:
          spec:
            description: >-
              Where the site is, what it can run and store, and how it is linked to the
              others.
            properties:
              bandwidthMbps:
                description: >-
                  The speed of one copy, in Mbit/s. A link gets the lower of its two ends.
                  Defaults to 1000.
                exclusiveMinimum: true
                format: double
                minimum: 1.0e-6
                nullable: true
                type: number
              cluster:
                description: How the hub reaches the cluster. If left out, it is the hub's own.
                nullable: true
                properties:
                  kubeconfigSecretRef:
                    description: |-
                      A Secret in the hub's namespace, with the member's kubeconfig under the key `kubeconfig`.
                      `stowage join` makes it.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                required:
                - kubeconfigSecretRef
                type: object
              cordon:
                description: Plan no new tasks here. The site's data can still be read.
                type: boolean
              drain:
                description: As `cordon`, and also move the tasks of live runs that have not started.
                type: boolean
              links:
                description: Speeds and prices of copies to particular sites, in place of the defaults.
                items:
                  properties:
                    bandwidthMbps:
                      description: The speed of one copy, in Mbit/s.
                      exclusiveMinimum: true
                      format: double
                      minimum: 1.0e-6
                      nullable: true
                      type: number
                    pricePerGiB:
                      description: The whole price of one GiB.
                      format: double
                      minimum: 0.0
                      nullable: true
                      type: number
                    to:
                      description: The DataCenter that receives the copies. The other direction is set there.
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - to
                  type: object
                maxItems: 2000
                type: array
                x-kubernetes-list-map-keys:
                - to
                x-kubernetes-list-type: map
              namespaces:
                description: The only namespaces whose Workflows may use this site. If left out, all may.
                items:
                  type: string
                nullable: true
                type: array
              pools:
                description: The groups of nodes that tasks can run on. With none, the site only stores data.
                items:
                  properties:
                    cpu:
                      description: In place of the instance type's `cpu`.
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                      x-kubernetes-preserve-unknown-fields: true
                    disk:
                      description: In place of the instance type's `disk`.
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                      x-kubernetes-preserve-unknown-fields: true
                    extendedResources:
                      additionalProperties:
                        format: uint32
                        minimum: 0.0
                        type: integer
                      description: In place of the instance type's `extendedResources`.
                      nullable: true
                      type: object
                    failures:
                      description: >-
                        In place of the instance type's `failures`. This is how spot capacity is
                        described.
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
                    idleTime:
                      description: >-
                        Billed after an instance's last task, until the autoscaler removes the node.
                        Defaults to 0s.
                      maxLength: 64
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    instanceType:
                      description: One of the provider's instance types.
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxInstances:
                      description: The most instances that may be leased at once.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    memory:
                      description: In place of the instance type's `memory`.
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: Unique within the DataCenter. Defaults to `instanceType`.
                      maxLength: 253
                      minLength: 1
                      nullable: true
                      type: string
                    nodeSelector:
                      additionalProperties:
                        type: string
                      description: Selects the pool's nodes.
                      type: object
                    podAnnotations:
                      additionalProperties:
                        type: string
                      description: Given to the pods that run in this pool.
                      type: object
                    pricePerHour:
                      description: In place of the instance type's `pricePerHour`.
                      format: double
                      minimum: 0.0
                      nullable: true
                      type: number
                    speed:
                      description: In place of the instance type's `speed`.
                      exclusiveMinimum: true
                      format: double
                      minimum: 1.0e-6
                      nullable: true
                      type: number
                    startupTime:
                      description: Billed before an instance's first task. Defaults to 0s.
                      maxLength: 64
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    tolerations:
                      description: Given to the pods that run in this pool.
                      items:
                        description: >-
                          The pod this Toleration is attached to tolerates any taint that matches the
                          triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: >-
                              Effect indicates the taint effect to match. Empty means match all taint
                              effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: >-
                              Key is the taint key that the toleration applies to. Empty means match all
                              taint keys. If the key is empty, operator must be Exists; this combination means to
                              match all values and all keys.
                            type: string
                          operator:
                            description: >-
                              Operator represents a key's relationship to the value. Valid operators are
                              Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                              that a pod can tolerate all taints of a particular category.
                            type: string
                          tolerationSeconds:
                            description: >-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                              default, it is not set, which means tolerate the taint forever (do not evict). Zero
                              and negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: >-
                              Value is the taint value the toleration matches to. If the operator is Exists,
                              the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      type: array
                  required:
                  - instanceType
                  - maxInstances
                  type: object
                maxItems: 2000
                type: array
              provider:
                description: The CloudProvider whose prices apply here.
                maxLength: 253
                minLength: 1
                type: string
              storage:
                description: The site's object store.
                properties:
                  bandwidthMbps:
                    description: >-
                      The speed between the store and an instance, in Mbit/s. If left out, staging
                      takes no time.
                    exclusiveMinimum: true
                    format: double
                    minimum: 1.0e-6
                    nullable: true
                    type: number
                  capacity:
                    description: The most that runs may store here at once. Unlimited if left out.
                    maxLength: 64
                    minimum: 0.0
                    pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                    x-kubernetes-preserve-unknown-fields: true
                  endpoint:
                    description: The store's address within this site, if it is not the provider's public one.
                    maxLength: 1024
                    nullable: true
                    pattern: ^https?://
                    type: string
                  externalEndpoint:
                    description: The store's address for other sites, if it differs from `endpoint`.
                    maxLength: 1024
                    nullable: true
                    pattern: ^https?://
                    type: string
                  grants:
                    description: Existing buckets at this site that a dataset's `url` may name.
                    items:
                      properties:
                        namespaces:
                          description: The namespaces whose Workflows may use it.
                          items:
                            type: string
                          type: array
                        residency:
                          description: Where sources under it may be copied. No Workflow can lift this.
                          nullable: true
                          properties:
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: Labels that a DataCenter must all have. With none, every DataCenter qualifies.
                              type: object
                          type: object
                        url:
                          description: The bucket or prefix that is granted.
                          maxLength: 1024
                          pattern: ^(s3|gs|az)://[^/]+
                          type: string
                        writable:
                          description: Whether results may be written there.
                          type: boolean
                      required:
                      - namespaces
                      - url
                      type: object
                    maxItems: 1000
                    type: array
                  pricePerGiBMonth:
                    description: The price of storing one GiB for a month, in place of the provider's.
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                  region:
                    description: The region of an S3 bucket. Defaults to us-east-1.
                    nullable: true
                    type: string
                  secretRef:
                    description: The Secret with the store's credentials, in the namespace of this site's agent.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  url:
                    description: |-
                      The bucket and prefix, as `s3://`, `gs://` or `az://`. A namespace's data lies under
                      `<url>/<namespace>/`.
                    maxLength: 1024
                    pattern: ^(s3|gs|az)://[^/]+
                    type: string
                  workloadIdentity:
                    description: Use the cloud identity of the agent's service account in place of a Secret.
                    type: boolean
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: set secretRef or workloadIdentity, not both
                  rule: "!(has(self.secretRef) && has(self.workloadIdentity) && self.workloadIdentity)"
              uplinkMbps:
                description: The speed of all copies together, each way, in Mbit/s. Unlimited if left out.
                exclusiveMinimum: true
                format: double
                minimum: 1.0e-6
                nullable: true
                type: number
            required:
            - provider
            - storage
            type: object
          status:
            description: The site's health, as the hub sees it.
            nullable: true
            properties:
              agentVersion:
                description: The version of the site's agent.
                nullable: true
                type: string
              conditions:
                description: |-
                  `Ready` says whether the cluster, its agent and its store all answer. `PoolsFit` says whether the
                  pools' nodes are as large as stated.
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
              measured:
                description: What running here has taken lately. New Workflows are planned with it.
                properties:
                  inboundMbps:
                    additionalProperties:
                      format: double
                      type: number
                    description: >-
                      The speed of one large copy to this site, in Mbit/s, by the DataCenter that it
                      comes from.
                    type: object
                  podStart:
                    description: From asking for an instance's first pod until it can run a task.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  taskOverhead:
                    description: How much longer than its program a task holds its lane.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                type: object
            type: object
        required:
        - spec
        title: DataCenter
        type: object
    served: true
    storage: true
    subresources:
      status: {}
