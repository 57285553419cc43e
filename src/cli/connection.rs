//! kubectl's flags for reaching a cluster, and the calls that several commands make there.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde::de::DeserializeOwned;

use crate::api::{
    DataQuery, DataQuerySpec, Duration, Query, QuerySpec, Source, StoreRequest, Topic, Workflow,
};
use crate::exchange::{Asked, plain};

const HEADING: &str = "Cluster";

/// Who is asking. `join` takes these alone, as it talks to two clusters.
#[derive(Clone, clap::Args)]
pub struct Credentials {
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config.
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    kubeconfig: Option<PathBuf>,
    /// The user to impersonate.
    #[arg(long = "as", value_name = "USER", help_heading = HEADING)]
    impersonate: Option<String>,
    /// A group to impersonate. May be repeated.
    #[arg(long = "as-group", value_name = "GROUP", requires = "impersonate", help_heading = HEADING)]
    groups: Vec<String>,
    /// How long to wait for the answer to one request.
    #[arg(long, value_name = "DURATION", default_value = "1m", help_heading = HEADING)]
    request_timeout: Duration,
}

#[derive(clap::Args)]
pub struct Connection {
    /// The Workflow's namespace. Defaults to the context's.
    #[arg(short, long, help_heading = HEADING)]
    pub namespace: Option<String>,
    /// The kubeconfig context of the hub. Defaults to the current one.
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    context: Option<String>,
    /// The kubeconfig cluster, in place of the context's.
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    cluster: Option<String>,
    /// The kubeconfig user, in place of the context's.
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    user: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
}

impl Credentials {
    pub fn contexts(&self) -> anyhow::Result<Kubeconfig> {
        self.kubeconfig
            .as_ref()
            .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
            .context("cannot read the kubeconfig")
    }

    /// A timeout of 0 is none, as with kubectl.
    pub async fn in_time<T>(&self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        if self.request_timeout.seconds() == 0.0 {
            return Ok(work.await);
        }
        let ended = tokio::time::timeout(self.request_timeout.into(), work).await;
        ended.ok().with_context(|| format!("the cluster did not answer within {}", self.request_timeout))
    }

    pub async fn connect(&self, options: KubeConfigOptions) -> anyhow::Result<Client> {
        let in_a_pod =
            || Config::incluster().ok().filter(|_| self.kubeconfig.is_none() && options.context.is_none());
        let mut config = match self.contexts() {
            Ok(contexts) => configure(contexts, &options).await?,
            Err(error) => in_a_pod().ok_or(error)?,
        };
        if self.impersonate.is_some() {
            config.auth_info.impersonate.clone_from(&self.impersonate);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        config.default_retry = false;
        Ok(config.try_into()?)
    }
}

async fn configure(contexts: Kubeconfig, options: &KubeConfigOptions) -> anyhow::Result<Config> {
    let name = options.context.as_ref().or(contexts.current_context.as_ref());
    let name = name.context("the kubeconfig has no current context")?;
    let mut names = contexts.contexts.iter().map(|context| &context.name);
    if !names.clone().contains(name) {
        bail!("the kubeconfig has no context {name}: it has {}", names.join(", "));
    }
    Ok(Config::from_custom_kubeconfig(contexts, options).await?)
}

impl Connection {
    /// Connects to the hub, and waits for `work`. `stated` is the namespace that a manifest names.
    pub fn run<T>(
        &self,
        stated: Option<&str>,
        work: impl AsyncFnOnce(&Session) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let namespace = self.namespace_of(stated)?;
        let (context, cluster, user) = (self.context.clone(), self.cluster.clone(), self.user.clone());
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let client = self.credentials.connect(KubeConfigOptions { context, cluster, user }).await?;
            let namespace = namespace.unwrap_or_else(|| client.default_namespace().to_owned());
            work(&Session { client, namespace, credentials: self.credentials.clone() }).await
        })
    }

    /// As with kubectl, `--namespace` may not contradict a manifest.
    pub fn namespace_of(&self, stated: Option<&str>) -> anyhow::Result<Option<String>> {
        if let (Some(flag), Some(stated)) = (&self.namespace, stated) {
            ensure!(flag == stated, "the manifest names namespace {stated}, and --namespace names {flag}");
        }
        Ok(self.namespace.clone().or(stated.map(str::to_owned)))
    }
}

/// The hub's cluster, and a namespace in it.
#[derive(Clone)]
pub struct Session {
    pub client: Client,
    pub namespace: String,
    credentials: Credentials,
}

impl Session {
    pub fn workflows(&self) -> Api<Workflow> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        self.credentials.in_time(request).await?.map_err(plain)
    }

    pub async fn workflow(&self, name: &str) -> anyhow::Result<Workflow> {
        let found = self.call(self.workflows().get_opt(name)).await?;
        found.with_context(|| format!("namespace {} has no Workflow {name:?}", self.namespace))
    }

    pub async fn ask(&self, spec: QuerySpec) -> anyhow::Result<Asked<Query>> {
        self.credentials
            .in_time(Asked::new(self.client.clone(), &self.namespace, Query::new("", spec)))
            .await?
    }

    /// Has the hub pass a request on to a DataCenter's agent.
    pub async fn request<T: DeserializeOwned>(
        &self,
        place: Source,
        request: StoreRequest,
    ) -> anyhow::Result<T> {
        let query = DataQuery::new("", DataQuerySpec { place, request, page: 0 });
        self.credentials
            .in_time(Asked::new(self.client.clone(), &self.namespace, query))
            .await??
            .parse()
            .await
    }

    /// The hub's whole answer. `workflow` is empty for a topic that concerns none.
    pub async fn read<T: DeserializeOwned>(&self, topic: Topic, workflow: &str) -> anyhow::Result<T> {
        self.ask(QuerySpec { topic, workflow: workflow.to_owned(), ..QuerySpec::default() })
            .await?
            .parse()
            .await
    }
}

/// A Workflow's name, bare or as kubectl prints it.
pub fn workflow_name(text: &str) -> anyhow::Result<String> {
    const KINDS: [&str; 5] =
        ["swf", "workflow", "workflows", "workflow.stowage.dev", "workflows.stowage.dev"];
    let name = text.split_once('/').filter(|(kind, _)| KINDS.contains(kind)).map_or(text, |(_, name)| name);
    ensure!(crate::api::labels::is_object_name(name), "expected the name of a Workflow");
    Ok(name.to_owned())
}

/// As kubectl prints it.
pub fn reference(workflow: &Workflow) -> String {
    format!("workflow.stowage.dev/{}", workflow.name_any())
}
