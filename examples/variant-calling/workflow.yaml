# Calls variants in the lambda phage genome, from samples that lie in three DataCenters. `make demo` runs it with
# `stowage submit -f workflow.yaml --sheet sample=samples.csv`.
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: variant-calling}
spec:
  goal: {minimize: Cost, deadline: 10m, budget: 0.25}
  cacheFor: 1d # a later run repeats only what has changed
  lists:
    sample:
      sheet: |
        id,site,jurisdiction
        s01,us-east,us
        s02,us-west,us
        s03,eu-central,eu
    region: {values: [1-16000, 16001-32000, 32001-48502]}
  defaults: {image: "localhost/bio:1"}
  datasets:
    - {name: genome, source: {dataCenter: us-east, path: lambda/genome.fa}}
    - name: "{{sample}}.fq.gz"
      source: {dataCenter: "{{sample.site}}", path: "lambda/reads/{{sample}}.fq.gz"}
      residency: {matchLabels: {jurisdiction: "{{sample.jurisdiction}}"}} # the alignments inherit this
    - {name: "{{sample.site}}.{{region}}.bcf", residency: {}} # unlike the reads, the calls may leave
    - {name: variants, destination: {dataCenter: us-east, path: lambda/variants.vcf, overwrite: true}}
  tasks:
    - name: index
      inputs: [genome]
      outputs: [index]
      script: |
        mkdir /stowage/out/index && cd /stowage/out/index
        cp /stowage/in/genome genome.fa
        bwa index genome.fa && samtools faidx genome.fa
    - name: align
      forEach: [sample]
      inputs: [index, "{{sample}}.fq.gz"]
      outputs: ["{{sample}}.bam", "{{sample}}.bam.bai"]
      script: |
        bwa mem -p -R "@RG\\tID:$sample\\tSM:$sample" -o aligned.sam /stowage/in/index/genome.fa /stowage/in/*.fq.gz
        samtools sort --write-index -o "/stowage/out/$sample.bam##idx##/stowage/out/$sample.bam.bai" aligned.sam
    - name: call # one region, in all samples of one site together
      forEach: [sample.site, region]
      inputs: [index, "{{sample}}.bam", "{{sample}}.bam.bai"]
      outputs: ["{{sample.site}}.{{region}}.bcf"]
      script: |
        genome=/stowage/in/index/genome.fa
        bcftools mpileup -Ou -o pileup.bcf -f $genome -r "$(cut -f1 $genome.fai):$region" /stowage/in/*.bam
        bcftools call -mv --ploidy 1 -Ob -o "/stowage/out/$sample_site.$region.bcf" pileup.bcf
    - name: merge
      forEach: [region]
      inputs: ["{{sample.site}}.{{region}}.bcf"]
      outputs: ["{{region}}.bcf"]
      script: bcftools merge --no-index -Ob -o "/stowage/out/$region.bcf" /stowage/in/*
    - name: concat
      inputs: ["{{region}}.bcf"]
      outputs: [variants]
      script: bcftools concat -o /stowage/out/variants /stowage/in/*
