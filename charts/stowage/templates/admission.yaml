{{- /* RBAC cannot grant rights in "every tenant's namespace", so the roles are cluster-wide and these narrow them. */}}
{{- if .Values.agent.enabled }}
{{- $account := printf "system:serviceaccount:%s:stowage-" .Release.Namespace }}
{{- $ours := printf "request.userInfo.username in ['%[1]shub', '%[1]sagent', '%[1]smember']" $account }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "stowage.clusterMetadata" (list $ "member" "tenant-namespaces") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}
  matchConditions:
    - {name: stowage-accounts, expression: {{ quote $ours }}}
  variables:
    - {name: labels, expression: "object.metadata.?labels.orValue({})"}
  validations:
    - expression: object.metadata.name.startsWith('stowage-') && 'stowage.dev/tenant' in variables.labels
      message: Stowage may create only stowage-* namespaces with the label stowage.dev/tenant
      reason: Forbidden
    - expression: variables.labels[?'pod-security.kubernetes.io/enforce'].orValue('') in ['baseline', 'restricted']
      message: a tenant's namespace must enforce the baseline or restricted Pod Security level
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "stowage.clusterMetadata" (list $ "member" "tenant-objects") }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [pods, pods/resize, secrets, configmaps]
  matchConditions:
    - {name: stowage-accounts, expression: {{ quote $ours }}}
  variables:
    - name: inTenantNamespace
      expression: >-
        request.namespace.startsWith('stowage-') &&
        has(namespaceObject.metadata.labels) && 'stowage.dev/tenant' in namespaceObject.metadata.labels
    - name: ownState
      expression: >-
        request.namespace == '{{ .Release.Namespace }}' && (
          request.userInfo.username == '{{ $account }}hub' && request.resource.resource == 'configmaps' ||
          request.userInfo.username == '{{ $account }}agent' && request.resource.resource == 'secrets')
  validations:
    - expression: variables.inTenantNamespace || variables.ownState
      message: Stowage may write only in stowage-* namespaces with the label stowage.dev/tenant
      reason: Forbidden
    # Kubernetes would fill such a Secret with the token of whichever account it names.
    - expression: >-
        request.resource.resource != 'secrets' || request.operation == 'DELETE' ||
        dyn(object).type != 'kubernetes.io/service-account-token'
      message: Stowage may not make service account tokens
      reason: Forbidden
{{- range list "tenant-namespaces" "tenant-objects" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "stowage.clusterMetadata" (list $ "member" .) }}
spec: {policyName: stowage-{{ . }}, validationActions: [Deny]}
{{- end }}
{{- end }}
