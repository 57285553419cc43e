apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: hello}
spec:
  tasks:
    - name: greet
      image: busybox:1.37
      command: [sh, -c, "echo hello | tee /stowage/out/greeting"]
      outputs: [greeting]
      runtime: 1s
