# The example of Liu et al., rebuilt to agree with every number in its text.
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: paper}
spec:
  transfer: {interRegionPricePerGiB: 0}
  instanceTypes: [{name: pe, cpu: 1, memory: 1Gi, pricePerHour: 0}]
---
apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata: {name: r1}
spec:
  provider: paper
  storage: {url: "s3://r1"}
  bandwidthMbps: 200
  pools: [{instanceType: pe, maxInstances: 1, speed: 1.5}]
---
apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata: {name: r2}
spec:
  provider: paper
  storage: {url: "s3://r2"}
  bandwidthMbps: 100
  pools: [{instanceType: pe, maxInstances: 1, speed: 1.2}]
---
# The paper estimates transfers at R1's own 200 Mbit/s. This site only gives R1 a link of that speed.
apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata: {name: store}
spec:
  provider: paper
  storage: {url: "s3://store"}
  bandwidthMbps: 200
---
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: critical-path}
spec:
  strategy: dcp
  goal: {minimize: Time}
  datasets: [{name: o0, size: 1G}, {name: o1, size: 1G}, {name: o2, size: 2G}, {name: o3, size: 500M}]
  tasks:
    - {name: T0, runtime: 150s, outputs: [o0]}
    - {name: T1, runtime: 300s, inputs: [o0], outputs: [o1]}
    - {name: T2, runtime: 600s, inputs: [o0], outputs: [o2]}
    - {name: T3, runtime: 300s, inputs: [o2], outputs: [o3]}
    - {name: T4, runtime: 75s, inputs: [o1, o3]}
