//! A probe that lists items tries each of them once, for `stowage check`.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::{Agent, Reporter};
use crate::api::{DatasetReplica, Done, Failed, FailureReason, Offer, ReplicaItem};
use crate::service::{MESSAGE_LIMIT, clean, now_ms};
use crate::storage::{Error, Result, Store};

const AT_ONCE: usize = 64;
/// Enough for the store's client to use up its own retries, whose error says more than a timeout.
const PATIENCE: Duration = Duration::from_secs(20);

/// Reports each item as done or failed. The report's offer is this store's beacon, for other sites to read.
pub async fn run(agent: &Agent, object: &DatasetReplica, report: &Reporter) {
    let store = &agent.runs.store(&object.spec.run.data_center, &object.spec.run.store);
    let name = object.metadata.uid.as_deref().unwrap_or_default();
    let trials = stream::iter(0..object.spec.datasets.len()).map(|index| async move {
        let (item, start) = (&object.spec.datasets[index], now_ms());
        (item.id, start, timely(try_item(agent, store, item, name)).await, now_ms())
    });
    let (outcomes, beacon) =
        tokio::join!(trials.buffered(AT_ONCE).collect::<Vec<_>>(), timely(store.beacon()));
    report.update(|report| {
        (report.done, report.failed) = Default::default();
        for (id, start, outcome, end) in outcomes {
            match outcome {
                Ok(()) => report.done.push(Done { id, start, end, ..Done::default() }),
                Err(error) => report.failed.push(Failed {
                    id,
                    reason: FailureReason::Infrastructure,
                    message: clean(&error.to_string(), MESSAGE_LIMIT),
                    ..Failed::default()
                }),
            }
        }
        report.obstacle = beacon.as_ref().err().map(Error::to_string);
        report.offer = beacon.ok().map(|url| Offer { url, sequence: 1 });
        report.observed_generation = object.metadata.generation.unwrap_or_default();
        report.settled = true;
    });
}

async fn try_item(agent: &Agent, store: &Store, item: &ReplicaItem, name: &str) -> Result<()> {
    let url = item.url.as_deref().unwrap_or_default();
    if url.starts_with("http") {
        return agent.transfer.read_beacon(url).await;
    }
    let prefix = url.parse()?;
    if item.overwrite {
        store.probe_below(&prefix, &format!("{name}-{}", item.id)).await?;
    }
    store.probe_reading(&prefix).await
}

async fn timely<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = tokio::time::timeout(PATIENCE, work).await;
    outcome.map_err(|_| Error::Unavailable(format!("no answer within {PATIENCE:?}")))?
}
