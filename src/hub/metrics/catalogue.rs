//! Every metric of the hub. `make reference` lists them in the manual.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

pub struct Definition {
    pub kind: Kind,
    pub name: &'static str,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

macro_rules! catalogue {
    ($($metric:ident: $kind:ident $name:literal [$($label:ident),*] $help:literal)*) => {
        /// Statements store counters under the names of these variants.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        pub enum Metric {
            $($metric),*
        }

        impl Metric {
            pub const ALL: &[Self] = &[$(Self::$metric),*];

            pub fn definition(self) -> Definition {
                match self {
                    $(Self::$metric => Definition {
                        kind: Kind::$kind,
                        name: concat!("stowage_", $name),
                        labels: &[$(stringify!($label)),*],
                        help: $help,
                    }),*
                }
            }
        }
    };
}

catalogue! {
    Cost: Counter "cost_total" [tenant, datacenter, provider, kind]
        "Metered cost of all runs, deleted ones included. A copy counts where it was sent from."
    ComparedCost: Counter "compared_cost_total" [tenant, plan]
        "Of runs that succeeded, the cost of the first plan (chosen) and of the best in one place (single_datacenter)."
    Runs: Counter "runs_total" [tenant, phase]
        "Runs that started and have ended."
    LinkBytes: Counter "link_bytes_total" [from, to]
        "Bytes copied between two DataCenters, failed attempts included."
    LinkCost: Counter "link_cost_total" [from, to]
        "Cost of the copies between two DataCenters."
    PaidCores: Counter "paid_core_seconds_total" [datacenter]
        "Cores of leased instances, over the time that is billed."
    UsedCores: Counter "used_core_seconds_total" [datacenter]
        "Cores that tasks requested, over their successful attempts. A task counts when it ends."
    Retries: Counter "task_retries_total" [datacenter, reason]
        "Attempts of tasks that failed and were repeated."

    MonthCost: Gauge "tenant_month_cost" [tenant]
        "Metered cost in this calendar month, in UTC."
    MonthlyBudget: Gauge "tenant_monthly_budget" [tenant]
        "The namespace's monthly budget, if it has one. 0 if it cannot be read."
    Ready: Gauge "datacenter_ready" [datacenter]
        "1 if the cluster, its agent and its store all answer, and else 0."
    StoredBytes: Gauge "datacenter_stored_bytes" [datacenter, content]
        "Bytes that runs hold (datasets), and that ended runs keep until they are deleted (journals)."

    Status: Gauge "workflow_status" [tenant, workflow, phase, reason]
        "Always 1. The reason is that of the Workflow's conditions."
    Metered: Gauge "workflow_metered_cost" [tenant, workflow, kind]
        "Cost so far."
    Planned: Gauge "workflow_planned_cost" [tenant, workflow, kind]
        "Cost of the whole run under the plan in force."
    Forecast: Gauge "workflow_forecast_cost" [tenant, workflow, kind]
        "Cost of the whole run at the measured speeds and sizes."
    Budget: Gauge "workflow_budget" [tenant, workflow]
        "The goal's budget, if it has one."
    Saving: Gauge "workflow_planned_saving" [tenant, workflow]
        "What the first plan saves against the best one found in a single DataCenter, if there is one."
    Elapsed: Gauge "workflow_elapsed_seconds" [tenant, workflow]
        "Time since admission."
    Deadline: Gauge "workflow_deadline_seconds" [tenant, workflow]
        "The goal's deadline, if it has one."
    Slack: Gauge "workflow_deadline_slack_seconds" [tenant, workflow]
        "Time from the forecast end to the deadline. Negative if the run is late."
    Tasks: Gauge "workflow_tasks" [tenant, workflow, state]
        "Tasks that are waiting, running, succeeded, failed or skipped."
    Copies: Gauge "workflow_running_copies" [tenant, workflow]
        "Copies between DataCenters that are under way."

    Leader: Gauge "hub_leader" []
        "Always 1. Only the leading hub exports metrics."
    Planning: Histogram "planning_duration_seconds" []
        "Time from asking for a plan to having it, waiting for a thread included."
    Dispatch: Histogram "dispatch_duration_seconds" []
        "Time to create or steer a batch in a member cluster."
    Reconcile: Histogram "reconcile_duration_seconds" []
        "Time of one step of a run, saving its decisions included."
}

/// One series of a metric.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Series(pub Metric, pub Vec<String>);

pub type Sample = (Series, f64);

impl Metric {
    /// `labels` are the values, in the order of the definition.
    pub fn of(self, labels: &[&str]) -> Series {
        Series(self, labels.iter().map(|&label| label.to_owned()).collect())
    }
}
