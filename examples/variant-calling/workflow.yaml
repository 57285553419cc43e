# Calls variants in the lambda phage genome, from reads that lie in three DataCenters. `make demo` runs it.
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: variant-calling}
spec:
  goal: {minimize: Cost, deadline: 10m, budget: 0.10}
  datasets:
    - name: genome
      size: 48Ki
      source: {dataCenter: us-east, path: lambda/genome.fa}
    - name: reads-east
      size: 800Ki
      source: {dataCenter: us-east, path: lambda/reads/}
    - name: reads-west
      size: 800Ki
      source: {dataCenter: us-west, path: lambda/reads/}
      pinned: true # these reads never leave us-west, though their alignments may
    - name: reads-eu
      size: 800Ki
      source: {dataCenter: eu-central, path: lambda/reads/}
      residency: {matchLabels: {jurisdiction: eu}} # their alignments inherit this
    - {name: index, size: 140Ki}
    - {name: east.bam, size: 850Ki}
    - {name: west.bam, size: 850Ki}
    - {name: eu.bam, size: 850Ki}
    - name: variants
      size: 24Ki
      residency: {} # unlike the reads, the calls may leave the EU
      destination: {dataCenter: us-east, path: lambda/variants.vcf}
  tasks:
    - name: index
      image: localhost/bio:1
      runtime: 1s
      inputs: [genome]
      outputs: [index]
      command:
        - sh
        - -ec
        - |
          mkdir /stowage/out/index
          cd /stowage/out/index
          cp /stowage/in/genome genome.fa
          bwa index genome.fa
          samtools faidx genome.fa
    - name: align-east
      image: localhost/bio:1
      runtime: 2s
      inputs: [index, reads-east]
      outputs: [east.bam]
      command: &align
        - sh
        - -ec
        - |
          bwa mem -R "@RG\\tID:$1\\tSM:$1" -o aligned.sam /stowage/in/index/genome.fa /stowage/in/reads-$1/*.fq.gz
          samtools sort -o /stowage/out/$1.bam aligned.sam
        - align
      args: [east]
    - name: align-west
      image: localhost/bio:1
      runtime: 2s
      inputs: [index, reads-west]
      outputs: [west.bam]
      command: *align
      args: [west]
    - name: align-eu
      image: localhost/bio:1
      runtime: 2s
      inputs: [index, reads-eu]
      outputs: [eu.bam]
      command: *align
      args: [eu]
    - name: call
      image: localhost/bio:1
      runtime: 3s
      inputs: [index, east.bam, west.bam, eu.bam]
      outputs: [variants]
      command:
        - sh
        - -ec
        - |
          bcftools mpileup -Ou -o pileup.bcf -f /stowage/in/index/genome.fa /stowage/in/*.bam
          bcftools call -mv --ploidy 1 -o /stowage/out/variants pileup.bcf
