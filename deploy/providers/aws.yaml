# An example in US dollars, near the on-demand list for us-east-1. Prices change: put in those of your own contract.
# cpu and memory are estimates of what a node leaves to tasks. `stowage join` measures them on real nodes.
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: aws}
spec:
  billing: {increment: 1s, minimum: 60s}
  storagePricePerGiBMonth: 0.023
  # Behind a NAT gateway, add its fee as ingressPricePerGiB.
  transfer: {interRegionPricePerGiB: 0.02, egressPricePerGiB: 0.09}
  instanceTypes:
    - {name: m5.large, cpu: 1.7, memory: 6Gi, pricePerHour: 0.096}
    - {name: m5.2xlarge, cpu: 7.5, memory: 28Gi, pricePerHour: 0.384}
    - {name: m5.8xlarge, cpu: 31, memory: 118Gi, pricePerHour: 1.536}
    - {name: g4dn.xlarge, cpu: 3.5, memory: 13Gi, extendedResources: {nvidia.com/gpu: 1}, pricePerHour: 0.526}
