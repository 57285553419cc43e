# An example in US dollars, near the on-demand list for East US. Prices change: put in those of your own contract.
# cpu and memory are estimates of what a node leaves to tasks. `stowage join` measures them on real nodes.
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: azure}
spec:
  billing: {increment: 1m, minimum: 1m}
  storagePricePerGiBMonth: 0.0208
  # Between continents. Give nearer regions their lower price in a DataCenter's links.
  transfer: {interRegionPricePerGiB: 0.05, egressPricePerGiB: 0.0875}
  instanceTypes:
    - {name: Standard_D2s_v5, cpu: 1.5, memory: 5Gi, pricePerHour: 0.096}
    - {name: Standard_D8s_v5, cpu: 7.5, memory: 27Gi, pricePerHour: 0.384}
    - {name: Standard_D32s_v5, cpu: 31, memory: 115Gi, pricePerHour: 1.536}
    - {name: Standard_NC4as_T4_v3, cpu: 3.5, memory: 23Gi, extendedResources: {nvidia.com/gpu: 1}, pricePerHour: 0.526}
