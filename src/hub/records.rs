//! Run records, as ConfigMaps in the hub's own namespace, where no tenant can edit them.
//!
//! A record has a head, named after its Workflow's UID, that holds the first chunk and names the others. Those
//! are written first, under names from their content, so replacing the head switches all at once. The head is
//! replaced with its `resourceVersion`, which fences out a former leader.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use anyhow::Context;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DeleteParams, ListParams, ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use super::calls::{CONFLICT, NOT_FOUND, timely, unless};
use super::statement::Statement;
use crate::run::Record;

/// The label that says what a ConfigMap of the hub's is.
pub const PART: &str = "stowage.dev/part";
const HEAD: &str = "run";
const CHUNK: &str = "chunk";
/// On a chunk: the UID of its Workflow.
const OWNER: &str = "stowage.dev/workflow-uid";
/// On a head: the [`Statement`], and the names of the further chunks.
const STATEMENT: &str = "stowage.dev/statement";
const CHUNKS: &str = "stowage.dev/chunks";
const KEY: &str = "record";
const CHUNK_BYTES: usize = 700 << 10;
const PAGE: u32 = 200;

pub fn config_map(name: &str, part: &str) -> ConfigMap {
    let labels = Some([(PART.to_owned(), part.to_owned())].into());
    ConfigMap {
        metadata: ObjectMeta { name: Some(name.to_owned()), labels, ..ObjectMeta::default() },
        ..ConfigMap::default()
    }
}

#[derive(Clone)]
struct Head {
    statement: Statement,
    version: Option<String>,
    chunks: Vec<String>,
}

impl Head {
    fn read(metadata: &ObjectMeta) -> anyhow::Result<Self> {
        let annotation =
            |key: &str| metadata.annotations.as_ref().and_then(|all| all.get(key)).map_or("", String::as_str);
        let name = metadata.name.as_deref().unwrap_or_default();
        Ok(Self {
            statement: Statement::parse(annotation(STATEMENT))
                .with_context(|| format!("ConfigMap {name}: {STATEMENT}"))?,
            version: metadata.resource_version.clone(),
            chunks: annotation(CHUNKS).split_whitespace().map(str::to_owned).collect(),
        })
    }
}

pub struct Records {
    api: Api<ConfigMap>,
    /// By the Workflow's UID.
    heads: Mutex<HashMap<String, Head>>,
}

fn head_name(uid: &str) -> String {
    format!("{HEAD}-{uid}")
}

impl Records {
    pub async fn open(client: &Client, namespace: &str) -> anyhow::Result<Self> {
        let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
        let mut params = ListParams::default().labels(&format!("{PART}={HEAD}")).limit(PAGE);
        let mut heads = HashMap::new();
        loop {
            let page = timely(api.list_metadata(&params)).await?;
            for object in &page.items {
                match (object.name_any().strip_prefix(&head_name("")), Head::read(&object.metadata)) {
                    (Some(uid), Ok(head)) => _ = heads.insert(uid.to_owned(), head),
                    (_, unread) => {
                        tracing::error!(name = object.name_any(), "unreadable run record: {:?}", unread.err())
                    }
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(Self { api, heads: Mutex::new(heads) });
            }
        }
    }

    /// An id that lasts as long as the records do.
    pub async fn installation(&self) -> anyhow::Result<String> {
        const NAME: &str = "stowage-installation";
        unless(
            CONFLICT,
            timely(self.api.create(&PostParams::default(), &config_map(NAME, "installation"))).await,
        )?;
        timely(self.api.get_metadata(NAME)).await?.uid().context("the API server gave no UID")
    }

    pub fn uids(&self) -> Vec<String> {
        super::lock(&self.heads).keys().cloned().collect()
    }

    pub fn statements(&self) -> Vec<Statement> {
        super::lock(&self.heads).values().map(|head| head.statement.clone()).collect()
    }

    /// As this hub last read or wrote it.
    pub fn statement(&self, uid: &str) -> Option<Statement> {
        super::lock(&self.heads).get(uid).map(|head| head.statement.clone())
    }

    /// As it is stored now.
    pub async fn stored_statement(&self, uid: &str) -> anyhow::Result<Option<Statement>> {
        let object = unless(NOT_FOUND, timely(self.api.get_metadata(&head_name(uid))).await)?;
        object.map(|object| Ok(Head::read(&object.metadata)?.statement)).transpose()
    }

    /// The inner error means that trying again will not help.
    pub async fn load(&self, uid: &str) -> anyhow::Result<Option<anyhow::Result<Record>>> {
        let Some(object) = unless(NOT_FOUND, timely(self.api.get(&head_name(uid))).await)? else {
            super::lock(&self.heads).remove(uid);
            return Ok(None);
        };
        let head = match Head::read(&object.metadata) {
            Ok(head) => head,
            Err(error) => return Ok(Some(Err(error))),
        };
        super::lock(&self.heads).insert(uid.to_owned(), head.clone());
        self.assemble(object, &head).await.map(Some)
    }

    /// Reads a record that another task may be saving. Unlike [`Self::load`], it leaves the fence as it is.
    pub async fn peek(&self, uid: &str) -> anyhow::Result<Option<Record>> {
        let mut failed_at = None;
        while let Some(object) = unless(NOT_FOUND, timely(self.api.get(&head_name(uid))).await)? {
            let head = Head::read(&object.metadata)?;
            match self.assemble(object, &head).await? {
                // A save may have replaced the chunks meanwhile.
                Err(_) if failed_at != head.version => failed_at = head.version,
                read => return read.map(Some),
            }
        }
        Ok(None)
    }

    async fn assemble(&self, object: ConfigMap, head: &Head) -> anyhow::Result<anyhow::Result<Record>> {
        let content = |object: ConfigMap| {
            object.binary_data.and_then(|mut data| data.remove(KEY)).unwrap_or_default().0
        };
        let mut bytes = content(object);
        for name in &head.chunks {
            bytes.extend(
                unless(NOT_FOUND, timely(self.api.get(name)).await)?.map(content).unwrap_or_default(),
            );
        }
        Ok(tokio::task::spawn_blocking(move || Ok(Record::decode(&bytes)?)).await?)
    }

    pub async fn save(&self, uid: &str, statement: Statement, bytes: &[u8]) -> anyhow::Result<()> {
        let filled = |name: &str, part: &str, bytes: &[u8]| ConfigMap {
            binary_data: Some([(KEY.to_owned(), ByteString(bytes.to_vec()))].into()),
            ..config_map(name, part)
        };
        let (params, old) = (PostParams::default(), super::lock(&self.heads).get(uid).cloned());
        let (first, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES));
        let mut chunks = Vec::new();
        for piece in rest.chunks(CHUNK_BYTES) {
            let name = format!("{}-{}", head_name(uid), &blake3::hash(piece).to_hex()[..16]);
            if !old.as_ref().is_some_and(|old| old.chunks.contains(&name)) {
                let mut chunk = filled(&name, CHUNK, piece);
                chunk.labels_mut().insert(OWNER.to_owned(), uid.to_owned());
                unless(CONFLICT, timely(self.api.create(&params, &chunk)).await)?;
            }
            chunks.push(name);
        }

        let mut object = filled(&head_name(uid), HEAD, first);
        let annotations = [(STATEMENT, serde_json::to_string(&statement)?), (CHUNKS, chunks.join(" "))];
        object.metadata.annotations =
            Some(BTreeMap::from(annotations.map(|(key, value)| (key.to_owned(), value))));
        object.metadata.resource_version = old.as_ref().and_then(|old| old.version.clone());
        let written = match &old {
            Some(_) => timely(self.api.replace(&head_name(uid), &params, &object)).await?,
            None => timely(self.api.create(&params, &object)).await?,
        };
        let outdated: Vec<_> =
            old.into_iter().flat_map(|old| old.chunks).filter(|name| !chunks.contains(name)).collect();
        let head = Head { statement, version: written.resource_version(), chunks };
        super::lock(&self.heads).insert(uid.to_owned(), head);
        for name in outdated {
            self.remove(&name).await?;
        }
        Ok(())
    }

    /// Chunks go first, so that a hub that stops half way still finds the head, and tries again.
    pub async fn delete(&self, uid: &str) -> anyhow::Result<()> {
        let selector = ListParams::default().labels(&format!("{OWNER}={uid}"));
        for chunk in timely(self.api.list_metadata(&selector)).await? {
            self.remove(&chunk.name_any()).await?;
        }
        self.remove(&head_name(uid)).await?;
        super::lock(&self.heads).remove(uid);
        Ok(())
    }

    async fn remove(&self, name: &str) -> anyhow::Result<()> {
        unless(NOT_FOUND, timely(self.api.delete(name, &DeleteParams::default())).await).map(drop)
    }
}
