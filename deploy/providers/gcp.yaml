# An example in US dollars, near the on-demand list for us-central1. Prices change: put in those of your own contract.
# cpu and memory are estimates of what a node leaves to tasks. `stowage join` measures them on real nodes.
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: gcp}
spec:
  billing: {increment: 1s, minimum: 60s}
  storagePricePerGiBMonth: 0.02
  # Between continents. Give nearer regions their lower price in a DataCenter's links.
  transfer: {interRegionPricePerGiB: 0.08, egressPricePerGiB: 0.12}
  instanceTypes:
    - {name: n2-standard-2, cpu: 1.5, memory: 5Gi, pricePerHour: 0.097}
    - {name: n2-standard-8, cpu: 7.5, memory: 27Gi, pricePerHour: 0.388}
    - {name: n2-standard-32, cpu: 31, memory: 115Gi, pricePerHour: 1.554}
    - {name: g2-standard-4, cpu: 3.5, memory: 12Gi, extendedResources: {nvidia.com/gpu: 1}, pricePerHour: 0.707}
