{{- if .Values.agent.enabled }}
{{- $agent := list $ "agent" }}
apiVersion: apps/v1
kind: Deployment
{{ include "stowage.metadata" $agent }}
spec:
  # Two agents would both start pods for the same tasks.
  replicas: 1
  strategy: {type: Recreate}
  revisionHistoryLimit: 2
  {{- include "stowage.pod" $agent | nindent 2 }}
---
apiVersion: v1
kind: Service
{{ include "stowage.metadata" $agent }}
spec:
  selector: {{- include "stowage.selector" $agent | nindent 4 }}
  ports: [{name: stream, port: 7443, targetPort: stream}]
  # Stagers reconnect to a restarted agent without waiting for its next probe.
  publishNotReadyAddresses: true
---
{{ include "stowage.serviceAccount" $agent }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "stowage.clusterMetadata" $agent }}
rules:
  - apiGroups: [stowage.dev]
    resources: [taskbindings, datasetreplicas]
    verbs: [get, list, watch, patch]
  - apiGroups: [stowage.dev]
    resources: [taskbindings/status, datasetreplicas/status]
    verbs: [get, patch]
  - apiGroups: [stowage.dev]
    resources: [tasklogs, storequeries]
    verbs: [list, watch, delete]
  - apiGroups: [stowage.dev]
    resources: [tasklogs/status, storequeries/status]
    verbs: [patch]
  # admission.yaml confines the writes to tenants' namespaces.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
{{ include "stowage.binding" (list $ "agent" "ClusterRole" (list "agent")) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "stowage.metadata" $agent }}
rules:
  # The stores' credentials, and the key of the stagers' stream.
  - apiGroups: [""]
    resources: [secrets]
    {{- with .Values.agent.storageSecrets }}
    resourceNames: {{ append . "stowage-agent-stream" | toJson }}
    {{- end }}
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [stowage-agent]
    verbs: [get]
---
{{ include "stowage.binding" (list $ "agent" "Role" (list "agent")) }}
{{- end }}
