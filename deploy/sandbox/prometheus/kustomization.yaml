namespace: monitoring
resources: [server.yaml]
configMapGenerator:
  - {name: prometheus, files: [prometheus.yml]}
