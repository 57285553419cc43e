apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: dataqueries.stowage.dev
spec:
  group: stowage.dev
  names:
    kind: DataQuery
    plural: dataqueries
    singular: dataquery
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A request from the stowage command to the hub, for its own namespace's data.
        properties:
          spec:
            description: What a tenant wants of a store.
            properties:
              page:
                default: 0
                description: The page of the answer that is wanted. Raise it by one after each.
                format: uint32
                minimum: 0.0
                type: integer
              place:
                description: >-
                  The object or prefix. With neither `path` nor `url`, all of the namespace's,
                  which can only be listed.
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
              request:
                description: What to do there.
                properties:
                  etags:
                    description: "For `Complete`: the ETag of each part."
                    items:
                      type: string
                    type: array
                  objects:
                    description: What is read or written.
                    items:
                      description: An object, or one part of it.
                      properties:
                        part:
                          description: "For a part: which, from 0."
                          format: uint32
                          minimum: 0.0
                          type: integer
                        path:
                          default: ""
                          description: Relative to the place. Empty for the place itself.
                          type: string
                        upload:
                          description: "For a part: the id that `Begin` gave."
                          nullable: true
                          type: string
                      type: object
                    maxItems: 256
                    type: array
                  pattern:
                    description: "For `Match`: a list's `files`."
                    type: string
                  verb:
                    description: What is done.
                    enum:
                    - List
                    - ListAll
                    - Match
                    - Describe
                    - Read
                    - Write
                    - Begin
                    - Complete
                    - Abort
                    type: string
                required:
                - verb
                type: object
            required:
            - place
            - request
            type: object
          status:
            description: One page of an answer.
            nullable: true
            properties:
              data:
                description: >-
                  The next bytes of the answer, compressed with zstd, in base64. There may be
                  none yet.
                type: string
              error:
                description: Why the answer ends early, or empty.
                type: string
              last:
                description: No page follows.
                type: boolean
              number:
                description: Counted from 0.
                format: uint32
                minimum: 0.0
                type: integer
            required:
            - data
            - error
            - last
            - number
            type: object
        required:
        - spec
        title: DataQuery
        type: object
    served: true
    storage: true
    subresources:
      status: {}
