apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: taskbindings.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: TaskBinding
    plural: taskbindings
    singular: taskbinding
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.run.workflow
      name: Workflow
      type: string
    - jsonPath: .spec.instance.pool
      name: Pool
      type: string
    - jsonPath: .spec.instance.name
      name: Instance
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.obstacle
      name: Obstacle
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A batch of a Workflow's tasks. The hub writes it, and the site's agent runs it
          in pods.
        properties:
          spec:
            description: Tasks that can share containers, and the instance that they run on.
            properties:
              instance:
                description: The planned instance. Bindings that name the same one share its room.
                properties:
                  cpu:
                    description: The most CPU that the instance's pods may request together.
                    maxLength: 64
                    minimum: 0.0
                    pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                    x-kubernetes-preserve-unknown-fields: true
                  disk:
                    description: The scratch space that they may use together. Unlimited if left out.
                    maxLength: 64
                    minimum: 0.0
                    pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                    x-kubernetes-preserve-unknown-fields: true
                  extendedResources:
                    additionalProperties:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    description: The most devices that they may request together.
                    type: object
                  memory:
                    description: The most memory that they may request together.
                    maxLength: 64
                    minimum: 0.0
                    pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                    x-kubernetes-preserve-unknown-fields: true
                  name:
                    description: Unique within the run, and usable in a label.
                    type: string
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The pool's node selector.
                    type: object
                  patience:
                    description: |-
                      A pod that has had nothing to run for this long exits, and the next starts when a task can. If left out,
                      it waits without limit.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  podAnnotations:
                    additionalProperties:
                      type: string
                    description: The pool's pod annotations.
                    type: object
                  pool:
                    description: The pool's name.
                    type: string
                  startupTime:
                    description: How long a node of the pool takes to come up.
                    maxLength: 64
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  tolerations:
                    description: The pool's tolerations.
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
                - cpu
                - memory
                - name
                - pool
                type: object
              lanes:
                description: The containers that the tasks run in.
                properties:
                  count:
                    description: The most lanes that are worth running at once.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  env:
                    description: >-
                      Variables that come from Secrets and ConfigMaps, by the names of their copies
                      in this namespace.
                    items:
                      properties:
                        name:
                          description: The variable's name.
                          minLength: 1
                          type: string
                        value:
                          description: Its value. `$(NAME)` is not expanded.
                          nullable: true
                          type: string
                        valueFrom:
                          description: >-
                            Takes the value from a Secret or a ConfigMap in the Workflow's namespace, or
                            from an input.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              description: A key of a ConfigMap.
                              nullable: true
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The object's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            dataset:
                              description: "One of the task's inputs: a file of up to 64 KiB, less one final newline."
                              nullable: true
                              type: string
                            secretKeyRef:
                              description: A key of a Secret.
                              nullable: true
                              properties:
                                key:
                                  description: The key within it.
                                  type: string
                                name:
                                  description: The object's name.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  extendedResources:
                    additionalProperties:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    description: The devices of each lane.
                    type: object
                  image:
                    description: The tasks' image.
                    type: string
                  imageCheck:
                    description: Whether the hub wants the digest of `image`.
                    enum:
                    - Report
                    - LookUp
                    - null
                    nullable: true
                    type: string
                  imagePullSecrets:
                    description: Secrets in this namespace with which to pull the image.
                    items:
                      description: An object in a namespace that the context implies.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  isolate:
                    description: Each attempt gets a fresh container. Tasks with no command always have this.
                    type: boolean
                  resources:
                    description: The requests and limits of each lane.
                    properties:
                      limits:
                        description: What the task cannot exceed. Unlimited by default.
                        properties:
                          cpu:
                            description: CPUs, such as 2, 0.5 or 500m.
                            maxLength: 64
                            minimum: 0.0
                            pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: Memory, such as 16Gi.
                            maxLength: 64
                            minimum: 0.0
                            pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      requests:
                        description: What is set aside for the task. Defaults to 1 CPU and no memory.
                        properties:
                          cpu:
                            description: CPUs, such as 2, 0.5 or 500m.
                            maxLength: 64
                            minimum: 0.0
                            pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                            x-kubernetes-preserve-unknown-fields: true
                          memory:
                            description: Memory, such as 16Gi.
                            maxLength: 64
                            minimum: 0.0
                            pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                    type: object
                  scratch:
                    description: "The ephemeral storage that a pod requests: what the datasets of its largest task are known to take."
                    maxLength: 64
                    minimum: 0.0
                    pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                    x-kubernetes-preserve-unknown-fields: true
                  securityContext:
                    description: Whom the tasks run as.
                    properties:
                      readOnlyRootFilesystem:
                        description: Only `/tmp`, `/dev/shm`, `/stowage/out` and `/stowage/work` can be written.
                        type: boolean
                      runAsGroup:
                        description: The group's number.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                      runAsUser:
                        description: The user's number.
                        format: uint32
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        type: integer
                    type: object
                required:
                - count
                - image
                - resources
                type: object
              orders:
                default:
                  serial: 0
                description: What the hub wants now.
                properties:
                  held:
                    description: Items that may not start yet. One that has started goes on.
                    pattern: ^[-,0-9]*$
                    type: string
                  offer:
                    description: "For a copy: where the origin offers its datasets."
                    nullable: true
                    properties:
                      sequence:
                        description: Grows with every new page.
                        format: uint64
                        minimum: 0.0
                        type: integer
                      url:
                        description: A signed URL of the newest page of the offer, which leads to the earlier ones.
                        type: string
                    required:
                    - sequence
                    - url
                    type: object
                  released:
                    description: |-
                      Datasets that this batch stored and that nothing here needs any more. They are deleted, and one that
                      arrives later is deleted at once. Sources and results are never deleted, and only stop being metered.
                    pattern: ^[-,0-9]*$
                    type: string
                  revoked:
                    description: >-
                      Items that are no longer wanted. One that has started is stopped, and one that
                      is done stays done.
                    pattern: ^[-,0-9]*$
                    type: string
                  serial:
                    default: 0
                    description: Grows with every change, so that a delayed write cannot bring older orders back.
                    format: uint64
                    minimum: 0.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: these orders are older than those in force
                  rule: self.serial >= oldSelf.serial
              run:
                description: The run and the site.
                properties:
                  dataCenter:
                    description: This site.
                    type: string
                  namespace:
                    description: The Workflow's namespace on the hub.
                    type: string
                  store:
                    description: This site's store.
                    properties:
                      endpoint:
                        description: The DataCenter's `storage.endpoint`.
                        nullable: true
                        type: string
                      externalEndpoint:
                        description: The DataCenter's `storage.externalEndpoint`.
                        nullable: true
                        type: string
                      region:
                        description: The DataCenter's `storage.region`.
                        nullable: true
                        type: string
                      secret:
                        description: The Secret with the credentials, in the agent's namespace.
                        nullable: true
                        type: string
                      url:
                        description: The DataCenter's `storage.url`.
                        type: string
                      workloadIdentity:
                        description: The DataCenter's `storage.workloadIdentity`.
                        type: boolean
                    required:
                    - url
                    type: object
                  uid:
                    description: The Workflow's UID.
                    type: string
                  workflow:
                    description: The Workflow's name.
                    type: string
                required:
                - dataCenter
                - namespace
                - store
                - uid
                - workflow
                type: object
              tasks:
                description: |-
                  In planned order. A task starts when it is not held, its inputs are at this site, and its `after` have
                  committed here. A task in two bindings has a backup: the first to commit wins.
                items:
                  properties:
                    after:
                      description: Tasks at this site that must commit first.
                      items:
                        format: uint64
                        minimum: 0.0
                        type: integer
                      type: array
                    args:
                      description: Further arguments.
                      items:
                        type: string
                      type: array
                    command:
                      description: The program and its arguments. If empty, the image's entrypoint runs.
                      items:
                        type: string
                      type: array
                    env:
                      additionalProperties:
                        type: string
                      description: Variables with plain values.
                      type: object
                    id:
                      description: The task's id in this run.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    inputs:
                      description: What appears under `/stowage/in`.
                      items:
                        description: A dataset as a task sees it.
                        properties:
                          id:
                            description: The dataset's id in this run.
                            format: uint64
                            minimum: 0.0
                            type: integer
                          name:
                            description: Its file name. That of an input may be a relative path.
                            type: string
                        required:
                        - id
                        - name
                        type: object
                      type: array
                    lists:
                      description: >-
                        Patterns over its outputs, such as `shards/*.csv`, whose items are reported
                        when it is done.
                      items:
                        type: string
                      type: array
                    name:
                      description: The task's name in the Workflow.
                      type: string
                    outputs:
                      description: What is taken from `/stowage/out`.
                      items:
                        description: A dataset as a task sees it.
                        properties:
                          id:
                            description: The dataset's id in this run.
                            format: uint64
                            minimum: 0.0
                            type: integer
                          name:
                            description: Its file name. That of an input may be a relative path.
                            type: string
                        required:
                        - id
                        - name
                        type: object
                      type: array
                    paths:
                      additionalProperties:
                        type: string
                      description: Where inputs are also linked, and where outputs are copied from, by their names.
                      type: object
                    rank:
                      description: >-
                        Its place in the plan. Of an instance's tasks that could start, the lowest goes
                        first.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    retries:
                      description: How many times the task runs again after a failure of its own.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    runtime:
                      description: >-
                        How long it should take on this pool, if that is known and not guessed. It
                        tells how many lanes pay.
                      maxLength: 64
                      nullable: true
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    timeout:
                      description: The longest that one attempt may run.
                      maxLength: 64
                      nullable: true
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    values:
                      additionalProperties:
                        type: string
                      description: Variables that hold the content of an input, each with that input's name.
                      type: object
                    workingDir:
                      description: The working directory.
                      nullable: true
                      type: string
                  required:
                  - id
                  - name
                  - rank
                  type: object
                maxItems: 1000
                type: array
            required:
            - instance
            - lanes
            - run
            - tasks
            type: object
          status:
            description: What a batch has done so far.
            nullable: true
            properties:
              agentVersion:
                description: "For a probe: the agent's version."
                nullable: true
                type: string
              done:
                description: Items that are done, each once. A task is done when its outputs are committed.
                items:
                  properties:
                    end:
                      description: When it was committed, likewise.
                      format: int64
                      type: integer
                    fingerprint:
                      description: "For a source: changes whenever any of its objects does."
                      nullable: true
                      type: string
                    id:
                      description: The task or dataset.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    lists:
                      description: The items of each of the task's `lists`.
                      items:
                        items:
                          type: string
                        type: array
                      type: array
                    sizes:
                      description: "In bytes: the task's outputs in their order, or the dataset."
                      items:
                        format: uint64
                        minimum: 0.0
                        type: integer
                      type: array
                    start:
                      description: >-
                        When the successful attempt began, staging included, in Unix milliseconds on
                        the agent's clock.
                      format: int64
                      type: integer
                  required:
                  - end
                  - id
                  - start
                  type: object
                type: array
              failed:
                description: Items that failed for good, each once. Only the first few carry a message.
                items:
                  properties:
                    attempts:
                      description: How many attempts counted against the task's retries.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    exitCode:
                      description: The program's exit code, or 128 plus the signal that killed it.
                      format: int32
                      nullable: true
                      type: integer
                    id:
                      description: The task or dataset.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    lastLines:
                      description: The end of the task's output.
                      type: string
                    message:
                      description: The cause, in a sentence.
                      type: string
                    reason:
                      description: The kind of failure.
                      enum:
                      - Error
                      - OutOfMemory
                      - Timeout
                      - MissingOutput
                      - BadOutput
                      - CannotStart
                      - Infrastructure
                      - MissingSource
                      - SourceChanged
                      - DestinationTaken
                      - DataLost
                      type: string
                  required:
                  - id
                  - reason
                  type: object
                type: array
              images:
                description: "For a binding with `imageCheck`: the digests of its pods' image. An empty one stands for a pod that never told."
                items:
                  type: string
                type: array
              lost:
                description: >-
                  Datasets at this site that the batch needed, and found missing or damaged.
                  Their readers wait.
                pattern: ^[-,0-9]*$
                type: string
              measured:
                description: "For a binding: what its pods and tasks took beyond their programs."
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
              observedGeneration:
                description: The generation of the spec whose orders are in force.
                format: int64
                type: integer
              obstacle:
                description: >-
                  What is in the way, such as an image that cannot be pulled or a store that does
                  not answer.
                nullable: true
                type: string
              obstacleExpires:
                description: >-
                  The obstacle keeps a pod from starting, and the agent gives that up in time.
                  Any other it waits out.
                type: boolean
              offer:
                description: "For an offer: where the receiving site finds it."
                nullable: true
                properties:
                  sequence:
                    description: Grows with every new page.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  url:
                    description: A signed URL of the newest page of the offer, which leads to the earlier ones.
                    type: string
                required:
                - sequence
                - url
                type: object
              progress:
                description: Done items out of all, such as `3/10`.
                type: string
              reportedAt:
                description: >-
                  When the report was made, in Unix milliseconds on the agent's clock. `usage` is
                  counted up to then.
                format: int64
                type: integer
              retries:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: How many attempts were repeated, by reason.
                type: object
              running:
                description: Items that have started and are not yet done, failed or waiting for a retry.
                pattern: ^[-,0-9]*$
                type: string
              sequence:
                description: Grows with every report on this batch, across restarts of the agent too.
                format: uint64
                minimum: 0.0
                type: integer
              settled:
                description: >-
                  Every item is done, failed or revoked, the batch has no pod, and what was
                  released is deleted.
                type: boolean
              usage:
                description: What the batch has used, failed attempts included.
                properties:
                  byteSeconds:
                    description: Stored bytes, summed over time.
                    format: double
                    type: number
                  journalBytes:
                    description: The size of the run's whole journal at this site, with its logs.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  spans:
                    description: When the batch's pods held nodes. Overlapping spans on one node are joined.
                    items:
                      description: >-
                        From when a pod could first run a task until it could run no more. Waiting to
                        start is left out.
                      properties:
                        end:
                          description: Likewise. While the pod runs, this is the time of the report.
                          format: int64
                          type: integer
                        node:
                          description: The node's name.
                          type: string
                        start:
                          description: In Unix milliseconds on the agent's clock.
                          format: int64
                          type: integer
                      required:
                      - end
                      - node
                      - start
                      type: object
                    type: array
                  storedBytes:
                    description: Bytes stored now. This alone can shrink.
                    format: uint64
                    minimum: 0.0
                    type: integer
                  transferredBytes:
                    description: Bytes received from another site.
                    format: uint64
                    minimum: 0.0
                    type: integer
                type: object
            type: object
            x-kubernetes-validations:
            - message: this report is older than the one in force
              rule: "!has(oldSelf.sequence) || (has(self.sequence) && self.sequence >= oldSelf.sequence)"
        required:
        - spec
        title: TaskBinding
        type: object
    served: true
    storage: true
    subresources:
      status: {}
