{{- /* What a hub may do in this cluster. `stowage join` hands it this account's token. */}}
{{- if .Values.agent.enabled }}
{{- $member := list $ "member" }}
apiVersion: v1
kind: ServiceAccount
{{ include "stowage.metadata" $member }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
{{ include "stowage.metadata" $member }}
  annotations: {kubernetes.io/service-account.name: stowage-member}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stowage.clusterMetadata" $member }}
rules:
  - apiGroups: [stowage.dev]
    resources: [taskbindings, datasetreplicas]
    verbs: [get, list, watch, create, patch, delete, deletecollection]
  - apiGroups: [stowage.dev]
    resources: [tasklogs, storequeries]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list]
  # admission.yaml confines these writes to tenants' namespaces.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, patch, delete, deletecollection]
---
{{ include "stowage.binding" (list $ "member" "ClusterRole" (.Values.hub.enabled | ternary (list "member" "hub") (list "member"))) }}
{{- end }}
