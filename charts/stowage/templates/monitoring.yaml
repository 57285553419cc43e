{{- /* The labels of each object are how Grafana's sidecar or the Prometheus Operator selects it. */}}
{{- define "stowage.monitoringMetadata" -}}
metadata:
  name: stowage-{{ index . 1 }}
  namespace: {{ (last .).namespace | default (first .).Release.Namespace | quote }}
  labels: {{- merge (dict) (last .).labels (include "stowage.labels" (list (first .) "monitoring") | fromYaml) | toYaml | nindent 4 }}
{{- end }}

{{- if .Values.hub.enabled }}
{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.dashboards.enabled }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
---
apiVersion: v1
kind: ConfigMap
{{ include "stowage.monitoringMetadata" (list $ (base $path | trimSuffix ".json" | printf "dashboard-%s") $monitoring.dashboards) }}
data:
  stowage-{{ base $path }}: |
    {{- $.Files.Get $path | replace (quote "currencyUSD") (toJson $monitoring.dashboards.currencyUnit) | nindent 4 }}
{{- end }}
{{- end }}

{{- if $monitoring.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "stowage.monitoringMetadata" (list $ "hub" $monitoring.serviceMonitor) }}
spec:
  selector:
    matchLabels: {{- include "stowage.selector" (list $ "hub") | nindent 6 }}
  endpoints: [{port: metrics, interval: {{ $monitoring.serviceMonitor.interval | quote }}}]
{{- end }}

{{- if $monitoring.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "stowage.monitoringMetadata" (list $ "alerts" $monitoring.alerts) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
