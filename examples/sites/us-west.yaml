apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata:
  name: us-west
  labels: {jurisdiction: us}
spec:
  provider: gcp
  storage:
    url: s3://us-west/stowage
    secretRef: {name: storage}
    bandwidthMbps: 2000
    grants:
      - {url: "s3://us-west/archive/", namespaces: [default]}
      - {url: "s3://us-west/delivery/", namespaces: [default], writable: true}
  bandwidthMbps: 1000
  pools:
    - {name: small, instanceType: e2-standard-4, maxInstances: 3, startupTime: 3s}
    - {name: large, instanceType: e2-standard-8, maxInstances: 2, startupTime: 3s}
