image:
  # The image of the hub, the agent, and Stowage's containers in task pods.
  repository: localhost/stowage
  # If empty, the chart's version.
  tag: ""
  # For all of Stowage's own containers.
  pullPolicy: IfNotPresent
  # For the hub and the agent, as `[{name: NAME}]`. Task pods use only their task's `imagePullSecrets`.
  pullSecrets: []

# A `RUST_LOG` filter. Logs are JSON.
logLevel: info

crds:
  # Set it to false if you apply `crds/` yourself, or in a second release in one cluster.
  install: true

roles:
  # Adds the tenant's rights to Kubernetes' `edit` and `admin`, and the viewer's to `view`.
  aggregate: false

monitoring:
  dashboards:
    # Three ConfigMaps for Grafana's sidecar: Cost, Workflow and DataCenters.
    enabled: true
    # A namespace that the sidecar watches, which by default is only Grafana's. If empty, the chart's.
    namespace: ""
    # What the sidecar selects.
    labels: {grafana_dashboard: "1"}
    # A Grafana unit, such as `currencyEUR`.
    currencyUnit: currencyUSD
  serviceMonitor:
    # For the Prometheus Operator.
    enabled: false
    # What your Prometheus selects, such as `release: kube-prometheus-stack`.
    labels: {}
    # The time between scrapes.
    interval: 30s
  alerts:
    # A PrometheusRule for budgets, deadlines, stalled runs, DataCenters and the hub.
    enabled: false
    # What your Prometheus selects.
    labels: {}

hub:
  # Only one cluster has the hub.
  enabled: true
  # One leads, and the others stand by.
  replicas: 1
  # The only namespaces, besides its own, whose Secrets and ConfigMaps the hub may get for tasks. They must exist. Empty means all.
  secretNamespaces: []
  # In place of `image.tag`, to upgrade the hub and the agent one after the other.
  imageTag: ""
  resources:
    # As in a container. `limits` may be set beside it.
    requests: {cpu: 100m, memory: 128Mi}
  # Added to the service account.
  serviceAccountAnnotations: {}
  # For a Prometheus that finds pods by their annotations.
  podAnnotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
  # Added to the pod.
  podLabels: {}
  # As in a pod.
  nodeSelector: {}
  # As in a pod.
  tolerations: []
  # As in a pod.
  affinity: {}
  # As in a pod.
  priorityClassName: ""
  # Added to the container. `stowage hub --help` lists the variables.
  env: []
  # Added to the pod.
  volumes: []
  # Added to the container.
  volumeMounts: []

agent:
  # A cluster has at most one agent.
  enabled: true
  # The only Secrets that the agent may read, or if empty all of its namespace. Set it where the hub shares that.
  storageSecrets: []
  # In place of `image.tag`, to upgrade the hub and the agent one after the other.
  imageTag: ""
  resources:
    # As in a container. `limits` may be set beside it.
    requests: {cpu: 100m, memory: 256Mi}
  # As your cloud's workload identity requires.
  serviceAccountAnnotations: {}
  # Added to the pod.
  podAnnotations: {}
  # As your cloud's workload identity requires.
  podLabels: {}
  # As in a pod.
  nodeSelector: {}
  # As in a pod.
  tolerations: []
  # As in a pod.
  affinity: {}
  # As in a pod.
  priorityClassName: ""
  # Added to the container. `stowage agent --help` lists the variables.
  env: []
  # Added to the pod.
  volumes: []
  # Added to the container.
  volumeMounts: []
