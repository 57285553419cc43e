# For `promtool test rules`. Each case also has series that must not raise its alert.
rule_files: [../../charts/stowage/files/alerts.yaml]
tests:
  - name: a run at either budget alerts, and one that its user suspended does not
    interval: 1m
    input_series:
      - {series: 'stowage_workflow_status{tenant="t", workflow="own", phase="Suspended", reason="OverBudget"}', values: 1x10}
      - {series: 'stowage_workflow_status{tenant="t", workflow="month", phase="Suspended", reason="OverMonthlyBudget"}', values: 1x10}
      - {series: 'stowage_workflow_status{tenant="t", workflow="user", phase="Suspended", reason="Suspended"}', values: 1x10}
    alert_rule_test:
      - {alertname: StowageStoppedAtBudget, eval_time: 4m}
      - alertname: StowageStoppedAtBudget
        eval_time: 5m
        exp_alerts:
          - exp_labels: {tenant: t, workflow: own, severity: warning}
            exp_annotations: {summary: Workflow t/own is suspended at a budget. Its status says which.}
          - exp_labels: {tenant: t, workflow: month, severity: warning}
            exp_annotations: {summary: Workflow t/month is suspended at a budget. Its status says which.}

  - name: the forecast of all kinds together is held against the budget
    interval: 1m
    input_series:
      - {series: 'stowage_workflow_status{tenant="t", workflow="w", phase="Running"}', values: 1x20}
      - {series: 'stowage_workflow_budget{tenant="t", workflow="w"}', values: 10x20}
      - {series: 'stowage_workflow_forecast_cost{tenant="t", workflow="w", kind="compute"}', values: 6x20}
      - {series: 'stowage_workflow_forecast_cost{tenant="t", workflow="w", kind="transfer"}', values: 4x9 5x10}
    alert_rule_test:
      - {alertname: StowageBudgetAtRisk, eval_time: 9m}
      - alertname: StowageBudgetAtRisk
        eval_time: 15m
        exp_alerts:
          - exp_labels: {tenant: t, workflow: w, severity: warning}
            exp_annotations: {summary: Workflow t/w is forecast to cost more than its budget.}

  - name: a monthly budget alerts above nine tenths, unless it is zero
    interval: 1m
    input_series:
      - {series: 'stowage_tenant_month_cost{tenant="t"}', values: 90 95}
      - {series: 'stowage_tenant_monthly_budget{tenant="t"}', values: 100 100}
      - {series: 'stowage_tenant_month_cost{tenant="frozen"}', values: 5 5}
      - {series: 'stowage_tenant_monthly_budget{tenant="frozen"}', values: 0 0}
    alert_rule_test:
      - {alertname: StowageMonthlyBudgetNearlySpent, eval_time: 0m}
      - alertname: StowageMonthlyBudgetNearlySpent
        eval_time: 1m
        exp_alerts:
          - exp_labels: {tenant: t, severity: warning}
            exp_annotations: {summary: Namespace t has spent 95% of its monthly budget.}

  - name: a late run alerts until it has ended
    interval: 1m
    input_series:
      - {series: 'stowage_workflow_status{tenant="t", workflow="late", phase="Running"}', values: 1x5}
      - {series: 'stowage_workflow_deadline_slack_seconds{tenant="t", workflow="late"}', values: -90x5}
      - {series: 'stowage_workflow_status{tenant="t", workflow="early", phase="Running"}', values: 1x5}
      - {series: 'stowage_workflow_deadline_slack_seconds{tenant="t", workflow="early"}', values: 90x5}
      - {series: 'stowage_workflow_status{tenant="t", workflow="ended", phase="Succeeded"}', values: 1x5}
      - {series: 'stowage_workflow_deadline_slack_seconds{tenant="t", workflow="ended"}', values: -90x5}
    alert_rule_test:
      - alertname: StowageDeadlineAtRisk
        eval_time: 5m
        exp_alerts:
          - exp_labels: {tenant: t, workflow: late, severity: warning}
            exp_annotations: {summary: Workflow t/late is forecast to end 1m 30s late.}

  - name: a run is stalled only if it neither computes, copies nor queues
    interval: 1m
    input_series:
      - {series: 'stowage_workflow_status{tenant="t", workflow="stuck", phase="Running", reason="Waiting"}', values: 1x30}
      - {series: 'stowage_workflow_tasks{tenant="t", workflow="stuck", state="running"}', values: 0x30}
      - {series: 'stowage_workflow_tasks{tenant="t", workflow="stuck", state="succeeded"}', values: 3x30}
      - {series: 'stowage_workflow_status{tenant="t", workflow="long", phase="Running", reason="Running"}', values: 1x30}
      - {series: 'stowage_workflow_tasks{tenant="t", workflow="long", state="running"}', values: 1x30}
      - {series: 'stowage_workflow_status{tenant="t", workflow="short", phase="Running", reason="Running"}', values: 1x30}
      - {series: 'stowage_workflow_tasks{tenant="t", workflow="short", state="succeeded"}', values: 0+1x30}
      - {series: 'stowage_workflow_status{tenant="t", workflow="copy", phase="Running", reason="Running"}', values: 1x30}
      - {series: 'stowage_workflow_running_copies{tenant="t", workflow="copy"}', values: 1x30}
      - {series: 'stowage_workflow_status{tenant="t", workflow="queued", phase="Pending", reason="Queued"}', values: 1x30}
    alert_rule_test:
      - {alertname: StowageRunStalled, eval_time: 19m}
      - alertname: StowageRunStalled
        eval_time: 25m
        exp_alerts:
          - exp_labels: {tenant: t, workflow: stuck, severity: warning}
            exp_annotations: {summary: Workflow t/stuck runs and copies nothing. Its status says what it waits for.}

  - name: an outage counts on across a change of leader, and no leader is an outage of its own
    interval: 1m
    input_series:
      - {series: 'stowage_datacenter_ready{datacenter="west", instance="old"}', values: 0 0 0 stale}
      - {series: 'stowage_datacenter_ready{datacenter="west", instance="new"}', values: _ _ _ 0 0 0}
      - {series: 'stowage_datacenter_ready{datacenter="east", instance="new"}', values: _ _ _ 1 1 1}
      - {series: 'stowage_hub_leader{instance="old"}', values: 1 1 1 stale}
      - {series: 'stowage_hub_leader{instance="new"}', values: _ _ _ 1x6 stale}
    alert_rule_test:
      - alertname: StowageDataCenterDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {datacenter: west, severity: critical}
            exp_annotations: {summary: DataCenter west is not ready. Its Ready condition says why.}
      - {alertname: StowageHubDown, eval_time: 9m}
      - alertname: StowageHubDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No Stowage hub leads, or none is scraped. Without a hub, no budget is enforced."}
