//! A run at one site: a bucket of its own behind two proxies, a catalog, and the agent's driver for replicas.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures::TryStreamExt;
use object_store::client::HttpRequest;
use stowage::agent::replica::Replicas;
use stowage::agent::{Batch, Driver, Reporter};
use stowage::api::{
    DatasetReplica, DatasetReplicaSpec, Id, Orders, ReplicaItem, Report, Role, RunRef, StoreRef,
};
use stowage::storage::{
    BatchId, Catalog, Commit, Links, Location, Manifest, Result, Store, Transfer, Upload,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::azurite::Azurite;
use crate::proxy::Proxy;
use crate::server::{self, Minio};

static MINIO: LazyLock<Minio> = LazyLock::new(Minio::start);
static AZURITE: LazyLock<Azurite> = LazyLock::new(Azurite::start);
/// Less than the larger test datasets.
const BUDGET: usize = 16 << 20;

pub struct Site {
    pub run: RunRef,
    pub catalog: Arc<Catalog>,
    pub transfer: Arc<Transfer>,
    pub fenced: CancellationToken,
    /// Between the site and its store.
    pub inside: Arc<Proxy>,
    /// Between other sites and the store.
    pub outside: Arc<Proxy>,
    /// The store with no proxy, for the test's own use.
    pub direct: Arc<Store>,
    scratch: tempfile::TempDir,
}

pub struct Puts<'a>(pub &'a Catalog, pub Upload);

impl Links for Puts<'_> {
    async fn link(&self, chunk: usize) -> Result<String> {
        self.0.put_link(self.1, chunk).await
    }
}

struct Gets<'a>(&'a Catalog, &'a Manifest);

impl Links for Gets<'_> {
    async fn link(&self, chunk: usize) -> Result<String> {
        self.0.get_link(self.1, chunk).await
    }
}

pub fn is_azure() -> bool {
    std::env::var_os("AZURITE").is_some()
}

/// The batch that the tests' tasks belong to.
pub fn binding() -> BatchId {
    BatchId::of("binding")
}

pub fn commit(batch: BatchId, task: Id) -> Commit {
    Commit { batch, task, attempt: 0, start: 1, end: 2, sizes: Vec::new(), lists: Vec::new() }
}

impl Site {
    pub async fn new() -> Self {
        let (bucket, address) = match is_azure() {
            true => (AZURITE.bucket().await, &AZURITE.0.address),
            false => (MINIO.bucket().await, &MINIO.0.address),
        };
        let (inside, outside) = (Proxy::start(address).await, Proxy::start(address).await);
        let [endpoint, external_endpoint] = [&inside, &outside].map(|proxy| {
            bucket
                .endpoint
                .as_ref()
                .map(|direct| direct.replace(&format!("http://{address}"), &proxy.endpoint))
        });
        let store = StoreRef { endpoint, external_endpoint, ..bucket.clone() };
        let run = RunRef {
            uid: "run".into(),
            namespace: "tenant".into(),
            workflow: "w".into(),
            data_center: "dc".into(),
            store,
        };
        let fenced = CancellationToken::new();
        let catalog = Catalog::open(server::store(&run.store), &run, fenced.clone(), |_| {}).await.unwrap();
        let (transfer, scratch) = (Arc::new(Transfer::new(BUDGET)), tempfile::tempdir().unwrap());
        Self { run, catalog, transfer, fenced, inside, outside, direct: server::store(&bucket), scratch }
    }

    /// Opens the catalog as a new agent would, and returns the old agent's.
    pub async fn restart(&mut self) -> Arc<Catalog> {
        let store = server::store(&self.run.store);
        std::mem::replace(
            &mut self.catalog,
            Catalog::open(store, &self.run, CancellationToken::new(), |_| {}).await.unwrap(),
        )
    }

    /// A local path at which there is nothing yet.
    pub fn path(&self) -> PathBuf {
        self.scratch.path().join(format!("{:x}", rand::random::<u64>()))
    }

    pub fn at(&self, key: &str) -> Location {
        self.url(key).parse().unwrap()
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.run.store.url)
    }

    pub async fn put(&self, key: &str, bytes: impl Into<bytes::Bytes>) {
        self.direct.put(&self.at(key), bytes.into()).await.unwrap();
    }

    pub async fn get(&self, key: &str) -> Option<Vec<u8>> {
        self.direct.get(&self.at(key)).await.unwrap().map(Vec::from)
    }

    /// The keys below a prefix, relative to it and sorted.
    pub async fn keys(&self, prefix: &str) -> Vec<String> {
        let at = self.at(prefix);
        let objects = self.direct.list(&at).await.unwrap();
        let mut keys: Vec<String> = objects
            .map_ok(|object| object.location.as_ref()[prefix.len() + 1..].into())
            .try_collect()
            .await
            .unwrap();
        keys.sort();
        keys
    }

    /// The objects that hold the run's datasets.
    pub async fn data(&self) -> Vec<String> {
        self.keys("tenant/.stowage/runs/run/dc/data").await
    }

    /// Commits what is at `path` as the output of a task of the same id.
    pub async fn produce(&self, id: Id, path: &Path) {
        let upload = Upload::new(binding());
        let manifest = self.transfer.pack(path, &Puts(&self.catalog, upload)).await.unwrap();
        let replica = self.catalog.keep(upload, manifest).await.unwrap();
        self.catalog.commit(commit(binding(), id), vec![(id, replica)]).await.unwrap();
    }

    pub async fn produce_file(&self, id: Id, bytes: &[u8]) {
        let path = self.path();
        crate::files::write(&path, bytes, 0o644);
        self.produce(id, &path).await;
    }

    pub async fn manifest(&self, id: Id) -> Arc<Manifest> {
        self.catalog.manifest(&self.catalog.dataset(id).unwrap()).await.unwrap()
    }

    /// Fetches a dataset as a stager would.
    pub async fn stage(&self, id: Id) -> Result<PathBuf> {
        let (manifest, path) = (self.manifest(id).await, self.path());
        self.transfer.unpack(&manifest, &path, &Gets(&self.catalog, &manifest)).await.map(|()| path)
    }

    pub async fn read(&self, id: Id) -> Vec<u8> {
        std::fs::read(self.stage(id).await.unwrap()).unwrap()
    }

    pub fn item(&self, id: Id, key: &str) -> ReplicaItem {
        ReplicaItem { id, name: format!("dataset-{id}"), url: Some(self.url(key)), ..ReplicaItem::default() }
    }

    /// Runs a DatasetReplica. Batches of one name are one object. A loan is from the run that the site began with.
    pub fn start(&self, name: &str, role: Role, datasets: Vec<ReplicaItem>, orders: Orders) -> Running {
        let mut object = DatasetReplica::new(
            name,
            DatasetReplicaSpec {
                run: self.run.clone(),
                role,
                datasets,
                orders,
                ..DatasetReplicaSpec::default()
            },
        );
        object.spec.lender = (role == Role::Loan).then(|| "run".into());
        object.metadata.generation = Some(1);
        let (generations, object) = watch::channel(Arc::new(object));
        let report = Reporter::new(Report::default());
        let batch =
            Batch { id: BatchId::of(name), object, catalog: self.catalog.clone(), report: report.clone() };
        let driver = Replicas::new(self.transfer.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(async move { driver.run(batch).await.unwrap() }));
        Running { generations, report, _task: task }
    }

    /// Runs a batch of one item until it settles.
    pub async fn settle(&self, name: &str, role: Role, item: ReplicaItem) -> Report {
        self.start(name, role, vec![item], Orders::default()).settled().await
    }
}

pub struct Running {
    pub generations: watch::Sender<Arc<DatasetReplica>>,
    pub report: Reporter,
    _task: AbortOnDropHandle<()>,
}

pub fn order(generations: &watch::Sender<Arc<DatasetReplica>>, change: impl FnOnce(&mut Orders)) {
    generations.send_modify(|object| {
        let object = Arc::make_mut(object);
        object.metadata.generation = object.metadata.generation.map(|generation| generation + 1);
        change(&mut object.spec.orders);
    });
}

impl Running {
    pub fn order(&self, change: impl FnOnce(&mut Orders)) {
        order(&self.generations, change);
    }

    /// The first report that meets the condition under the newest orders.
    pub async fn until(&self, condition: impl Fn(&Report) -> bool) -> Report {
        let current = |report: &Report| {
            Some(report.observed_generation) == self.generations.borrow().metadata.generation
        };
        eventually(async || Some(self.report.current()).filter(|report| current(report) && condition(report)))
            .await
            .unwrap_or_else(|| panic!("it never came to that: {:#?}", self.report.current()))
    }

    pub async fn settled(&self) -> Report {
        self.until(|report| report.settled).await
    }
}

/// `None` after two minutes.
pub async fn eventually<T>(check: impl AsyncFn() -> Option<T>) -> Option<T> {
    let poll = async {
        loop {
            if let Some(value) = check().await {
                return value;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.ok()
}

/// Sends a request that has been signed and has no body, and requires success.
pub async fn send(request: &HttpRequest) -> reqwest::Response {
    let call = crate::server::client().request(request.method().clone(), request.uri().to_string());
    call.headers(request.headers().clone()).send().await.unwrap().error_for_status().unwrap()
}
