# kubectl apply --kustomize examples/weekly
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cronjob.yaml]
configMapGenerator:
  - {name: weekly-errors, files: [workflow.yaml]}
