# Illustrative prices in US dollars, near the providers' on-demand lists. Use those of your own contract.
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: aws}
spec:
  billing: {increment: 1s, minimum: 60s}
  storagePricePerGiBMonth: 0.023
  transfer: {interRegionPricePerGiB: 0.02, egressPricePerGiB: 0.09}
  instanceTypes:
    - {name: m6i.xlarge, cpu: 4, memory: 14Gi, pricePerHour: 0.192}
    - {name: m6i.2xlarge, cpu: 8, memory: 28Gi, pricePerHour: 0.384}
---
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: gcp}
spec:
  billing: {increment: 1s, minimum: 60s}
  storagePricePerGiBMonth: 0.02
  transfer: {interRegionPricePerGiB: 0.02, egressPricePerGiB: 0.12}
  instanceTypes:
    - {name: e2-standard-4, cpu: 4, memory: 14Gi, pricePerHour: 0.134}
    - {name: e2-standard-8, cpu: 8, memory: 28Gi, pricePerHour: 0.268}
