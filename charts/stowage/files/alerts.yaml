# A Prometheus rule file. The chart wraps it in a PrometheusRule, and tests/alerts tests it.
groups:
  - name: stowage
    rules:
      - alert: StowageStoppedAtBudget
        expr: max by (tenant, workflow) (stowage_workflow_status{reason=~"OverBudget|OverMonthlyBudget"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Workflow {{ $labels.tenant }}/{{ $labels.workflow }} is suspended at a budget. Its status says which.

      - alert: StowageBudgetAtRisk
        expr: >
          sum by (tenant, workflow) (stowage_workflow_forecast_cost)
            > sum by (tenant, workflow) (stowage_workflow_budget)
          and on (tenant, workflow) stowage_workflow_status{phase="Running"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Workflow {{ $labels.tenant }}/{{ $labels.workflow }} is forecast to cost more than its budget.

      - alert: StowageMonthlyBudgetNearlySpent
        expr: max by (tenant) (stowage_tenant_month_cost / (stowage_tenant_monthly_budget > 0)) > 0.9
        labels: {severity: warning}
        annotations:
          summary: Namespace {{ $labels.tenant }} has spent {{ $value | humanizePercentage }} of its monthly budget.

      - alert: StowageDeadlineAtRisk
        expr: >
          -min by (tenant, workflow) (stowage_workflow_deadline_slack_seconds) > 0
          and on (tenant, workflow) stowage_workflow_status{phase!~"Succeeded|Failed|Cancelled"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Workflow {{ $labels.tenant }}/{{ $labels.workflow }} is forecast to end {{ $value | humanizeDuration }} late.

      # Short tasks can start and end between two scrapes, so their count is watched too.
      - alert: StowageRunStalled
        expr: >
          max by (tenant, workflow) (stowage_workflow_status{phase=~"Pending|Planning|Running", reason!="Queued"})
          unless on (tenant, workflow) stowage_workflow_tasks{state="running"} > 0
          unless on (tenant, workflow) stowage_workflow_running_copies > 0
          unless on (tenant, workflow) changes(stowage_workflow_tasks{state="succeeded"}[10m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Workflow {{ $labels.tenant }}/{{ $labels.workflow }} runs and copies nothing. Its status says what it waits for.

      - alert: StowageDataCenterDown
        expr: max by (datacenter) (stowage_datacenter_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: DataCenter {{ $labels.datacenter }} is not ready. Its Ready condition says why.

      - alert: StowageHubDown
        expr: absent(stowage_hub_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Stowage hub leads, or none is scraped. Without a hub, no budget is enforced.
