apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queries.stowage.dev
spec:
  group: stowage.dev
  names:
    kind: Query
    plural: queries
    singular: query
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A question from the stowage command to the hub, about its own namespace.
        properties:
          spec:
            description: What the command line wants to know.
            properties:
              attempt:
                default: Latest
                description: "For a log: which of the task's output."
                enum:
                - Latest
                - Previous
                - Follow
                type: string
              page:
                default: 0
                description: The page of the answer that is wanted. Raise it by one after each.
                format: uint32
                minimum: 0.0
                type: integer
              task:
                description: "For a log: the task's name."
                maxLength: 253
                type: string
              topic:
                description: What is asked for.
                enum:
                - Sites
                - Run
                - Log
                - Costs
                - AllCosts
                type: string
              workflow:
                description: "For a run or a log: the Workflow's name."
                maxLength: 253
                type: string
            required:
            - topic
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
        title: Query
        type: object
    served: true
    storage: true
    subresources:
      status: {}
