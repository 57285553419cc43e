apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata:
  name: eu-central
  labels: {jurisdiction: eu}
spec:
  provider: aws
  storage:
    url: s3://eu-central/stowage
    secretRef: {name: storage}
    bandwidthMbps: 2000
    grants:
      - {url: "s3://eu-central/archive/", namespaces: [default], residency: {matchLabels: {jurisdiction: eu}}}
      - {url: "s3://eu-central/delivery/", namespaces: [default], writable: true}
  bandwidthMbps: 1000
  pools:
    - {name: small, instanceType: m6i.xlarge, maxInstances: 3, startupTime: 3s, pricePerHour: 0.23}
    - {name: large, instanceType: m6i.2xlarge, maxInstances: 2, startupTime: 3s, pricePerHour: 0.46}
