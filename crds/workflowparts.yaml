apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workflowparts.stowage.dev
spec:
  group: stowage.dev
  names:
    kind: WorkflowPart
    plural: workflowparts
    singular: workflowpart
  scope: Namespaced
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A piece of a large Workflow. The stowage command writes it, and it goes with
          its Workflow.
        properties:
          spec:
            description: Bytes of a packed Workflow.
            properties:
              data:
                description: In base64. Joined, the parts are JSON that is compressed with zstd.
                type: string
            required:
            - data
            type: object
        required:
        - spec
        title: WorkflowPart
        type: object
    served: true
    storage: true
