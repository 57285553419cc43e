# Submits workflow.yaml every Monday. The Workflow is named after the Job, so a repeated Job makes no second run.
apiVersion: batch/v1
kind: CronJob
metadata: {name: weekly-errors}
spec:
  schedule: 0 3 * * 1
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: weekly-errors
          restartPolicy: Never
          containers:
            - name: submit
              image: localhost/stowage:0.1.0 # The image that you installed the chart with.
              args: [submit, --filename=/manifests/workflow.yaml, --name=$(JOB), --parameter=run=$(JOB)]
              env:
                - name: JOB
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
              volumeMounts: [{name: manifests, mountPath: /manifests}]
          volumes: [{name: manifests, configMap: {name: weekly-errors}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: weekly-errors}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: weekly-errors}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stowage-tenant}
subjects: [{kind: ServiceAccount, name: weekly-errors}]
