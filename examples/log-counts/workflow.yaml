# Counts the requests for each page, in web server logs that lie in three regions.
# The logs never move: only each region's counts do.
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: log-counts}
spec:
  parameters: {status: "200"}
  lists:
    region: {values: [us-east, us-west, eu-central]}
  defaults: {image: "busybox:1.37", retries: 2}
  datasets:
    - name: logs-{{region}}
      source: {dataCenter: "{{region}}", path: logs/}
      pinned: true
    - name: pages
      destination: {dataCenter: us-east, path: "pages-{{status}}.txt", overwrite: true}
  tasks:
    - name: count
      forEach: [region]
      inputs: ["logs-{{region}}"]
      outputs: ["counts-{{region}}"]
      script: |
        awk '$9 == ENVIRON["status"] { n[$7]++ } END { for (page in n) print n[page], page }' \
          "/stowage/in/logs-$region"/* >"/stowage/out/counts-$region"
    - name: sum
      inputs: ["counts-{{region}}"]
      outputs: [pages]
      script: |
        awk '{ n[$2] += $1 } END { for (page in n) print n[page], page }' /stowage/in/* >sums
        sort -k1,1nr -k2 sums >/stowage/out/pages
