//! Runs TaskBindings in pods. `docs/tasks.md` says what users can rely on.
//!
//! Each live binding has one [`run::Run`], a loop over what its pods, its stagers, the catalog and the hub say.
//! It acts through `dispatch` (tasks to pods), `outcomes` (commits and failures), `scaling` (starting and ending
//! pods), `watchdog` (pods that fail) and `access` (signed URLs). The decisions behind those do no I/O: `graph`,
//! `schedule`, `sizing` and `room`. Bindings meet on the `board`, which routes pods and streams to them and
//! shares out their instance.

mod access;
mod board;
mod dispatch;
mod fleet;
mod graph;
mod health;
mod image;
mod lists;
mod logs;
mod outcomes;
mod pod;
mod room;
mod run;
mod scaling;
mod schedule;
mod server;
mod sizing;
mod watchdog;

use std::sync::Arc;

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use tokio::time::timeout;

use super::patch::API_TIMEOUT;
use super::{Agent, Batch, Driver, frame};
use crate::api::{self, ImageCheck, TaskBinding};
use crate::service::{MESSAGE_LIMIT, clean};
use board::Board;
use server::Identity;

/// How long the agent waits for pods.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Limits {
    /// How long a pod may be unable to start before its tasks fail. A full cluster is given five times as long.
    #[arg(long, env = "STOWAGE_START_TIMEOUT", default_value = "2m")]
    pub start_timeout: api::Duration,
    /// How long a pod's stager may be out of touch before the pod counts as lost.
    #[arg(long, env = "STOWAGE_SILENCE_TIMEOUT", default_value = "1m")]
    pub silence_timeout: api::Duration,
}

/// What all bindings share.
struct Site {
    client: kube::Client,
    limits: Limits,
    identity: Identity,
    stager: pod::Stager,
    board: Board,
}

/// Drives every TaskBinding, for ever.
pub async fn serve(agent: Arc<Agent>) {
    let mut pauses = crate::storage::backoff();
    let (site, listener) = loop {
        match open(&agent).await {
            Ok(opened) => break opened,
            Err(error) => {
                tracing::warn!("cannot serve stagers yet: {}", clean(&format!("{error:#}"), MESSAGE_LIMIT))
            }
        }
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
    };
    tokio::spawn(server::accept(listener, site.clone()));
    let watcher = site.clone();
    tokio::spawn(async move { watcher.board.watch(Api::all(watcher.client.clone())).await });
    let answer = |question, sink| logs::answer(agent.clone(), site.clone(), question, sink);
    let bindings = frame::serve(agent.clone(), Bindings(site.clone()));
    tokio::join!(bindings, crate::exchange::serve(agent.client.clone(), answer));
}

async fn open(agent: &Agent) -> anyhow::Result<(Arc<Site>, tokio::net::TcpListener)> {
    let (client, settings) = (agent.client.clone(), &agent.settings);
    let identity = timeout(API_TIMEOUT, Identity::load(&client, settings)).await??;
    let address = timeout(API_TIMEOUT, server::address(&client, settings)).await??;
    let stager = pod::Stager {
        image: settings.image.clone(),
        pull_policy: settings.image_pull_policy.clone(),
        address: address.to_string(),
        certificate: identity.certificate(),
    };
    let site = Site { client, limits: settings.limits, identity, stager, board: Board::default() };
    Ok((Arc::new(site), server::listen(address).await?))
}

struct Bindings(Arc<Site>);

impl Driver for Bindings {
    type Object = TaskBinding;

    async fn run(&self, batch: Batch<TaskBinding>) -> anyhow::Result<()> {
        if batch.object.borrow().spec.lanes.image_check == Some(ImageCheck::LookUp) {
            return image::look_up(&self.0, batch).await;
        }
        // What an earlier run of this batch left on its way to the journal must be seen first.
        batch.catalog.flush().await?;
        self.0.board.listed().await;
        run::Run::drive(self.0.clone(), batch).await
    }

    async fn stop(&self, binding: &TaskBinding) -> anyhow::Result<()> {
        let uid = binding.uid().unwrap_or_default();
        self.0.board.listed().await;
        // A settled binding has had no pod to miss, and runs have many such.
        if binding.status.as_ref().is_some_and(|report| report.settled) && !self.0.board.has_pods(&uid) {
            return Ok(());
        }
        let api = Api::<Pod>::namespaced(self.0.client.clone(), &binding.namespace().unwrap_or_default());
        let own = ListParams::default().labels(&format!("{}={uid}", pod::BINDING));
        for pod in timeout(API_TIMEOUT, api.list_metadata(&own)).await?.context("cannot list pods")? {
            delete(&api, &pod.name_any()).await?;
        }
        Ok(())
    }
}

/// Removes a pod without waiting for its node, which may be dead. Nothing in it can commit any more.
async fn delete(api: &Api<Pod>, name: &str) -> anyhow::Result<()> {
    match timeout(API_TIMEOUT, api.delete(name, &DeleteParams::default().grace_period(0))).await? {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        result => result.map(drop).with_context(|| format!("cannot delete pod {name}")),
    }
}
