apiVersion: v1
kind: Namespace
metadata:
  name: stowage
  labels: {pod-security.kubernetes.io/enforce: restricted}
