apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: storequeries.stowage.dev
spec:
  group: stowage.dev
  names:
    kind: StoreQuery
    plural: storequeries
    singular: storequery
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A request from the hub to a site's agent, to list objects or to sign URLs.
        properties:
          spec:
            description: What a hub wants of a store.
            properties:
              dataCenter:
                description: This site's name.
                type: string
              page:
                default: 0
                description: The page of the answer that is wanted. Raise it by one after each.
                format: uint32
                minimum: 0.0
                type: integer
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
              url:
                description: The object or prefix, which the hub has checked against the grants.
                type: string
            required:
            - dataCenter
            - request
            - store
            - url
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
        title: StoreQuery
        type: object
    served: true
    storage: true
    subresources:
      status: {}
