# Nine genomes in three DataCenters, for planning only: `stowage report -f examples/sites examples/cohort.yaml`.
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: cohort}
spec:
  goal: {deadline: 3h, budget: 6}
  datasets:
    - {name: genome, size: 3Gi, source: {dataCenter: us-east}}
    - {name: reads-1, size: 34Gi, source: {dataCenter: us-east}}
    - {name: reads-2, size: 28Gi, source: {dataCenter: us-east}}
    - {name: reads-3, size: 31Gi, source: {dataCenter: us-east}}
    - {name: reads-4, size: 38Gi, source: {dataCenter: us-west}}
    - {name: reads-5, size: 26Gi, source: {dataCenter: us-west}}
    - {name: reads-6, size: 30Gi, source: {dataCenter: us-west}}
    - {name: reads-7, size: 29Gi, source: {dataCenter: eu-central}}
    - {name: reads-8, size: 36Gi, source: {dataCenter: eu-central}}
    - {name: reads-9, size: 32Gi, source: {dataCenter: eu-central}}
    - {name: bam-1, size: 27Gi}
    - {name: bam-2, size: 22Gi}
    - {name: bam-3, size: 24Gi}
    - {name: bam-4, size: 30Gi}
    - {name: bam-5, size: 20Gi}
    - {name: bam-6, size: 24Gi}
    - {name: bam-7, size: 23Gi}
    - {name: bam-8, size: 28Gi}
    - {name: bam-9, size: 25Gi}
    - {name: calls-1, size: 400Mi}
    - {name: calls-2, size: 400Mi}
    - {name: calls-3, size: 400Mi}
    - {name: calls-4, size: 400Mi}
    - {name: calls-5, size: 400Mi}
    - {name: calls-6, size: 400Mi}
    - {name: calls-7, size: 400Mi}
    - {name: calls-8, size: 400Mi}
    - {name: calls-9, size: 400Mi}
    - {name: variants, size: 1Gi, destination: {dataCenter: us-east}}
  tasks:
    - {name: align-1, runtime: 40m, inputs: [genome, reads-1], outputs: [bam-1], resources: &four {requests: {cpu: 4}}}
    - {name: align-2, runtime: 33m, inputs: [genome, reads-2], outputs: [bam-2], resources: *four}
    - {name: align-3, runtime: 37m, inputs: [genome, reads-3], outputs: [bam-3], resources: *four}
    - {name: align-4, runtime: 45m, inputs: [genome, reads-4], outputs: [bam-4], resources: *four}
    - {name: align-5, runtime: 31m, inputs: [genome, reads-5], outputs: [bam-5], resources: *four}
    - {name: align-6, runtime: 36m, inputs: [genome, reads-6], outputs: [bam-6], resources: *four}
    - {name: align-7, runtime: 34m, inputs: [genome, reads-7], outputs: [bam-7], resources: *four}
    - {name: align-8, runtime: 43m, inputs: [genome, reads-8], outputs: [bam-8], resources: *four}
    - {name: align-9, runtime: 38m, inputs: [genome, reads-9], outputs: [bam-9], resources: *four}
    - {name: call-1, runtime: 27m, inputs: [genome, bam-1], outputs: [calls-1], resources: &two {requests: {cpu: 2}}}
    - {name: call-2, runtime: 22m, inputs: [genome, bam-2], outputs: [calls-2], resources: *two}
    - {name: call-3, runtime: 24m, inputs: [genome, bam-3], outputs: [calls-3], resources: *two}
    - {name: call-4, runtime: 30m, inputs: [genome, bam-4], outputs: [calls-4], resources: *two}
    - {name: call-5, runtime: 20m, inputs: [genome, bam-5], outputs: [calls-5], resources: *two}
    - {name: call-6, runtime: 24m, inputs: [genome, bam-6], outputs: [calls-6], resources: *two}
    - {name: call-7, runtime: 23m, inputs: [genome, bam-7], outputs: [calls-7], resources: *two}
    - {name: call-8, runtime: 28m, inputs: [genome, bam-8], outputs: [calls-8], resources: *two}
    - {name: call-9, runtime: 25m, inputs: [genome, bam-9], outputs: [calls-9], resources: *two}
    - name: genotype
      runtime: 25m
      inputs: [genome, calls-1, calls-2, calls-3, calls-4, calls-5, calls-6, calls-7, calls-8, calls-9]
      outputs: [variants]
      resources: *four
