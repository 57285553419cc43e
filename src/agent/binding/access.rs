//! What a stager may read and write: the inputs of tasks that were sent to its pod, and its attempts' prefixes.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;

use super::graph::PodNumber;
use super::run::Run;
use crate::api::Id;
use crate::storage::{Error, Manifest, Replica, Result, Upload};
use crate::worker::stream::{Answer, Question};

/// The replica that a pod is reading. Its chunks must all come from there, whatever the catalog serves by now.
pub struct Reading {
    pub replica: Replica,
    manifest: OnceCell<Arc<Manifest>>,
}

pub fn answer(run: &mut Run, pod: PodNumber, question: Question) -> BoxFuture<'static, Result<Answer>> {
    let catalog = run.catalog.clone();
    let (dataset, chunk) = match question {
        Question::Manifest { dataset } => (dataset, None),
        Question::Get { dataset, chunk } => (dataset, Some(chunk)),
        Question::Put { ticket, output, chunk } => {
            let attempt = run.schedule.attempts.get_mut(&ticket).filter(|attempt| {
                attempt.pod == pod && attempt.may_upload() && output < run.tasks[attempt.task].outputs.len()
            });
            let upload = attempt.map(|attempt| {
                attempt.has_objects = true;
                Upload::of(run.batch, ticket, output)
            });
            return async move { catalog.put_link(upload.ok_or(Error::Fenced)?, chunk).await.map(Answer::Link) }.boxed();
        }
    };
    let reading = reading(run, pod, dataset, chunk.is_none());
    async move {
        let reading = reading?;
        let manifest = reading.manifest.get_or_try_init(|| catalog.manifest(&reading.replica)).await?;
        match chunk {
            None => Ok(Answer::Manifest(manifest.clone())),
            Some(chunk) => catalog.get_link(manifest, chunk).await.map(Answer::Link),
        }
    }
    .boxed()
}

fn reading(run: &mut Run, pod: PodNumber, dataset: Id, afresh: bool) -> Result<Arc<Reading>> {
    let grant = run.fleet.pods.get_mut(&pod).and_then(|pod| pod.datasets.get_mut(&dataset));
    let Some(grant) = grant.filter(|grant| grant.readable) else { return Err(Error::Fenced) };
    if afresh || grant.reading.is_none() {
        let replica = run.catalog.dataset(dataset);
        grant.reading = replica.map(|replica| Arc::new(Reading { replica, manifest: OnceCell::new() }));
    }
    grant.reading.clone().ok_or_else(|| Error::Lost(format!("dataset {dataset} is not at this site")))
}

/// A dataset that a pod may have on its disk.
#[derive(Default)]
pub struct Grant {
    pub readable: bool,
    pub reading: Option<Arc<Reading>>,
}
