//! One Workflow's way through the hub: admission, its run, and the clean-up after its deletion.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::FutureExt;
use futures::future::join_all;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Resource};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::calls::{CONFLICT, NOT_FOUND, timely, unless};
use super::driver::{Driver, Exit};
use super::fleet::Health;
use super::status::{Reporter, retry_token};
use super::workflows::Subject;
use super::{Hub, admission};
use crate::api::{Phase, Workflow, labels};
use crate::run::Run;

const FIRST_RETRY: Duration = Duration::from_millis(200);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// How long a deletion waits for the agents to remove a run's last objects. They go on after that.
const SWEEP_PATIENCE: Duration = Duration::from_secs(20);

/// Whether a Workflow has ended, says so, and has not been touched since.
pub fn needs_nothing(hub: &Hub, uid: &str, subject: &Subject) -> bool {
    let statement = hub.records.statement(uid);
    let Some(object) = subject else { return statement.is_none() };
    let status = object.0.as_ref().ok().and_then(|workflow| workflow.status.as_ref());
    statement.is_none_or(|statement| statement.over)
        && object.meta().deletion_timestamp.is_none()
        && status.is_some_and(|status| {
            status.phase.is_some_and(Phase::is_final)
                && status.observed_generation == object.meta().generation
                && status.observed_retry == retry_token(object.meta())
        })
}

/// Returns once the Workflow needs nothing. After an error or a panic it starts again from the stored record.
pub async fn attend(hub: &Arc<Hub>, uid: &str, subject: &mut watch::Receiver<Subject>) {
    let mut reporter = Reporter::new(hub.clone(), uid, &subject.borrow());
    let (mut pause, mut doubtful) = (FIRST_RETRY, false);
    loop {
        let attempt =
            AssertUnwindSafe(advance(hub, uid, subject, &mut reporter, doubtful)).catch_unwind().await;
        match attempt.unwrap_or_else(|_| Err(anyhow!("the hub panicked"))) {
            Ok(true) => return,
            Ok(false) => (pause, doubtful) = (FIRST_RETRY, false),
            Err(error) => {
                tracing::warn!(uid, "starting again from the record in {pause:?}: {error:#}");
                reporter.stalled(&format!("{error:#}")).await;
                sleep(pause).await;
                (pause, doubtful) = ((pause * 2).min(LAST_RETRY), true);
            }
        }
    }
}

/// Takes the Workflow one stage further, and says whether that was the last. If `doubtful`, a write of its
/// record may have succeeded unnoticed.
async fn advance(
    hub: &Arc<Hub>,
    uid: &str,
    subject: &mut watch::Receiver<Subject>,
    reporter: &mut Reporter,
    doubtful: bool,
) -> anyhow::Result<bool> {
    let seen = subject.borrow_and_update().clone();
    if !doubtful && needs_nothing(hub, uid, &seen) {
        return Ok(true);
    }
    let leaving = seen.as_ref().is_none_or(|object| object.meta().deletion_timestamp.is_some());
    let statement = hub.records.statement(uid);
    let has_record = doubtful || statement.as_ref().is_some_and(|statement| !(statement.over && leaving));
    let stored =
        if has_record || (reporter.has_started() && !leaving) { hub.records.load(uid).await? } else { None };
    hub.records.statement(uid).iter().for_each(|statement| hub.accounts.count(statement));

    let run = match (stored.map(|record| Ok(Run::resume(record?, hub.policy)?)), &seen) {
        (Some(Ok(run)), _) => Some(run),
        (_, None) => None,
        _ if leaving => None,
        (None, Some(object)) if !reporter.has_started() => {
            let Some(run) = admission::admit(hub, object, subject, reporter).await? else {
                return Ok(!subject.has_changed()?);
            };
            Some(run)
        }
        (unread, Some(object)) => {
            let cause: anyhow::Error =
                unread.and_then(Result::err).unwrap_or_else(|| anyhow!("its run record is missing"));
            let message = format!("the run cannot go on, and is not started again: {cause:#}");
            return reporter.refuse(object.meta(), "RecordUnreadable", &message).await.map(|()| true);
        }
    };
    if let Some(run) = run {
        match Driver::new(hub, uid, run, reporter).drive(subject).await? {
            Exit::Over => return Ok(true),
            Exit::Edited => return retire(hub, uid).await.map(|()| false),
            Exit::Deleted => {}
        }
    }
    retire(hub, uid).await?;
    if let Some(object) = &seen {
        set_finalizer(hub, object.meta(), false).await?;
    }
    Ok(true)
}

/// Rolls the run's cost up, and removes all but its results. Sites that do not answer are swept when they do.
async fn retire(hub: &Hub, uid: &str) -> anyhow::Result<()> {
    hub.registry.leave_all_of(uid);
    let Some(statement) = hub.records.statement(uid) else { return Ok(()) };
    let (run, namespace) = (&statement.identity.run, labels::member_namespace(&statement.identity.namespace));
    hub.accounts.archive(&statement).await?;
    hub.records.delete(uid).await?;
    hub.accounts.close(&statement.identity);

    let fleet = hub.fleet.borrow().clone();
    let ready =
        fleet.iter().flat_map(|fleet| fleet.sites.values()).filter(|site| site.health == Health::Ready);
    let used = ready
        .filter_map(|site| site.member.as_ref())
        .filter(|member| member.sightings(run).is_some_and(|seen| !seen.is_empty()));
    let sweeps = used.map(async |member| {
        member.sweep(run, &namespace).await?;
        let mut pause = Duration::from_millis(50);
        while member.has_remains(run, &namespace).await? {
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
        anyhow::Ok(())
    });
    let _ = timeout(SWEEP_PATIENCE, join_all(sweeps.collect::<Vec<_>>())).await;
    Ok(())
}

/// Adds or removes the hub's finalizer. Says whether the Workflow now is as asked.
pub async fn set_finalizer(hub: &Hub, known: &ObjectMeta, present: bool) -> anyhow::Result<bool> {
    let api = Api::<Workflow>::namespaced(hub.client.clone(), known.namespace.as_deref().unwrap_or_default());
    let (name, mut meta) = (known.name.as_deref().unwrap_or_default(), known.clone());
    loop {
        let mut finalizers = meta.finalizers.unwrap_or_default();
        if meta.uid != known.uid || (present && meta.deletion_timestamp.is_some()) {
            return Ok(!present);
        }
        if present && finalizers.iter().any(|finalizer| finalizer == labels::FINALIZER) {
            return Ok(true);
        }
        finalizers.retain(|finalizer| finalizer != labels::FINALIZER);
        finalizers.extend(present.then(|| labels::FINALIZER.to_owned()));
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": meta.resource_version, "finalizers": finalizers}}),
        );
        let patched =
            unless(CONFLICT, timely(api.patch_metadata(name, &PatchParams::default(), &patch)).await);
        let fresh = match unless(NOT_FOUND, patched)? {
            Some(Some(_)) => return Ok(true),
            Some(None) => unless(NOT_FOUND, timely(api.get_metadata(name)).await)?,
            None => None,
        };
        meta = fresh.map(|object| object.metadata).unwrap_or_default();
    }
}
