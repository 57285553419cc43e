//! Answers StoreQueries. The hub has decided that the asker may have the place, and no path can leave it.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::to_vec;

use super::Agent;
use crate::api::{Piece, StoreQuery, StoreQuerySpec, StoreRequest, Verb};
use crate::exchange::Sink;
use crate::storage::{Audience, Location, Result, Store};

const AT_ONCE: usize = 16;

pub async fn answer(agent: Arc<Agent>, query: StoreQuery, sink: Sink) -> anyhow::Result<()> {
    let StoreQuerySpec { data_center, store, url, request, .. } = query.spec;
    let (store, home) = (agent.runs.store(&data_center, &store), url.parse::<Location>()?);
    let json = match request.verb {
        Verb::List | Verb::ListAll => to_vec(&store.browse(&home, request.verb == Verb::ListAll).await?),
        Verb::Match => {
            to_vec(&store.items(&home, &request.pattern.parse().map_err(anyhow::Error::msg)?).await?)
        }
        Verb::Describe => to_vec(&store.describe(&url).await?),
        _ => {
            let pieces = stream::iter(0..request.objects.len());
            let answers = pieces.map(|index| handle(&store, &home, &request, &request.objects[index]));
            to_vec(&answers.buffered(AT_ONCE).try_collect::<Vec<_>>().await?)
        }
    };
    sink.send(&json?).await
}

/// Returns a URL, an upload's id, or nothing.
async fn handle(store: &Store, home: &Location, request: &StoreRequest, piece: &Piece) -> Result<String> {
    let (at, upload) = (home.join(&piece.path)?, piece.upload.clone().unwrap_or_default());
    match request.verb {
        Verb::Write => store.sign_piece(&at, piece).await,
        Verb::Begin => store.begin_upload(&at).await,
        Verb::Complete => store.complete_upload(&at, &upload, &request.etags).await.map(|()| String::new()),
        Verb::Abort => store.abort_upload(&at, &upload).await.map(|()| String::new()),
        _ => store.sign(Method::GET, &at, Audience::OtherSites).await,
    }
}
