{{- /* Roles for people. Nothing here binds them. */}}
{{- if .Values.hub.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-tenant
  labels: {{- include "stowage.labels" (list $ "roles") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: {{ .Values.roles.aggregate | quote }}
rules:
  - apiGroups: [stowage.dev]
    resources: [workflows]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [stowage.dev]
    resources: [workflowparts]
    verbs: [create]
  # How stowage ls and cp read and write this namespace's data.
  - apiGroups: [stowage.dev]
    resources: [dataqueries]
    verbs: [list, watch, create, patch, delete]
  # How the stowage command reads this namespace's logs, plans and costs. A Query changes nothing.
  - apiGroups: [stowage.dev]
    resources: [queries]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stowage-viewer
  labels: {{- include "stowage.labels" (list $ "roles") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: {{ .Values.roles.aggregate | quote }}
rules:
  - apiGroups: [stowage.dev]
    resources: [workflows]
    verbs: [get, list, watch]
  # How the stowage command reads this namespace's logs, plans and costs. A Query changes nothing.
  - apiGroups: [stowage.dev]
    resources: [queries]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stowage.clusterMetadata" (list $ "roles" "site-viewer") }}
rules:
  - apiGroups: [stowage.dev]
    resources: [cloudproviders, datacenters]
    verbs: [get, list, watch]
{{- end }}
