//! Turns a Workflow into a run, or refuses it before anything is spent.

use std::sync::Arc;
use std::time::Duration;

use kube::core::DeserializeGuard;
use kube::{Resource, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::fleet::{Fleet, Health};
use super::intake::{self, Gathered};
use super::status::{Reporter, is_cancelled, retry_token};
use super::workflows::Subject;
use super::{Hub, lifecycle, secrets};
use crate::api::{Workflow, WorkflowSpec};
use crate::run::{Identity, Run};
use crate::service::now_ms;

/// The DataCenters of a Workflow may come just after it, in the same `kubectl apply`.
const SAME_APPLY: Duration = Duration::from_secs(1);
/// A Secret may be made by another controller.
const SECRET_PATIENCE: Duration = Duration::from_secs(30);
const SECRET_RECHECK: Duration = Duration::from_secs(1);
/// The parts of a large Workflow may come over a slow line, and a site that is to list a source may be down.
const INTAKE_PATIENCE: Duration = Duration::from_secs(600);
const UID_LENGTH: usize = 36;

/// The UID of the Workflow that a run belongs to.
pub fn uid_of(run: &str) -> &str {
    run.get(..UID_LENGTH).unwrap_or(run)
}

/// A Workflow that was refused is admitted anew once it is edited, under an id that nothing old can share.
fn run_id(workflow: &Workflow) -> String {
    let (uid, retry) = (workflow.uid().unwrap_or_default(), retry_token(workflow.meta()));
    match workflow.metadata.generation {
        Some(1) if retry.is_empty() => uid,
        generation => {
            format!("{uid}-{}", &blake3::hash(format!("{generation:?}{retry}").as_bytes()).to_hex()[..8])
        }
    }
}

/// Differs after any edit that a run cannot follow.
pub fn digest(spec: &WorkflowSpec) -> String {
    let WorkflowSpec { goal, priority, fail_fast, suspend, ttl_after_finished, cache_for, .. } =
        WorkflowSpec::default();
    let fixed =
        WorkflowSpec { goal, priority, fail_fast, suspend, ttl_after_finished, cache_for, ..spec.clone() };
    blake3::hash(&serde_json::to_vec(&fixed).unwrap_or_default()).to_string()
}

enum Verdict {
    Admit(Box<Run>),
    /// Judge again when the fleet changes, or at this time.
    Wait(String, Option<Instant>),
    Refuse(&'static str, String),
}

/// Returns `None` if the Workflow was refused, or changed while it waited.
pub async fn admit(
    hub: &Arc<Hub>,
    object: &DeserializeGuard<Workflow>,
    subject: &mut watch::Receiver<Subject>,
    reporter: &mut Reporter,
) -> anyhow::Result<Option<Run>> {
    let workflow = match &object.0 {
        Ok(workflow) => workflow,
        Err(invalid) => {
            let message = format!("Workflow {}: {}", object.name_any(), invalid.error);
            return reporter.refuse(object.meta(), "Invalid", &message).await.map(|()| None);
        }
    };
    let (mut fleets, arrived) = (hub.fleet.subscribe(), Instant::now());
    loop {
        let Some(fleet) = fleets.wait_for(Option::is_some).await?.clone() else { continue };
        let until = match judge(hub, workflow, &fleet, arrived).await? {
            Verdict::Admit(run) => {
                let held = lifecycle::set_finalizer(hub, workflow.meta(), true).await;
                if !matches!(held, Ok(true)) {
                    hub.registry.leave(&run.record().identity.run);
                }
                return Ok(held?.then_some(*run));
            }
            Verdict::Refuse(reason, message) => {
                return reporter.refuse(workflow.meta(), reason, &message).await.map(|()| None);
            }
            Verdict::Wait(message, until) => {
                reporter.pending(workflow.meta(), &message).await.map(|()| until)?
            }
        };
        // Writing the status changes the Workflow too, which is no reason to start over.
        let is_other = |seen: &Subject| {
            seen.as_ref().is_none_or(|seen| {
                let (old, new) = (workflow.meta(), seen.meta());
                (old.generation, &old.annotations, &old.deletion_timestamp)
                    != (new.generation, &new.annotations, &new.deletion_timestamp)
            })
        };
        let edited = tokio::select! {
            _ = fleets.changed() => false,
            () = sleep_until(until.unwrap_or(arrived)), if until.is_some() => false,
            () = async { _ = subject.wait_for(is_other).await } => true,
        };
        if edited {
            subject.mark_changed();
            return Ok(None);
        }
    }
}

async fn judge(hub: &Hub, workflow: &Workflow, fleet: &Fleet, arrived: Instant) -> anyhow::Result<Verdict> {
    if is_cancelled(workflow.meta()) {
        return Ok(Verdict::Refuse("Cancelled", "the run was cancelled before it began".into()));
    }
    if let Some((name, _)) = fleet.sites.iter().find(|(_, site)| site.health == Health::Connecting) {
        return Ok(Verdict::Wait(format!("waiting for the first word from DataCenter {name}"), None));
    }
    if fleet.cloud.data_centers.is_empty() {
        return Ok(Verdict::Wait("waiting for a valid DataCenter".into(), None));
    }
    let namespace = workflow.namespace().unwrap_or_default();
    let identity = Identity {
        run: run_id(workflow),
        namespace: namespace.clone(),
        name: workflow.name_any(),
        admitted_at: now_ms(),
    };
    let spec = match intake::gather(hub, fleet, workflow).await? {
        Gathered::Whole(spec) => Ok(*spec),
        Gathered::Invalid(invalid) => Err(invalid),
        Gathered::Lacking(what) if arrived.elapsed() < INTAKE_PATIENCE => {
            return Ok(Verdict::Wait(what, Some(Instant::now() + SECRET_RECHECK.max(arrived.elapsed() / 4))));
        }
        Gathered::Lacking(what) => return Ok(Verdict::Refuse("Incomplete", what)),
    };
    let (digest, cloud, policy) = (digest(&workflow.spec), (*fleet.cloud).clone(), hub.policy);
    let history = hub.histories.of(&namespace);
    let admitted = tokio::task::spawn_blocking(move || {
        let mut run = Run::admit(identity, spec?, cloud, policy)?;
        run.set_digest(digest);
        run.recall(&history);
        run.problem().check_runnable(&run.record().spec).map(|()| Box::new(run))
    });
    let mut run = match admitted.await? {
        Ok(run) => run,
        Err(invalid) if invalid.field.ends_with("dataCenter") && arrived.elapsed() < SAME_APPLY => {
            return Ok(Verdict::Wait(invalid.to_string(), Some(arrived + SAME_APPLY)));
        }
        Err(invalid) => return Ok(Verdict::Refuse("Invalid", invalid.to_string())),
    };
    if let Err(message) = secrets::permit(&namespace, &hub.namespace, &run.record().spec) {
        return Ok(Verdict::Refuse("Invalid", message));
    }
    match secrets::check(&hub.client, &namespace, &run.record().spec).await {
        Err(error) if !error.is::<secrets::Missing>() => Err(error),
        Err(missing) if arrived.elapsed() < SECRET_PATIENCE => {
            Ok(Verdict::Wait(format!("{missing:#}"), Some(Instant::now() + SECRET_RECHECK)))
        }
        Err(missing) => Ok(Verdict::Refuse("MissingSecret", format!("{missing:#}"))),
        Ok(versions) => {
            run.share(versions);
            Ok(match hub.registry.reserve(&run) {
                Ok(()) => Verdict::Admit(run),
                Err(clash) => Verdict::Refuse("DestinationTaken", clash),
            })
        }
    }
}
