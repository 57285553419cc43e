# The example of Shang and Liu. The prices, capacities and pins are the paper's. The graph, sizes and
# runtimes are rebuilt: they are one of many sets that agree with all that its text says.
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: paper}
spec:
  storagePricePerGiBMonth: 146 # 0.20 an hour
  transfer: {interRegionPricePerGiB: 0.25} # 0.15 out and 0.10 in
  instanceTypes: [{name: free, cpu: 1, memory: 1Gi, pricePerHour: 0}]
---
apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata: {name: dc1}
spec:
  provider: paper
  storage: {url: "s3://dc1", capacity: 200Gi}
  pools: [{instanceType: free, maxInstances: 10}]
---
apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata: {name: dc2}
spec:
  provider: paper
  storage: {url: "s3://dc2", capacity: 200Gi}
  pools: [{instanceType: free, maxInstances: 10}]
---
apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata: {name: dc3}
spec:
  provider: paper
  storage: {url: "s3://dc3", capacity: 200Gi}
  pools: [{instanceType: free, maxInstances: 10}]
---
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: data-layout}
spec:
  strategy: two-stage
  datasets:
    - {name: d1, size: 10Gi, source: {dataCenter: dc1}, pinned: true}
    - {name: d2, size: 8Gi}
    - {name: d3, size: 5Gi}
    - {name: d4, size: 6Gi}
    - {name: d5, size: 7Gi}
    - {name: d6, size: 10Gi, source: {dataCenter: dc2}, pinned: true}
    - {name: d7, size: 9Gi}
    - {name: d8, size: 14Gi}
    - {name: d9, size: 10Gi, source: {dataCenter: dc3}, pinned: true}
    - {name: d10, size: 12Gi}
    - {name: d11, size: 5Gi}
    - {name: d12, size: 15Gi}
    - {name: d13, size: 18Gi}
    - {name: d14, size: 6Gi}
    - {name: d15, size: 10Gi}
    - {name: d16, size: 10Gi}
    - {name: d17, size: 12Gi}
    - {name: d18, size: 10Gi}
    - {name: d19, size: 11Gi}
    - {name: d20, size: 8Gi}
    - {name: d21, size: 12Gi}
    - {name: d22, size: 9Gi}
    - {name: d23, size: 16Gi}
    - {name: d24, size: 12Gi}
    - {name: d25, size: 5Gi}
  tasks:
    - {name: t1, runtime: 1h, inputs: [d1, d2, d3], outputs: [d16]}
    - {name: t2, runtime: 1h, inputs: [d3, d4, d16], outputs: [d17]}
    - {name: t3, runtime: 1h30m, inputs: [d4, d5, d7, d16], outputs: [d18]}
    - {name: t4, runtime: 1h, inputs: [d6, d8, d10, d11, d12, d17], outputs: [d19]}
    - {name: t5, runtime: 1h, inputs: [d2, d17], outputs: [d20]}
    - {name: t6, runtime: 1h, inputs: [d9, d12, d17], outputs: [d21]}
    - {name: t7, runtime: 1h, inputs: [d5, d11, d12, d18], outputs: [d22]}
    - {name: t8, runtime: 1h, inputs: [d7, d8, d10, d13, d18, d21], outputs: [d23]}
    - {name: t9, runtime: 1h, inputs: [d13, d15, d22, d23], outputs: [d24]}
    - {name: t10, runtime: 1h, inputs: [d14, d15, d19, d20, d24], outputs: [d25]}
