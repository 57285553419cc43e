# Machines that you own. The prices are made up: state what an hour of use adds, such as power, or what you charge
# internally. At 0, the planner fills these machines before it pays for any other.
# For `stowage join` to find the nodes: kubectl label node NAME node.kubernetes.io/instance-type=server
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: on-premises}
spec:
  storagePricePerGiBMonth: 0.005
  # A link with no price is never used, so a free one says 0.
  transfer: {interRegionPricePerGiB: 0, egressPricePerGiB: 0}
  instanceTypes:
    - {name: server, cpu: 62, memory: 240Gi, disk: 1500Gi, pricePerHour: 0.15}
    - {name: gpu-server, cpu: 30, memory: 240Gi, disk: 1500Gi, extendedResources: {nvidia.com/gpu: 4}, pricePerHour: 0.5}
