global:
  scrape_interval: 5s
  evaluation_interval: 5s
scrape_configs:
  - job_name: stowage
    kubernetes_sd_configs:
      - {role: pod, namespaces: {names: [stowage]}}
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: instance}
