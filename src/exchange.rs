//! Questions and answers through the API server, so that RBAC decides who may ask and nothing needs an ingress.
//!
//! The asker creates a [`Question`] and raises its `spec.page` after each [`Page`] that shows in its status. An
//! answer with nothing to say yet sends empty pages, so each side can tell when the other has gone. Whichever is
//! left deletes the question.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::*;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::core::{DeserializeGuard, NamespaceResourceScope};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use crate::api::{DataQuery, Page, Query, StoreQuery, TaskLog};
use crate::service::{MESSAGE_LIMIT, clean};

/// Even if it does not compress, a page stays well within etcd's limit.
const PAGE_BYTES: usize = 512 << 10;
const PIECE_BYTES: usize = 64 << 10;
/// A page that is not full waits this long for more, which paces the writes for a followed log.
const GATHER: Duration = Duration::from_millis(300);
const HEARTBEAT: Duration = Duration::from_secs(10);
/// A side that is silent for this long has gone.
const PATIENCE: Duration = Duration::from_secs(40);
/// How many questions of one namespace are answered at once.
const AT_ONCE: usize = 32;

pub trait Question:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    /// Who answers, for messages.
    const ANSWERER: &str;

    fn wanted(&self) -> u32;
    fn take_page(&mut self) -> Option<Page>;
}

macro_rules! questions {
    ($($kind:ty => $answerer:literal),+) => {$(
        impl Question for $kind {
            const ANSWERER: &str = $answerer;

            fn wanted(&self) -> u32 {
                self.spec.page
            }

            fn take_page(&mut self) -> Option<Page> {
                self.status.take()
            }
        }
    )+};
}

questions!(Query => "the hub", DataQuery => "the hub", TaskLog => "the agent", StoreQuery => "the agent");

/// An API server's refusal in its own words, without the rest of the response.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message.trim()),
        other => other.into(),
    }
}

async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    timeout(PATIENCE, request).await.context("the API server did not answer")?.map_err(plain)
}

async fn delete<K: Question>(api: Api<K>, name: String) {
    // What this misses, the other side deletes.
    let _ = call(api.delete(&name, &DeleteParams::default())).await;
}

/// A question that has been put. Dropping it withdraws the question.
pub struct Asked<K: Question> {
    api: Api<K>,
    name: String,
    changes: BoxStream<'static, watcher::Result<Option<K>>>,
    wanted: u32,
    /// Once the last page is read: how the answer ended.
    end: Option<String>,
}

impl<K: Question> Asked<K> {
    pub async fn new(client: Client, namespace: &str, mut question: K) -> anyhow::Result<Self> {
        let api = Api::<K>::namespaced(client, namespace);
        (question.meta_mut().name, question.meta_mut().generate_name) = (None, Some("stowage-".into()));
        let created = call(api.create(&PostParams::default(), &question)).await;
        let name = created.with_context(|| format!("cannot ask {}", K::ANSWERER))?.name_any();
        let changes = watcher::watch_object(api.clone(), &name).default_backoff().boxed();
        Ok(Self { api, name, changes, wanted: 0, end: None })
    }

    /// The next bytes of the answer, or `None` after the last.
    pub async fn next(&mut self) -> anyhow::Result<Option<Vec<u8>>> {
        if let Some(error) = &self.end {
            ensure!(error.is_empty(), "{error}");
            return Ok(None);
        }
        let page = self.page().await?;
        if page.last {
            self.end = Some(page.error);
            delete(self.api.clone(), self.name.clone()).await;
        } else {
            self.wanted += 1;
            let patch = Patch::Merge(json!({"spec": {"page": self.wanted}}));
            call(self.api.patch_metadata(&self.name, &PatchParams::default(), &patch)).await?;
        }
        Ok(Some(zstd::bulk::decompress(&BASE64_STANDARD.decode(page.data)?, PAGE_BYTES + PIECE_BYTES)?))
    }

    /// The whole answer, which is JSON.
    pub async fn parse<T: DeserializeOwned>(mut self) -> anyhow::Result<T> {
        let mut json = Vec::new();
        while let Some(bytes) = self.next().await? {
            json.extend(bytes);
        }
        let unread = || format!("cannot read the answer of {}; is it of another release?", K::ANSWERER);
        serde_json::from_slice(&json).with_context(unread)
    }

    async fn page(&mut self) -> anyhow::Result<Page> {
        let (deadline, mut cause) = (Instant::now() + PATIENCE, "is it running?".to_owned());
        while let Ok(Some(change)) = timeout_at(deadline, self.changes.next()).await {
            match change.map(|question| question.map(|mut question| question.take_page())) {
                Ok(Some(Some(page))) if page.number == self.wanted => return Ok(page),
                Ok(Some(_)) => {}
                Ok(None) => bail!("{} gave up waiting for its answer to be read", K::ANSWERER),
                Err(error) => cause = error.to_string(),
            }
        }
        bail!("{} did not answer within {PATIENCE:?}: {cause}", K::ANSWERER)
    }
}

impl<K: Question> Drop for Asked<K> {
    fn drop(&mut self) {
        if self.end.is_none() {
            tokio::spawn(delete(self.api.clone(), self.name.clone()));
        }
    }
}

/// Takes an answer's bytes, no faster than the asker reads them.
pub struct Sink(mpsc::Sender<anyhow::Result<Vec<u8>>>);

impl Sink {
    pub async fn send(&self, bytes: &[u8]) -> anyhow::Result<()> {
        for piece in bytes.chunks(PIECE_BYTES) {
            self.0.send(Ok(piece.to_vec())).await.ok().context("the asker has gone")?;
        }
        Ok(())
    }
}

/// Answers every question of one kind, in all namespaces, for ever. An error of `answer` goes to the asker.
pub async fn serve<K: Question, F>(client: Client, answer: impl Fn(K, Sink) -> F)
where
    F: Future<Output = anyhow::Result<()>> + Send + 'static,
{
    let all = Api::<DeserializeGuard<K>>::all(client.clone());
    let mut events = watcher(all, watcher::Config::default().page_size(20)).default_backoff().boxed();
    let mut open = HashMap::<String, watch::Sender<u32>>::new();
    let mut turns = HashMap::<String, Weak<Semaphore>>::new();
    let mut tasks = JoinSet::new();
    loop {
        let event = tokio::select! {
            Some(event) = events.next() => event,
            Some(_) = tasks.join_next() => {
                open.retain(|_, wanted| !wanted.is_closed());
                turns.retain(|_, turn| turn.strong_count() > 0);
                continue;
            }
        };
        let mut question = match event {
            Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => match object.0 {
                Ok(question) => question,
                Err(_) => continue,
            },
            Ok(watcher::Event::Delete(object)) => {
                open.remove(&object.uid().unwrap_or_default());
                continue;
            }
            Ok(_) => continue,
            Err(error) => {
                tracing::warn!(kind = %K::kind(&()), "cannot watch: {error}");
                continue;
            }
        };
        let uid = question.uid().unwrap_or_default();
        if let Some(wanted) = open.get(&uid) {
            wanted.send_replace(question.wanted());
            continue;
        }

        let (name, namespace) = (question.name_any(), question.namespace().unwrap_or_default());
        let turn = turns.get(&namespace).and_then(Weak::upgrade);
        let turn = turn.unwrap_or_else(|| Arc::new(Semaphore::new(AT_ONCE)));
        turns.insert(namespace.clone(), Arc::downgrade(&turn));
        let (wanted, follows) = watch::channel(question.wanted());
        open.insert(uid, wanted);

        let first = question.take_page().map_or(0, |page| page.number.saturating_add(1));
        let (sender, pieces) = mpsc::channel(PAGE_BYTES / PIECE_BYTES);
        let answering = answer(question, Sink(sender.clone()));
        let answering = async move {
            ensure!(first == 0, "{} was restarted: ask again", K::ANSWERER);
            let crowded = || format!("this namespace has {AT_ONCE} questions open: try again later");
            let _turn = timeout(PATIENCE, turn.acquire()).await.with_context(crowded)??;
            answering.await
        };
        let api = Api::<K>::namespaced(client.clone(), &namespace);
        tasks.spawn(async move {
            let producing = async move {
                if let Err(error) = answering.await {
                    let _ = sender.send(Err(error)).await;
                }
            };
            tokio::select! {
                _ = write_pages(&api, &name, first, follows, pieces) => {}
                () = producing.then(|()| std::future::pending()) => {}
            }
            delete(api, name).await;
        });
    }
}

/// Returns once the asker has gone.
async fn write_pages<K: Question>(
    api: &Api<K>,
    name: &str,
    first: u32,
    mut wanted: watch::Receiver<u32>,
    mut pieces: mpsc::Receiver<anyhow::Result<Vec<u8>>>,
) -> anyhow::Result<()> {
    for number in first..u32::MAX {
        timeout(PATIENCE, wanted.wait_for(|&wanted| wanted >= number)).await??;
        let page = gather(number, &mut pieces).await?;
        let patch = Patch::Merge(json!({"status": page}));
        call(api.patch_status(name, &PatchParams::default(), &patch)).await?;
        if page.last {
            timeout(PATIENCE, wanted.wait_for(|_| false)).await??;
        }
    }
    Ok(())
}

async fn gather(number: u32, pieces: &mut mpsc::Receiver<anyhow::Result<Vec<u8>>>) -> anyhow::Result<Page> {
    let (mut page, mut bytes) = (Page { number, ..Page::default() }, Vec::new());
    let mut deadline = Instant::now() + HEARTBEAT;
    while !page.last && bytes.len() < PAGE_BYTES {
        match timeout_at(deadline, pieces.recv()).await {
            Ok(Some(Ok(piece))) => bytes.extend(piece),
            Ok(Some(Err(error))) => {
                (page.last, page.error) = (true, clean(&format!("{error:#}"), MESSAGE_LIMIT))
            }
            Ok(None) => page.last = true,
            Err(_) => break,
        }
        deadline = deadline.min(Instant::now() + GATHER);
    }
    Ok(Page { data: BASE64_STANDARD.encode(zstd::bulk::compress(&bytes, 1)?), ..page })
}
