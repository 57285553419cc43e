{{- if .Values.hub.enabled }}
{{- $hub := list $ "hub" }}
apiVersion: apps/v1
kind: Deployment
{{ include "stowage.metadata" $hub }}
spec:
  replicas: {{ .Values.hub.replicas }}
  revisionHistoryLimit: 2
  {{- include "stowage.pod" $hub | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "stowage.metadata" $hub }}
spec:
  selector: {{- include "stowage.selector" $hub | nindent 4 }}
  ports: [{name: metrics, port: 8080, targetPort: metrics}]
---
{{ include "stowage.serviceAccount" $hub }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stowage.clusterMetadata" $hub }}
rules:
  - apiGroups: [stowage.dev]
    resources: [cloudproviders, datacenters, workflows]
    verbs: [get, list, watch, patch]
  # For ttlAfterFinished.
  - apiGroups: [stowage.dev]
    resources: [workflows]
    verbs: [delete]
  - apiGroups: [stowage.dev]
    resources: [cloudproviders/status, datacenters/status, workflows/status]
    verbs: [get, patch]
  - apiGroups: [stowage.dev]
    resources: [workflowparts]
    verbs: [get]
  - apiGroups: [stowage.dev]
    resources: [queries, dataqueries]
    verbs: [list, watch, delete]
  - apiGroups: [stowage.dev]
    resources: [queries/status, dataqueries/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # For their monthly budgets.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
---
{{ include "stowage.binding" (list $ "hub" "ClusterRole" (list "hub")) }}
---
# To copy those that tasks name.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stowage.clusterMetadata" (list $ "hub" "task-secrets") }}
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
{{- range .Values.hub.secretNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
{{ include "stowage.clusterMetadata" (list $ "hub" "task-secrets") }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stowage-task-secrets}
subjects: [{kind: ServiceAccount, name: stowage-hub, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "stowage.metadata" $hub }}
rules:
  # The members' kubeconfigs.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # Run records.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
{{ include "stowage.binding" (list $ "hub" "Role" (list "hub")) }}
{{- end }}
