apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata:
  name: us-east
  labels: {jurisdiction: us}
spec:
  provider: aws
  storage:
    url: s3://us-east/stowage
    secretRef: {name: storage}
    bandwidthMbps: 2000
    grants:
      - {url: "s3://us-east/archive/", namespaces: [default]}
      - {url: "s3://us-east/delivery/", namespaces: [default], writable: true}
  bandwidthMbps: 1000
  pools:
    - {name: small, instanceType: m6i.xlarge, maxInstances: 3, startupTime: 3s}
    - {name: large, instanceType: m6i.2xlarge, maxInstances: 2, startupTime: 3s}
