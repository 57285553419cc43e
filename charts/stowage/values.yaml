# docs/install.md describes each value.
image:
  repository: localhost/stowage
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

logLevel: info

crds:
  install: true

roles:
  aggregate: false

monitoring:
  dashboards:
    enabled: true
    labels: {grafana_dashboard: "1"}
    currencyUnit: currencyUSD
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  alerts:
    enabled: false
    labels: {}

hub:
  enabled: true
  replicas: 1
  imageTag: ""
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  serviceAccountAnnotations: {}
  podAnnotations:
    prometheus.io/scrape: "true"
    prometheus.io/port: "8080"
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  env: []
  volumes: []
  volumeMounts: []

agent:
  enabled: true
  storageSecrets: []
  imageTag: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  env: []
  volumes: []
  volumeMounts: []
