//! Deletes a Workflow once its `ttlAfterFinished` has passed.

use std::time::Duration;

use kube::api::{DeleteParams, Preconditions};
use kube::{Api, Resource, ResourceExt};
use tokio::sync::watch;
use tokio::time::sleep;

use super::Hub;
use super::calls::{CONFLICT, NOT_FOUND, timely, unless};
use super::status::retry_token;
use super::workflows::Subject;
use crate::api::{Phase, Workflow};
use crate::service::now_ms;

const RETRY: Duration = Duration::from_secs(10);
/// `finishedAt` is stored in whole seconds, rounded down.
const ROUNDING_MS: i64 = 1000;

/// When to delete the Workflow, in Unix milliseconds. An edit or a retry that awaits its answer puts that off.
pub fn due(subject: &Subject) -> Option<i64> {
    let workflow = subject.as_ref()?.0.as_ref().ok()?;
    let (meta, status) = (workflow.meta(), workflow.status.as_ref()?);
    let has_ended = status.phase.is_some_and(Phase::is_final)
        && status.observed_generation == meta.generation
        && status.observed_retry == retry_token(meta)
        && meta.deletion_timestamp.is_none();
    let ttl = (workflow.spec.ttl_after_finished?.seconds() * 1e3) as i64;
    has_ended.then_some(status.finished_at.as_ref()?.0.as_millisecond() + ROUNDING_MS + ttl)
}

/// Follows the Workflow for as long as it is watched, and deletes it when it is due.
pub async fn enforce(hub: &Hub, mut subject: watch::Receiver<Subject>) {
    loop {
        let seen = subject.borrow_and_update().clone();
        let expire = async {
            if let Some((object, due)) = seen.as_ref().zip(due(&seen)) {
                sleep(Duration::from_millis((due - now_ms()).try_into().unwrap_or(0))).await;
                while let Err(error) = delete(hub, &**object).await {
                    tracing::warn!(workflow = object.name_any(), "cannot delete it after its ttl: {error:#}");
                    sleep(RETRY).await;
                }
            }
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = expire => {}
            changed = subject.changed() => if changed.is_err() { return },
        }
    }
}

/// Returns at once, unless the Workflow waits to expire: then when it next changes, as it does when deleted.
pub async fn outlast(subject: &mut watch::Receiver<Subject>) {
    let is_waiting = due(&subject.borrow()).is_some();
    if is_waiting && subject.changed().await.is_ok() {
        subject.mark_changed();
    }
}

/// Deletes only the version that was seen, so that a retry or a longer ttl wins a race.
async fn delete(hub: &Hub, object: &impl Resource) -> anyhow::Result<()> {
    let api = Api::<Workflow>::namespaced(hub.client.clone(), &object.namespace().unwrap_or_default());
    let seen = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
    let deleted = timely(api.delete(&object.name_any(), &DeleteParams::default().preconditions(seen))).await;
    unless(NOT_FOUND, unless(CONFLICT, deleted)).map(drop)
}
