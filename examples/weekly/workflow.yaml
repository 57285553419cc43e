# Counts the server errors in one region's logs. The Workflow deletes itself after six days, and its report stays.
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: weekly-errors}
spec:
  ttlAfterFinished: 6d
  parameters: {run: by-hand}
  datasets:
    - name: logs
      source: {dataCenter: us-west, path: logs/}
    - name: report
      destination: {dataCenter: us-west, path: "reports/{{run}}.txt"}
  tasks:
    - name: count
      image: busybox:1.37
      inputs: [logs]
      outputs: [report]
      script: awk '$9 >= 500 { n++ } END { print n + 0, "errors" }' /stowage/in/logs/* >/stowage/out/report
