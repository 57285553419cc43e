{{/* The selector and pod template of the hub's or the agent's Deployment: (list $ COMPONENT). */}}
{{- define "stowage.pod" -}}
{{- $root := first . -}}
{{- $component := last . -}}
{{- $values := get $root.Values $component -}}
selector:
  matchLabels: {{- include "stowage.selector" . | nindent 4 }}
template:
  metadata:
    labels: {{- merge (include "stowage.labels" . | fromYaml) $values.podLabels | toYaml | nindent 6 }}
    {{- with $values.podAnnotations }}
    annotations: {{- toYaml . | nindent 6 }}
    {{- end }}
  spec:
    serviceAccountName: stowage-{{ $component }}
    enableServiceLinks: false
    securityContext:
      runAsNonRoot: true
      seccompProfile: {type: RuntimeDefault}
    {{- with $root.Values.image.pullSecrets }}
    imagePullSecrets: {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
    {{- with get $values $key }}
    {{ $key }}: {{- toYaml . | nindent 6 }}
    {{- end }}
    {{- end }}
    volumes:
      - {name: tmp, emptyDir: {}}
      {{- range $values.volumes }}
      - {{ toJson . }}
      {{- end }}
    containers:
      - name: {{ $component }}
        image: {{ include "stowage.image" . }}
        imagePullPolicy: {{ $root.Values.image.pullPolicy }}
        args: [{{ $component }}]
        env:
          - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          - {name: RUST_LOG, value: {{ $root.Values.logLevel | quote }}}
          {{- if eq $component "agent" }}
          - {name: STOWAGE_IMAGE, value: {{ include "stowage.image" . }}}
          - {name: STOWAGE_IMAGE_PULL_POLICY, value: {{ $root.Values.image.pullPolicy }}}
          - {name: STOWAGE_SERVICE, value: stowage-agent}
          {{- end }}
          {{- range $values.env }}
          - {{ toJson . }}
          {{- end }}
        ports:
          {{- if eq $component "agent" }}
          - {name: health, containerPort: 8080}
          - {name: stream, containerPort: 7443}
          {{- else }}
          - {name: metrics, containerPort: 8080}
          {{- end }}
        startupProbe:
          httpGet: {path: /healthz, port: 8080}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 120
        readinessProbe:
          httpGet: {path: /readyz, port: 8080}
          periodSeconds: 3
          timeoutSeconds: 5
        livenessProbe:
          httpGet: {path: /healthz, port: 8080}
          timeoutSeconds: 5
          failureThreshold: 6
        resources: {{- toYaml $values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
          {{- range $values.volumeMounts }}
          - {{ toJson . }}
          {{- end }}
{{- end }}
