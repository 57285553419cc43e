//! A site's object store, as its agent sees it. Each call is one try.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use object_store::path::Path;
use object_store::{GetOptions, GetResult, ObjectMeta, PutMode, PutOptions};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::credentials::{Bucket, connect};
use super::{Credentials, Error, Keys, Location, Result, lock};
use crate::api::{RunRef, StoreRef};

/// How long a signed URL works, unless the credentials that signed it end sooner.
pub const LINK_LIFETIME: Duration = Duration::from_secs(3600);
/// How long a reading of the Secret is relied on.
const KEYS_LIFETIME: Duration = Duration::from_secs(30);
/// The same, while the Secret is absent or the store is failing.
const SUSPECT_KEYS_LIFETIME: Duration = Duration::from_secs(2);

/// Who will use a signed URL, which decides the address in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Audience {
    ThisSite,
    OtherSites,
}

pub struct Store {
    settings: std::sync::Mutex<StoreRef>,
    credentials: Credentials,
    session: Mutex<Session>,
}

struct Session {
    keys: Result<Keys>,
    read_at: Option<Instant>,
    suspect: bool,
    /// Grows whenever the keys or the settings change.
    edition: u64,
    buckets: HashMap<(String, Audience), Arc<dyn Bucket>>,
}

impl Store {
    pub fn new(settings: StoreRef, credentials: Credentials) -> Self {
        let session = Session {
            keys: Ok(Keys::new()),
            read_at: None,
            suspect: false,
            edition: 0,
            buckets: HashMap::new(),
        };
        Self { settings: settings.into(), credentials, session: Mutex::new(session) }
    }

    /// Reaches the same objects in another way from now on.
    pub async fn reconfigure(&self, settings: &StoreRef) {
        let mut session = self.session.lock().await;
        if std::mem::replace(&mut *lock(&self.settings), settings.clone()) != *settings {
            session.read_at = None;
            session.edition += 1;
            session.buckets.clear();
        }
    }

    pub(super) fn root(&self) -> Result<Location> {
        lock(&self.settings).url.parse()
    }

    /// The prefix of a run's private data at this site.
    pub fn run_prefix(&self, run: &RunRef) -> Result<Location> {
        let RunRef { namespace, uid, data_center, .. } = run;
        if let Some(name) =
            [namespace, uid, data_center].iter().find(|name| name.is_empty() || name.contains('/'))
        {
            return Err(Error::Unsupported(format!(
                "{name:?} cannot be a run's namespace, UID or DataCenter"
            )));
        }
        self.root()?.join(format_args!("{namespace}/.stowage/runs/{uid}/{data_center}"))
    }

    async fn session(&self) -> tokio::sync::MutexGuard<'_, Session> {
        let mut session = self.session.lock().await;
        let suspect = session.suspect || session.keys.is_err() || session.buckets.is_empty();
        let lifetime = if suspect { SUSPECT_KEYS_LIFETIME } else { KEYS_LIFETIME };
        if session.read_at.is_none_or(|time| time.elapsed() > lifetime) {
            let secret = lock(&self.settings).secret.clone();
            let keys = (self.credentials)(secret).await;
            // Work goes on with the last keys while the API server is away.
            let keep = matches!(keys, Err(Error::Unavailable(_))) && !session.buckets.is_empty();
            if !keep && keys != session.keys {
                session.keys = keys;
                session.edition += 1;
                session.buckets.clear();
            }
            (session.read_at, session.suspect) = (Some(Instant::now()), false);
        }
        session
    }

    /// Whether other sites reach the store over plain HTTP.
    pub(super) fn is_plain_outside(&self) -> bool {
        self.endpoint(Audience::OtherSites).is_some_and(|endpoint| endpoint.starts_with("http:"))
    }

    pub(super) fn endpoint(&self, audience: Audience) -> Option<String> {
        let settings = lock(&self.settings);
        let external = settings.external_endpoint.as_ref().filter(|_| audience == Audience::OtherSites);
        external.or(settings.endpoint.as_ref()).cloned()
    }

    /// Changes when the credentials or the settings do, after which URLs signed earlier may stop working.
    pub async fn edition(&self) -> u64 {
        self.session().await.edition
    }

    pub(super) async fn client(&self, at: &Location, audience: Audience) -> Result<Arc<dyn Bucket>> {
        let mut session = self.session().await;
        let key = (at.bucket.clone(), audience);
        if let Some(bucket) = session.buckets.get(&key) {
            return Ok(bucket.clone());
        }
        let keys = session.keys.as_ref().map_err(|error| Error::Unavailable(error.to_string()))?;
        let endpoint = self.endpoint(audience);
        let bucket = connect(&lock(&self.settings), keys, &at.bucket, endpoint.as_deref())?;
        session.buckets.insert(key, bucket.clone());
        Ok(bucket)
    }

    pub(super) async fn bucket(&self, at: &Location) -> Result<Arc<dyn Bucket>> {
        self.client(at, Audience::ThisSite).await
    }

    /// Words a failure, and has the Secret read again soon, in case it was rotated.
    pub(super) fn failure(&self, verb: &str, at: &Location, error: &object_store::Error) -> Error {
        if let Ok(mut session) = self.session.try_lock() {
            session.suspect = true;
        }
        match error {
            object_store::Error::InvalidPath { source } => {
                Error::Unsupported(format!("{at} holds an object whose name cannot be used: {source}"))
            }
            _ => Error::unavailable(format_args!("{verb} {at}"), error),
        }
    }

    /// A URL with which anyone can do `method` on one object, for [`LINK_LIFETIME`].
    pub async fn sign(&self, method: Method, at: &Location, audience: Audience) -> Result<String> {
        let url = self.client(at, audience).await?.signed_url(method, &at.key, LINK_LIFETIME).await;
        url.map(String::from).map_err(|error| self.failure("sign a URL for", at, &error))
    }

    pub async fn get(&self, at: &Location) -> Result<Option<Bytes>> {
        let Some(found) = self.open(at, GetOptions::default()).await? else { return Ok(None) };
        found.bytes().await.map(Some).map_err(|error| self.failure("read", at, &error))
    }

    pub(super) async fn head(&self, at: &Location) -> Result<Option<GetResult>> {
        if at.key.is_root() {
            return Ok(None);
        }
        self.open(at, GetOptions::default().with_head(true)).await
    }

    async fn open(&self, at: &Location, options: GetOptions) -> Result<Option<GetResult>> {
        match self.bucket(at).await?.get_opts(&at.key, options).await {
            Ok(found) => Ok(Some(found)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.failure("read", at, &error)),
        }
    }

    pub async fn put(&self, at: &Location, bytes: Bytes) -> Result<()> {
        self.put_with(at, bytes.into(), PutMode::Overwrite.into()).await
    }

    /// With [`PutMode::Create`], an object that is already there is [`Error::Taken`].
    pub(super) async fn put_with(
        &self,
        at: &Location,
        body: object_store::PutPayload,
        options: PutOptions,
    ) -> Result<()> {
        match self.bucket(at).await?.put_opts(&at.key, body, options).await {
            Ok(_) => Ok(()),
            Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => {
                Err(Error::Taken(format!("{at} already exists")))
            }
            Err(error) => Err(self.failure("write", at, &error)),
        }
    }

    /// Every object below a prefix, in no order.
    pub async fn list<'a>(&'a self, prefix: &'a Location) -> Result<BoxStream<'a, Result<ObjectMeta>>> {
        let objects = self.bucket(prefix).await?.list(Some(&prefix.key));
        Ok(objects.map_err(|error| self.failure("list", prefix, &error)).boxed())
    }

    pub async fn delete(&self, at: &Location) -> Result<()> {
        self.delete_keys(at, vec![at.key.clone()]).await
    }

    /// Deletes the objects below a prefix, except those whose relative path `keep` accepts.
    pub async fn delete_below(&self, prefix: &Location, keep: impl Fn(&str) -> bool) -> Result<()> {
        let mut pages = self.list(prefix).await?.chunks(1000);
        while let Some(page) = pages.next().await {
            let mut keys = page.into_iter().map(|object| Ok(object?.location)).collect::<Result<Vec<_>>>()?;
            keys.retain(|key| !keep(prefix.relative(key)));
            self.delete_keys(prefix, keys).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_keys(&self, near: &Location, keys: Vec<Path>) -> Result<()> {
        let mut outcomes = self.bucket(near).await?.delete_stream(stream::iter(keys).map(Ok).boxed());
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(self.failure("delete", near, &error)),
            }
        }
        Ok(())
    }
}
