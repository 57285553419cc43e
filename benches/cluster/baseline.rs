//! The best that a pod for each task can do: pods are created with no delay, in all clusters, and move no data.

use std::collections::{HashMap, VecDeque};
use std::time::Instant;

use futures::{StreamExt, stream};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::config::KubeConfigOptions;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::{Value, json};
use stowage::api::WorkflowSpec;

use crate::harness::{SITES, Tenant};

const LABEL: &str = "baseline";

/// Runs a Workflow's graph, with a sleep for each stated runtime, and returns the seconds that it took.
pub fn run(tenant: &Tenant, spec: &Value, concurrency: usize) -> f64 {
    let spec: WorkflowSpec = serde_json::from_value(spec.clone()).expect("a Workflow's spec");
    let runtime = tokio::runtime::Runtime::new().expect("a runtime");
    runtime.block_on(drive(&tenant.namespace, &spec, concurrency)).expect("the baseline to run")
}

async fn drive(name: &str, spec: &WorkflowSpec, concurrency: usize) -> anyhow::Result<f64> {
    let mut clusters = Vec::new();
    for site in SITES {
        let options = KubeConfigOptions { context: Some(site.into()), ..KubeConfigOptions::default() };
        clusters.push(Api::<Pod>::namespaced(
            Client::try_from(Config::from_kubeconfig(&options).await?)?,
            "default",
        ));
    }
    let (selector, mut waiting) = (format!("{LABEL}={name}"), parents(spec));
    let watches = clusters.iter().map(|pods| {
        watcher(pods.clone(), watcher::Config::default().labels(&selector)).applied_objects().boxed()
    });
    let mut events = stream::select_all(watches);
    let mut ready: VecDeque<_> = waiting.iter().positions(Vec::is_empty).collect();
    let (mut running, mut left, began) = (HashMap::new(), spec.tasks.len(), Instant::now());
    while left > 0 {
        while let Some(task) = ready.pop_front_if(|_| running.len() < concurrency) {
            let seconds = spec.tasks[task].runtime.unwrap_or_default().seconds().to_string();
            let pod = serde_json::from_value(json!({
                "metadata": {"generateName": "bare-", "labels": {LABEL: name}},
                "spec": {
                    "restartPolicy": "Never",
                    "automountServiceAccountToken": false,
                    "containers": [{"name": "main", "image": "busybox:1.37", "command": ["sleep", seconds]}],
                },
            }))?;
            running.insert(
                clusters[task % clusters.len()].create(&PostParams::default(), &pod).await?.uid(),
                task,
            );
        }
        let Some(pod) = events.next().await.transpose()? else { break };
        let succeeded =
            pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Succeeded"));
        if let Some(done) = succeeded.then(|| running.remove(&pod.uid())).flatten() {
            left -= 1;
            for (task, parents) in
                waiting.iter_mut().enumerate().filter(|(_, parents)| parents.contains(&done))
            {
                parents.retain(|&parent| parent != done);
                ready.extend(parents.is_empty().then_some(task));
            }
        }
    }
    let seconds = began.elapsed().as_secs_f64();
    for pods in &clusters {
        pods.delete_collection(&DeleteParams::default(), &ListParams::default().labels(&selector)).await?;
    }
    Ok(seconds)
}

fn parents(spec: &WorkflowSpec) -> Vec<Vec<usize>> {
    let tasks = || spec.tasks.iter().enumerate();
    let by_name: HashMap<_, _> = tasks().map(|(index, task)| (&task.name, index)).collect();
    let writers: HashMap<_, _> =
        tasks().flat_map(|(index, task)| task.outputs.iter().map(move |output| (output, index))).collect();
    let parents = spec.tasks.iter().map(|task| {
        let producers = task.inputs.iter().filter_map(|input| writers.get(input));
        producers.chain(task.after.iter().filter_map(|name| by_name.get(name))).copied().collect()
    });
    parents.collect()
}
