apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflows.stowage.dev
spec:
  group: stowage.dev
  names:
    categories:
    - stowage
    kind: Workflow
    plural: workflows
    shortNames:
    - swf
    singular: workflow
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.progress
      name: Progress
      type: string
    - jsonPath: .status.columns.planned
      name: Planned
      type: string
    - jsonPath: .status.columns.metered
      name: Metered
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A graph of tasks and datasets, run across DataCenters for the least money
          within its deadline.
        properties:
          spec:
            description: What to run, on what data, and to what end.
            properties:
              cacheFor:
                description: |-
                  Reuse the outputs of tasks that ran in this namespace within this time, and keep this run's for as long after
                  it has ended, even if the Workflow is deleted. It may be changed later: `0s` frees all that the run keeps.
                maxLength: 64
                nullable: true
                pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                type: string
              datasets:
                description: >-
                  Sources, results and estimates. A dataset that tasks only pass on needs no
                  entry.
                items:
                  description: One file or one directory tree.
                  properties:
                    destination:
                      description: Where the dataset is delivered as plain objects, which outlive the Workflow.
                      nullable: true
                      properties:
                        dataCenter:
                          description: The DataCenter whose store receives the result.
                          maxLength: 253
                          minLength: 1
                          type: string
                        overwrite:
                          description: >-
                            Replace what is there. By default a destination that is taken refuses the
                            Workflow.
                          type: boolean
                        path:
                          description: |-
                            An object or a prefix under `<storage.url>/<namespace>/`. With neither this nor `url`, the result
                            goes under `results/` there.
                          maxLength: 1024
                          nullable: true
                          type: string
                        url:
                          description: An object or a prefix under one of the DataCenter's writable grants.
                          maxLength: 1024
                          nullable: true
                          type: string
                      required:
                      - dataCenter
                      type: object
                    keepFor:
                      description: "For a source: keep its copies in other DataCenters this long after the run, for later Workflows."
                      maxLength: 64
                      nullable: true
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    name:
                      description: |-
                        The name under `/stowage/in` and `/stowage/out`. It must be usable as a file name. If it refers to lists,
                        the entry stands for one dataset for each item.
                      maxLength: 253
                      minLength: 1
                      type: string
                    pinned:
                      description: >-
                        The dataset never leaves its source's DataCenter, or for a result its
                        destination's.
                      type: boolean
                    residency:
                      description: |-
                        Where the dataset may be. An output inherits that of its task's inputs, unless it states its own;
                        `{}` releases it.
                      nullable: true
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that a DataCenter must all have. With none, every DataCenter qualifies.
                          type: object
                      type: object
                    size:
                      description: An estimate. A source's size is looked up.
                      maxLength: 64
                      minimum: 0.0
                      pattern: ^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$
                      x-kubernetes-preserve-unknown-fields: true
                    source:
                      description: Where the dataset already lies. Stowage never writes or deletes it there.
                      nullable: true
                      properties:
                        dataCenter:
                          description: The DataCenter whose store holds the dataset.
                          maxLength: 253
                          minLength: 1
                          type: string
                        path:
                          description: An object or a prefix under `<storage.url>/<namespace>/`. Set this or `url`.
                          maxLength: 1024
                          nullable: true
                          type: string
                        url:
                          description: An object or a prefix under one of the DataCenter's grants. Set this or `path`.
                          maxLength: 1024
                          nullable: true
                          type: string
                      required:
                      - dataCenter
                      type: object
                  required:
                  - name
                  type: object
                type: array
              defaults:
                description: What every task has, unless it or its template states otherwise.
                properties:
                  dataCenterSelector:
                    description: Tasks run only in DataCenters with these labels.
                    nullable: true
                    properties:
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: Labels that a DataCenter must all have. With none, every DataCenter qualifies.
                        type: object
                    type: object
                  env:
                    description: Environment variables. A task overrides each by its name.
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
                  image:
                    description: The container image.
                    nullable: true
                    type: string
                  imagePullSecrets:
                    description: Secrets in the Workflow's namespace with which to pull images.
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
                  resources:
                    description: CPU and memory. A task overrides each amount on its own.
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
                  retries:
                    description: How many times to run a task again after it fails.
                    format: uint32
                    maximum: 100.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  runtime:
                    description: An estimate, at speed 1 and with the CPUs requested.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  securityContext:
                    description: Whom tasks run as, in place of their image's user.
                    nullable: true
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
                  timeout:
                    description: An attempt that takes longer is killed, and counts as a failure.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  workingDir:
                    description: The working directory.
                    nullable: true
                    type: string
                type: object
              failFast:
                description: >-
                  Stop everything when a task fails. By default, the tasks that do not depend on
                  it finish first.
                type: boolean
              goal:
                description: What to minimise, and within which limits. It may be changed during a run.
                properties:
                  budget:
                    description: The most that the run may cost.
                    format: double
                    minimum: 0.0
                    nullable: true
                    type: number
                  deadline:
                    description: The time within which all results must have arrived, counted from admission.
                    maxLength: 64
                    nullable: true
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  minimize:
                    description: "`Cost` (the default) or `Time`."
                    enum:
                    - Cost
                    - Time
                    type: string
                  reliability:
                    description: >-
                      The least chance that every task succeeds with no retry, given the pools'
                      `failures`.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    nullable: true
                    type: number
                type: object
              lists:
                additionalProperties:
                  description: Items to fan out over. Set one of `values`, `range`, `sheet` and `files`.
                  properties:
                    files:
                      description: >-
                        A source or an output, and a path in it with one `*`, such as `reads/*.fq`. An
                        item is what the `*` matches.
                      nullable: true
                      type: string
                    limit:
                      description: Take only this many items, from the start. `stowage submit --limit` sets it.
                      format: uint32
                      minimum: 1.0
                      nullable: true
                      type: integer
                    range:
                      description: >-
                        Whole numbers, with both ends, such as `1..100` or `1..{{shards}}`. `001..100`
                        pads them with zeros.
                      nullable: true
                      type: string
                    sheet:
                      description: "CSV or TSV: a row that names the columns, then one for each item. `--sheet` reads it from a file."
                      nullable: true
                      type: string
                    values:
                      description: The items themselves.
                      items:
                        type: string
                      type: array
                  type: object
                description: >-
                  What tasks and datasets fan out over, by name. An item is `{{name}}`, and a
                  cell `{{name.column}}`.
                type: object
              packed:
                description: In place of `tasks`, `datasets` and `lists`, where those are too large for etcd.
                nullable: true
                properties:
                  digest:
                    description: The BLAKE3 hash of their data, joined.
                    maxLength: 64
                    type: string
                  parts:
                    description: >-
                      How many parts there are. They are named after the Workflow's UID, with `-0`,
                      `-1` and so on.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - digest
                - parts
                type: object
              parameters:
                additionalProperties:
                  type: string
                description: "Values by name: `{{name}}` in tasks and datasets, and `$name` in scripts. `--parameter` sets them."
                type: object
              priority:
                description: >-
                  When runs wait for instances or storage, a higher priority goes first, then the
                  older run.
                format: int32
                type: integer
              seed:
                description: Seeds the strategy's random choices. Defaults to 0.
                format: uint32
                minimum: 0.0
                type: integer
              strategy:
                description: The planning strategy. Defaults to `auto`.
                maxLength: 63
                nullable: true
                type: string
              strategyParameters:
                additionalProperties:
                  format: double
                  type: number
                description: Settings of the strategy, by name.
                type: object
              suspend:
                description: >-
                  Start no more tasks until this is unset. Running tasks finish, and their work
                  is kept.
                type: boolean
              tasks:
                description: >-
                  The work. A task starts once its inputs exist and the tasks in `after` have
                  ended.
                items:
                  properties:
                    after:
                      description: Tasks that must end first, though they pass no data to this one.
                      items:
                        type: string
                      type: array
                    args:
                      description: Further arguments, after `command` or the image's entrypoint.
                      items:
                        type: string
                      type: array
                    cache:
                      description: "`false` runs the task, and all that depends on it, every time, in spite of `spec.cacheFor`."
                      nullable: true
                      type: boolean
                    command:
                      description: |-
                        The program and its arguments, passed byte for byte. Without it, the image's entrypoint runs in a
                        container of its own.
                      items:
                        type: string
                      type: array
                    dataCenterSelector:
                      description: The task runs only in DataCenters with these labels.
                      nullable: true
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that a DataCenter must all have. With none, every DataCenter qualifies.
                          type: object
                      type: object
                    deterministic:
                      description: >-
                        The same inputs always give the same bytes, so the task may run in two
                        DataCenters.
                      nullable: true
                      type: boolean
                    env:
                      description: Environment variables, passed byte for byte.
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
                      description: "GPUs and other devices that the task needs to itself, such as `nvidia.com/gpu: 1`."
                      type: object
                    forEach:
                      description: >-
                        Makes one task, named `name[item]`, for each item of these lists, or each value
                        of a `list.column`.
                      items:
                        type: string
                      type: array
                    image:
                      description: The container image. A task needs one to run, but not to be planned.
                      nullable: true
                      type: string
                    imagePullSecrets:
                      description: Secrets in the Workflow's namespace with which to pull the image.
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
                    inputs:
                      description: >-
                        The datasets that appear at `/stowage/in/<name>`, read-only. `dataset/path`
                        takes one part of a directory.
                      items:
                        type: string
                      type: array
                    isolate:
                      description: >-
                        Run in a fresh container, in place of one that other tasks of this Workflow
                        have used.
                      nullable: true
                      type: boolean
                    name:
                      description: Any text, unique within the Workflow.
                      maxLength: 253
                      minLength: 1
                      type: string
                    outputs:
                      description: The datasets that the task writes to `/stowage/out/<name>`.
                      items:
                        type: string
                      type: array
                    paths:
                      additionalProperties:
                        type: string
                      description: "Paths of the task's own choosing, by dataset: an input is linked there, and an output is copied from there."
                      type: object
                    resources:
                      description: The CPU and memory that the task needs.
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
                    retries:
                      description: >-
                        How many times to run the task again after it fails. Lost pods and nodes do not
                        count.
                      format: uint32
                      maximum: 100.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    runtime:
                      description: An estimate, at speed 1 and with the CPUs requested.
                      maxLength: 64
                      nullable: true
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    script:
                      description: >-
                        A program for `sh -eu`, or the last word of `command` if there is one. Values
                        reach it as variables.
                      nullable: true
                      type: string
                    securityContext:
                      description: Whom the task runs as, in place of its image's user.
                      nullable: true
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
                    template:
                      description: The entry of `spec.templates` that gives the fields which this task leaves out.
                      nullable: true
                      type: string
                    timeout:
                      description: An attempt that takes longer is killed, and counts as a failure.
                      maxLength: 64
                      nullable: true
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    with:
                      additionalProperties:
                        type: string
                      description: Parameters for this task alone. In a template, their defaults.
                      type: object
                    workingDir:
                      description: >-
                        The working directory. Defaults to the image's, or to an empty directory if
                        that is `/`.
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                minItems: 1
                type: array
              templates:
                description: Tasks that do not run, but that others build on with `template`.
                items:
                  properties:
                    after:
                      description: Tasks that must end first, though they pass no data to this one.
                      items:
                        type: string
                      type: array
                    args:
                      description: Further arguments, after `command` or the image's entrypoint.
                      items:
                        type: string
                      type: array
                    cache:
                      description: "`false` runs the task, and all that depends on it, every time, in spite of `spec.cacheFor`."
                      nullable: true
                      type: boolean
                    command:
                      description: |-
                        The program and its arguments, passed byte for byte. Without it, the image's entrypoint runs in a
                        container of its own.
                      items:
                        type: string
                      type: array
                    dataCenterSelector:
                      description: The task runs only in DataCenters with these labels.
                      nullable: true
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: Labels that a DataCenter must all have. With none, every DataCenter qualifies.
                          type: object
                      type: object
                    deterministic:
                      description: >-
                        The same inputs always give the same bytes, so the task may run in two
                        DataCenters.
                      nullable: true
                      type: boolean
                    env:
                      description: Environment variables, passed byte for byte.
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
                      description: "GPUs and other devices that the task needs to itself, such as `nvidia.com/gpu: 1`."
                      type: object
                    forEach:
                      description: >-
                        Makes one task, named `name[item]`, for each item of these lists, or each value
                        of a `list.column`.
                      items:
                        type: string
                      type: array
                    image:
                      description: The container image. A task needs one to run, but not to be planned.
                      nullable: true
                      type: string
                    imagePullSecrets:
                      description: Secrets in the Workflow's namespace with which to pull the image.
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
                    inputs:
                      description: >-
                        The datasets that appear at `/stowage/in/<name>`, read-only. `dataset/path`
                        takes one part of a directory.
                      items:
                        type: string
                      type: array
                    isolate:
                      description: >-
                        Run in a fresh container, in place of one that other tasks of this Workflow
                        have used.
                      nullable: true
                      type: boolean
                    name:
                      description: Any text, unique within the Workflow.
                      maxLength: 253
                      minLength: 1
                      type: string
                    outputs:
                      description: The datasets that the task writes to `/stowage/out/<name>`.
                      items:
                        type: string
                      type: array
                    paths:
                      additionalProperties:
                        type: string
                      description: "Paths of the task's own choosing, by dataset: an input is linked there, and an output is copied from there."
                      type: object
                    resources:
                      description: The CPU and memory that the task needs.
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
                    retries:
                      description: >-
                        How many times to run the task again after it fails. Lost pods and nodes do not
                        count.
                      format: uint32
                      maximum: 100.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    runtime:
                      description: An estimate, at speed 1 and with the CPUs requested.
                      maxLength: 64
                      nullable: true
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    script:
                      description: >-
                        A program for `sh -eu`, or the last word of `command` if there is one. Values
                        reach it as variables.
                      nullable: true
                      type: string
                    securityContext:
                      description: Whom the task runs as, in place of its image's user.
                      nullable: true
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
                    template:
                      description: The entry of `spec.templates` that gives the fields which this task leaves out.
                      nullable: true
                      type: string
                    timeout:
                      description: An attempt that takes longer is killed, and counts as a failure.
                      maxLength: 64
                      nullable: true
                      pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                      type: string
                    with:
                      additionalProperties:
                        type: string
                      description: Parameters for this task alone. In a template, their defaults.
                      type: object
                    workingDir:
                      description: >-
                        The working directory. Defaults to the image's, or to an empty directory if
                        that is `/`.
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                type: array
              ttlAfterFinished:
                description: >-
                  Delete the Workflow this long after it has ended, however it ended. Its results
                  stay.
                maxLength: 64
                nullable: true
                pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                type: string
            type: object
            x-kubernetes-validations:
            - fieldPath: .tasks
              message: a Workflow needs at least one task
              reason: FieldValueRequired
              rule: has(self.tasks) || has(self.packed)
          status:
            description: How the run is going and what it has cost.
            nullable: true
            properties:
              columns:
                description: >-
                  The costs as `kubectl get` shows them. Programs should read `plan.cost` and
                  `cost`.
                properties:
                  metered:
                    description: "`cost.total`, rounded."
                    nullable: true
                    type: string
                  planned:
                    description: "`plan.cost.total`, rounded."
                    nullable: true
                    type: string
                type: object
              conditions:
                description: "`Planned`, `Succeeded` and `Failed`; with a deadline, also `DeadlineAtRisk`."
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
              cost:
                description: What has been metered so far.
                nullable: true
                properties:
                  compute:
                    description: Leases of instances.
                    format: double
                    type: number
                  storage:
                    description: Datasets kept in stores during the run.
                    format: double
                    type: number
                  total:
                    description: The sum of the three.
                    format: double
                    type: number
                  transfer:
                    description: Copies between DataCenters.
                    format: double
                    type: number
                required:
                - compute
                - storage
                - total
                - transfer
                type: object
              failures:
                description: The first few tasks that failed.
                items:
                  description: A failed task, as the Workflow's status shows it.
                  properties:
                    attempts:
                      description: How many attempts counted against the task's retries.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    dataCenter:
                      description: Where it ran.
                      type: string
                    exitCode:
                      description: The program's exit code, or 128 plus the signal that killed it.
                      format: int32
                      nullable: true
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
                    task:
                      description: The task's name.
                      type: string
                  required:
                  - dataCenter
                  - reason
                  - task
                  type: object
                type: array
              finishedAt:
                description: When the run ended.
                format: date-time
                nullable: true
                type: string
              forecast:
                description: How a run that is under way is expected to end, at the speeds measured so far.
                nullable: true
                properties:
                  cost:
                    description: The cost of the whole run.
                    format: double
                    type: number
                  makespan:
                    description: The time from admission until all results have arrived.
                    maxLength: 64
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                required:
                - cost
                - makespan
                type: object
              message:
                description: What the run is waiting for, or why it ended.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              observedRetry:
                description: The value of the annotation `stowage.dev/retry` that this status describes.
                type: string
              phase:
                description: Where the run stands. It ends as `Succeeded`, `Failed` or `Cancelled`.
                enum:
                - Pending
                - Planning
                - Running
                - Suspended
                - Succeeded
                - Failed
                - Cancelled
                - null
                nullable: true
                type: string
              plan:
                description: What the plan predicts.
                nullable: true
                properties:
                  cost:
                    description: The planned cost of the whole run.
                    properties:
                      compute:
                        description: Leases of instances.
                        format: double
                        type: number
                      storage:
                        description: Datasets kept in stores during the run.
                        format: double
                        type: number
                      total:
                        description: The sum of the three.
                        format: double
                        type: number
                      transfer:
                        description: Copies between DataCenters.
                        format: double
                        type: number
                    required:
                    - compute
                    - storage
                    - total
                    - transfer
                    type: object
                  guessedShare:
                    description: >-
                      The share of the cost, from 0 to 1, that rests on sizes and runtimes that were
                      left out.
                    format: double
                    type: number
                  makespan:
                    description: The planned time from admission until all results have arrived.
                    maxLength: 64
                    pattern: ^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$
                    type: string
                  replans:
                    description: How many times the rest of the run was planned again.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  strategy:
                    description: The strategy that made the plan.
                    type: string
                required:
                - cost
                - makespan
                - strategy
                type: object
              progress:
                description: Succeeded tasks out of all, such as `3/10`.
                type: string
              results:
                description: The first few results that were delivered.
                items:
                  properties:
                    dataCenter:
                      description: The DataCenter that holds it.
                      type: string
                    dataset:
                      description: The dataset's name.
                      type: string
                    url:
                      description: The object, or for a directory the prefix.
                      type: string
                  required:
                  - dataCenter
                  - dataset
                  - url
                  type: object
                type: array
              startedAt:
                description: When the Workflow was admitted. The deadline counts from here.
                format: date-time
                nullable: true
                type: string
              tasks:
                description: How many tasks are in each state.
                nullable: true
                properties:
                  failed:
                    description: Tasks that failed and have no retries left.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  reused:
                    description: >-
                      Those of the succeeded tasks that did not run, because an earlier run's outputs
                      were reused.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  running:
                    description: Tasks that are running now.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  skipped:
                    description: Tasks that will not run, because one that they depend on failed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  succeeded:
                    description: Tasks whose outputs are committed.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  total:
                    description: All tasks of the Workflow.
                    format: uint32
                    minimum: 0.0
                    type: integer
                required:
                - failed
                - running
                - skipped
                - succeeded
                - total
                type: object
            type: object
        required:
        - spec
        title: Workflow
        type: object
        x-kubernetes-validations:
        - message: spec.tasks cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.tasks) && has(oldSelf.spec.tasks) ? self.spec.tasks == oldSelf.spec.tasks : has(self.spec.tasks) == has(oldSelf.spec.tasks))"
        - message: spec.packed cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.packed) && has(oldSelf.spec.packed) ? self.spec.packed == oldSelf.spec.packed : has(self.spec.packed) == has(oldSelf.spec.packed))"
        - message: spec.datasets cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.datasets) && has(oldSelf.spec.datasets) ? self.spec.datasets == oldSelf.spec.datasets : has(self.spec.datasets) == has(oldSelf.spec.datasets))"
        - message: spec.parameters cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.parameters) && has(oldSelf.spec.parameters) ? self.spec.parameters == oldSelf.spec.parameters : has(self.spec.parameters) == has(oldSelf.spec.parameters))"
        - message: spec.lists cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.lists) && has(oldSelf.spec.lists) ? self.spec.lists == oldSelf.spec.lists : has(self.spec.lists) == has(oldSelf.spec.lists))"
        - message: spec.defaults cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.defaults) && has(oldSelf.spec.defaults) ? self.spec.defaults == oldSelf.spec.defaults : has(self.spec.defaults) == has(oldSelf.spec.defaults))"
        - message: spec.templates cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.templates) && has(oldSelf.spec.templates) ? self.spec.templates == oldSelf.spec.templates : has(self.spec.templates) == has(oldSelf.spec.templates))"
        - message: spec.strategy cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.strategy) && has(oldSelf.spec.strategy) ? self.spec.strategy == oldSelf.spec.strategy : has(self.spec.strategy) == has(oldSelf.spec.strategy))"
        - message: >-
            spec.strategyParameters cannot change once the run has started; create a new
            Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.strategyParameters) && has(oldSelf.spec.strategyParameters) ? self.spec.strategyParameters == oldSelf.spec.strategyParameters : has(self.spec.strategyParameters) == has(oldSelf.spec.strategyParameters))"
        - message: spec.seed cannot change once the run has started; create a new Workflow
          rule: "!has(oldSelf.status) || !has(oldSelf.status.plan) || (has(self.spec.seed) && has(oldSelf.spec.seed) ? self.spec.seed == oldSelf.spec.seed : has(self.spec.seed) == has(oldSelf.spec.seed))"
    served: true
    storage: true
    subresources:
      status: {}
