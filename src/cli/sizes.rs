//! Looks up the sources' sizes that a Workflow leaves out, as the hub would before it plans.

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use itertools::Itertools;

use super::connection::Session;
use crate::api::{Dataset, Listed, Quantity, Source, Verb};
use crate::model::words::count;

/// Each look-up takes several writes to two API servers.
const MOST_SOURCES: usize = 200;
const AT_ONCE: usize = 8;

/// A size that cannot be had stays a guess, since a plan is useful before its data is in place.
pub async fn look_up(hub: &Session, datasets: &mut [Dataset]) {
    let unknown = datasets.iter_mut().filter(|data| data.size.is_none());
    let unknown = unknown.filter_map(|data| Some((data.source.clone()?, data))).collect_vec();
    if unknown.len() > MOST_SOURCES {
        return eprintln!("note: the sizes of sources are guessed, as more than {MOST_SOURCES} state none");
    }
    let look_ups = stream::iter(unknown).map(async |(source, data)| {
        data.size = Some(size_of(hub, source).await.with_context(|| format!("dataset {:?}", data.name))?);
        anyhow::Ok(())
    });
    let outcomes: Vec<_> = look_ups.buffered(AT_ONCE).collect().await;
    let errors = outcomes.into_iter().filter_map(Result::err).collect_vec();
    if let Some(first) = errors.first() {
        eprintln!("note: {} guessed: {first:#}", count(errors.len(), "source size"));
    }
}

async fn size_of(hub: &Session, source: Source) -> anyhow::Result<Quantity> {
    let objects: Vec<Listed> = hub.request(source, Verb::ListAll.into()).await?;
    ensure!(!objects.is_empty(), "there is nothing at its source, so the hub would refuse the Workflow");
    Ok(Quantity::from_bytes(objects.iter().filter_map(|object| object.size).sum()))
}
