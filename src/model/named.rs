//! A plan with names in place of indexes, as `stowage plan -o json` prints it.

use serde::Serialize;

use super::{Origin, Plan, Problem};
use crate::api::CostSummary;

/// The JSON form of a [`Plan`].
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NamedPlan<'a> {
    makespan: f64,
    cost: CostSummary,
    reliability: f64,
    guessed_share: f64,
    lower_bound: f64,
    best_single_data_center: Option<SingleDataCenter<'a>>,
    instances: Vec<Instance<'a>>,
    tasks: Vec<Task<'a>>,
    replicas: Vec<Replica<'a>>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct SingleDataCenter<'a> {
    data_center: &'a str,
    cost: f64,
    makespan: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Instance<'a> {
    name: String,
    data_center: &'a str,
    pool: &'a str,
    start: f64,
    end: f64,
}

#[derive(Debug, Serialize)]
struct Task<'a> {
    name: &'a str,
    instance: String,
    start: f64,
    end: f64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Replica<'a> {
    dataset: &'a str,
    data_center: &'a str,
    from: Option<&'a str>,
    start: f64,
    ready: f64,
    end: f64,
}

impl Plan {
    /// The plan with the names of `problem`, ready to be serialised.
    pub fn named<'a>(&self, problem: &'a Problem) -> NamedPlan<'a> {
        let site = |site: usize| problem.sites[site].name.as_str();
        let instance = |lease: usize| format!("i{lease}");
        let instances = self.leases.iter().enumerate().map(|(index, lease)| Instance {
            name: instance(index),
            data_center: site(problem.pools[lease.pool].site),
            pool: &problem.pools[lease.pool].name,
            start: lease.start,
            end: lease.end,
        });
        let tasks = self.runs.iter().map(|run| Task {
            name: &problem.tasks[run.task].name,
            instance: instance(run.lease),
            start: run.start,
            end: run.end,
        });
        let replicas = self.replicas.iter().map(|replica| Replica {
            dataset: &problem.datasets[replica.dataset].name,
            data_center: site(replica.site),
            from: if let Origin::Copy(from) = replica.origin { Some(site(from)) } else { None },
            start: replica.start,
            ready: replica.ready,
            end: replica.end,
        });
        NamedPlan {
            makespan: self.makespan,
            cost: self.cost.into(),
            reliability: self.reliability,
            guessed_share: self.guessed_share,
            lower_bound: self.lower_bound,
            best_single_data_center: self.best_single_site.map(|single| SingleDataCenter {
                data_center: site(single.site),
                cost: single.cost,
                makespan: single.makespan,
            }),
            instances: instances.collect(),
            tasks: tasks.collect(),
            replicas: replicas.collect(),
        }
    }
}
