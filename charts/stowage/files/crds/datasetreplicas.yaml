apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datasetreplicas.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: DatasetReplica
    plural: datasetreplicas
    singular: datasetreplica
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.run.workflow
      name: Workflow
      type: string
    - jsonPath: .spec.role
      name: Role
      type: string
    - jsonPath: .spec.peer
      name: Peer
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
          A batch of a Workflow's datasets in one store. The hub writes it, and the
          site's agent acts on it.
        properties:
          spec:
            description: Datasets, and what the agent does with them.
            properties:
              datasets:
                description: In planned order.
                items:
                  properties:
                    id:
                      description: The dataset's id in this run.
                      format: uint64
                      minimum: 0.0
                      type: integer
                    lentAs:
                      description: "For a loan: the dataset's id in the lender's run."
                      format: uint64
                      minimum: 0.0
                      nullable: true
                      type: integer
                    name:
                      description: The dataset's name in the Workflow.
                      type: string
                    overwrite:
                      description: "For a result: replace what is there."
                      type: boolean
                    url:
                      description: "For a source or a result: the object or prefix, which the hub has checked against the grants."
                      nullable: true
                      type: string
                  required:
                  - id
                  - name
                  type: object
                maxItems: 1000
                type: array
              lender:
                description: "For a loan: the earlier run that keeps the datasets."
                nullable: true
                type: string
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
              peer:
                description: The DataCenter at the other end of an offer or a copy.
                nullable: true
                type: string
              role:
                description: What is done with the datasets.
                enum:
                - Source
                - Offer
                - Copy
                - Result
                - Loan
                - Probe
                type: string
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
            required:
            - role
            - run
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
        title: DatasetReplica
        type: object
    served: true
    storage: true
    subresources:
      status: {}
