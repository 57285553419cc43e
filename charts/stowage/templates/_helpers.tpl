{{/* Objects have fixed names: a cluster has at most one hub and one agent. Each helper takes (list $ COMPONENT ...). */}}

{{- define "stowage.selector" -}}
app.kubernetes.io/name: stowage
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "stowage.labels" -}}
{{- $root := first . -}}
{{ include "stowage.selector" . }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* The metadata of a cluster-scoped object: (list $ COMPONENT [NAME]). */}}
{{- define "stowage.clusterMetadata" -}}
metadata:
  name: stowage-{{ last . }}
  labels: {{- include "stowage.labels" . | nindent 4 }}
{{- end }}

{{- define "stowage.metadata" -}}
{{ include "stowage.clusterMetadata" . }}
  namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{- define "stowage.image" -}}
{{- $root := first . -}}
{{- $tag := (get $root.Values (last .)).imageTag | default $root.Values.image.tag | default $root.Chart.AppVersion -}}
{{ printf "%s:%s" $root.Values.image.repository $tag | quote }}
{{- end }}

{{/* Binds the role named for the component: (list $ COMPONENT KIND ACCOUNTS). */}}
{{- define "stowage.binding" -}}
{{- $root := first . -}}
{{- $kind := index . 2 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include (eq $kind "Role" | ternary "stowage.metadata" "stowage.clusterMetadata") (slice . 0 2) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: stowage-{{ index . 1 }}}
subjects:
  {{- range last . }}
  - {kind: ServiceAccount, name: stowage-{{ . }}, namespace: {{ $root.Release.Namespace | quote }}}
  {{- end }}
{{- end }}

{{- define "stowage.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
{{ include "stowage.metadata" . }}
  {{- with (get (first .).Values (last .)).serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
