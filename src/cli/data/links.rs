//! The signed URLs of one copy, asked for a batch at a time, and how far that copy has come.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::bail;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::Remote;
use crate::api::{Piece, REQUEST_LIMIT, StoreRequest, Verb};
use crate::cli::connection::Session;
use crate::storage::{Error, Links, RENEWAL, Result, lock};

/// The most bytes that a copy holds in memory.
pub const MEMORY: usize = 128 << 20;
/// Unlike an agent, a person does not wait out an outage.
const PATIENCE: Duration = Duration::from_secs(30);

/// URLs, and when they were signed.
type Signed = (Vec<String>, Instant);

pub struct Signer<'a> {
    hub: &'a Session,
    place: &'a Remote,
    verb: Verb,
    pieces: Vec<Piece>,
    /// By batch of `pieces`.
    batches: Vec<tokio::sync::Mutex<Option<Signed>>>,
    bar: ProgressBar,
    /// What has kept any byte from moving, and since when.
    obstacle: Mutex<Option<(String, Instant)>>,
}

impl<'a> Signer<'a> {
    pub fn new(hub: &'a Session, place: &'a Remote, verb: Verb, pieces: Vec<Piece>, bytes: u64) -> Self {
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left");
        let bar = ProgressBar::new(bytes).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        let batches = pieces.chunks(REQUEST_LIMIT).map(|_| Default::default()).collect();
        let bar = bar.with_finish(ProgressFinish::AndClear);
        Self { hub, place, verb, pieces, batches, bar, obstacle: Mutex::default() }
    }

    /// Waits for `work`, unless the store keeps failing.
    pub async fn supervise<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let stalled = async {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                if let Some((cause, _)) =
                    lock(&self.obstacle).take_if(|(_, since)| since.elapsed() > PATIENCE)
                {
                    bail!("{cause}; can this machine reach the store's external endpoint?");
                }
            }
        };
        tokio::select! {
            outcome = work => outcome,
            outcome = stalled => outcome,
        }
    }
}

impl Links for Signer<'_> {
    async fn link(&self, piece: usize) -> Result<String> {
        let mut batch = self.batches[piece / REQUEST_LIMIT].lock().await;
        if batch.as_ref().is_none_or(|(_, signed)| signed.elapsed() > RENEWAL) {
            let objects = self.pieces.chunks(REQUEST_LIMIT).nth(piece / REQUEST_LIMIT).unwrap_or_default();
            let request = StoreRequest { objects: objects.to_vec(), ..self.verb.into() };
            let urls = self.place.ask(self.hub, request).await;
            *batch = Some((urls.map_err(|error| Error::Local(format!("{error:#}")))?, Instant::now()));
        }
        let url = batch.as_ref().and_then(|(urls, _)| urls.get(piece % REQUEST_LIMIT)).cloned();
        url.ok_or_else(|| Error::Local("the agent signed too few URLs".into()))
    }

    fn obstacle(&self, error: Option<&Error>) {
        let mut obstacle = lock(&self.obstacle);
        let since = obstacle.as_ref().map_or_else(Instant::now, |(_, since)| *since);
        *obstacle = error.map(|error| (error.to_string(), since));
    }

    fn received(&self, bytes: u64) {
        self.bar.inc(bytes);
        self.obstacle(None);
    }
}
