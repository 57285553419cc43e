# Two fan-outs whose width is not written down: one over the files of a source, and one over those that a task writes.
#   stowage cp ./logs us-east:logs/ && stowage submit -f shards.yaml --watch
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: shards}
spec:
  lists:
    log: {files: "logs/*.log"}
    shard: {files: "by-status/*.txt"}
  defaults: {image: "busybox:1.37"}
  datasets:
    - {name: logs, source: {dataCenter: us-east, path: logs/}}
    - name: top-{{shard}}
      destination: {dataCenter: us-east, path: "top/{{shard}}.txt", overwrite: true}
  tasks:
    - name: parse
      forEach: [log]
      inputs: ["logs/{{log}}.log"]
      outputs: ["{{log}}.hits"]
      script: awk '{ print $9, $7 }' "/stowage/in/logs/$log.log" >"/stowage/out/$log.hits"
    - name: group
      inputs: ["{{log}}.hits"]
      outputs: [by-status]
      script: |
        mkdir /stowage/out/by-status
        awk '{ print $2 >("/stowage/out/by-status/" int($1) ".txt") }' /stowage/in/*
    - name: rank
      forEach: [shard]
      inputs: ["by-status/{{shard}}.txt"]
      outputs: ["top-{{shard}}"]
      script: sort "/stowage/in/by-status/$shard.txt" | uniq -c | sort -rn | head >"/stowage/out/top-$shard"
