apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tasklogs.stowage.dev
spec:
  group: stowage.dev
  names:
    kind: TaskLog
    plural: tasklogs
    singular: tasklog
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A question from the hub to a site's agent, for the output of one task.
        properties:
          spec:
            description: Which task's output a hub wants.
            properties:
              attempt:
                default: Latest
                description: Which of the task's output.
                enum:
                - Latest
                - Previous
                - Follow
                type: string
              binding:
                description: A TaskBinding in this namespace.
                type: string
              page:
                default: 0
                description: The page of the answer that is wanted. Raise it by one after each.
                format: uint32
                minimum: 0.0
                type: integer
              task:
                description: The id of one of its tasks.
                format: uint64
                minimum: 0.0
                type: integer
            required:
            - binding
            - task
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
        title: TaskLog
        type: object
    served: true
    storage: true
    subresources:
      status: {}
