# Uses most of what an import can express. Its last step fails unless all that is passed to it arrives.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: pipeline-}
spec:
  entrypoint: main
  arguments: {parameters: [{name: word, value: it's}]}
  templates:
    - name: main
      dag:
        tasks:
          - name: check
            depends: make && idle.Succeeded
            template: check
            arguments:
              parameters:
                - {name: printed, value: "{{tasks.make.outputs.result}}"}
                - {name: missing, value: "{{tasks.make.outputs.parameters.missing}}"}
              artifacts: [{name: tree, from: "{{tasks.make.outputs.artifacts.tree}}"}]
          - {name: make, template: make}
          - {name: idle, template: idle, dependencies: [make]}
    - name: idle
      steps:
        - - name: each
            template: say
            withItems: [{text: a}, {text: b}]
            arguments: {parameters: [{name: text, value: "{{item.text}}"}]}
        - - {name: again, template: say, withSequence: {count: 2}}
    - name: say
      inputs: {parameters: [{name: text, default: "{{workflow.parameters.word}}"}]}
      retryStrategy: {limit: "3"}
      container:
        image: busybox:1.37
        command: [echo, "{{inputs.parameters.text}}"]
        resources: {requests: {cpu: 100m}}
    - name: make
      script:
        image: busybox:1.37
        command: [sh]
        source: |
          mkdir -p /tmp/tree/deep
          echo leaf >/tmp/tree/deep/file
          echo "{{workflow.parameters.word}} \$HOME"
      outputs:
        artifacts: [{name: tree, path: /tmp/tree}]
        parameters: [{name: missing, valueFrom: {path: /tmp/missing, default: none}}]
    - name: check
      inputs:
        parameters: [{name: printed}, {name: missing}]
        artifacts: [{name: tree, path: /data/tree}]
      container:
        image: busybox:1.37
        command: [sh, -c, 'test "$0 $MISSING $(cat /data/tree/deep/file)" = "<it''s \$HOME> none leaf"']
        args: ["<{{inputs.parameters.printed}}>"]
        env: [{name: MISSING, value: "{{inputs.parameters.missing}}"}]
