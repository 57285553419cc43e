//! `stowage join`: makes a DataCenter on the hub, and the narrow kubeconfig with which the hub reaches it.

mod nodes;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use base64::prelude::*;
use itertools::Itertools;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;
use url::{Host, Url};

use super::connection::Credentials;
use crate::api::{CloudProvider, Cluster, DataCenter, DataCenterSpec, DatasetReplica, LocalRef, Pool};
use crate::exchange::plain;
use crate::formats::manifests;

/// The chart makes this Secret beside the agent.
const MEMBER_TOKEN: &str = "stowage-member";
const MANAGER: &str = "stowage-join";

/// Add a DataCenter to the hub, or update one.
///
/// Flags override the manifest or, without one, the DataCenter as it stands. The hub receives the token of the
/// member's `stowage-member` account, and never your own credentials.
#[derive(clap::Args)]
pub struct Args {
    /// The DataCenter's name.
    #[arg(required_unless_present = "filename")]
    name: Option<String>,
    /// A manifest with the DataCenter, or - for standard input.
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// The kubectl context of the member cluster. Leave it out for the hub's own cluster.
    #[arg(long)]
    context: Option<String>,
    /// The address of the member's API server as the hub's pods see it, if the context's will not do.
    #[arg(long, value_name = "URL", requires = "context")]
    server: Option<Url>,
    /// Where the chart is installed in the member.
    #[arg(long, value_name = "NAMESPACE", default_value = "stowage")]
    agent_namespace: String,
    /// The kubectl context of the hub. Defaults to the current one.
    #[arg(long, value_name = "CONTEXT")]
    hub_context: Option<String>,
    /// Where the chart is installed in the hub.
    #[arg(long, value_name = "NAMESPACE", default_value = "stowage")]
    hub_namespace: String,
    /// Print the DataCenter as a manifest, and change nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    site: Site,
    #[command(flatten)]
    credentials: Credentials,
}

#[derive(clap::Args)]
#[command(next_help_heading = "DataCenter")]
struct Site {
    /// The CloudProvider whose prices apply.
    #[arg(long)]
    provider: Option<String>,
    /// The bucket and prefix, as s3://, gs:// or az://.
    #[arg(long, value_name = "URL")]
    storage_url: Option<String>,
    /// The store's address, if it is not the provider's public one.
    #[arg(long, value_name = "URL")]
    storage_endpoint: Option<String>,
    /// The region of an S3 bucket.
    #[arg(long, value_name = "REGION")]
    storage_region: Option<String>,
    /// The Secret with the store's credentials, in the agent's namespace.
    #[arg(long, value_name = "NAME", conflicts_with = "workload_identity")]
    storage_secret: Option<String>,
    /// Use the cloud identity of the agent's service account.
    #[arg(long)]
    workload_identity: bool,
    /// A label for residency rules to match. May be repeated.
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    labels: Vec<(String, String)>,
    /// Give a new DataCenter no pools.
    #[arg(long, conflicts_with = "pools")]
    storage_only: bool,
    /// A pool, added or updated by its name. May be repeated. By default, a new DataCenter's follow its nodes.
    #[arg(long = "pool", value_name = "[NAME=]TYPE:MAX", value_parser = parse_pool)]
    pools: Vec<Pool>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let manifest = self.manifest()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let site = runtime.block_on(self.credentials.in_time(self.join(manifest)))??;
        if self.dry_run {
            return Ok(write!(io::stdout(), "{}", serde_saphyr::to_string(&site)?)?);
        }
        let name = site.name_any();
        Ok(writeln!(io::stdout(), "DataCenter {name} joined. See its health: kubectl get datacenter {name}")?)
    }

    fn manifest(&self) -> anyhow::Result<Option<DataCenter>> {
        let Some(path) = &self.filename else { return Ok(None) };
        let sites = manifests::load(&[path])?.data_centers;
        ensure!(!sites.is_empty(), "{} holds no DataCenter", path.display());
        let names = sites.iter().map(DataCenter::name_any).join(", ");
        let chosen = sites.into_iter().filter(|site| self.name.is_none() || site.metadata.name == self.name);
        let site = chosen.exactly_one();
        site.map(Some).map_err(|_| anyhow!("name one of the DataCenters in {}: {names}", path.display()))
    }

    async fn connect(&self, context: Option<&str>) -> anyhow::Result<Client> {
        self.credentials
            .connect(KubeConfigOptions { context: context.map(Into::into), ..Default::default() })
            .await
    }

    async fn join(&self, manifest: Option<DataCenter>) -> anyhow::Result<DataCenter> {
        let hub = self.connect(self.hub_context.as_deref()).await?;
        let sites = Api::<DataCenter>::all(hub.clone());
        let name = manifest.as_ref().map(DataCenter::name_any).or(self.name.clone()).unwrap_or_default();
        let existing = sites.get_opt(&name).await.map_err(plain);
        let existing =
            existing.context("cannot read the hub's DataCenters; is the chart installed there?")?;
        let is_new = manifest.is_none() && existing.is_none();
        let mut site = self.site.describe(&name, manifest, existing)?;

        let mut secret = None;
        if let Some(context) = &self.context {
            let kubeconfig = self.member_kubeconfig(&self.credentials.contexts()?, context).await?;
            let cluster = site.spec.cluster.get_or_insert_with(|| Cluster {
                kubeconfig_secret_ref: LocalRef { name: format!("{name}-kubeconfig") },
            });
            secret = Some(kubeconfig_secret(&cluster.kubeconfig_secret_ref.name, &kubeconfig)?);
        }

        // The dry run keeps a refused DataCenter from leaving a credential behind.
        let apply = PatchParams::apply(MANAGER).force();
        let refused = || format!("the hub refused DataCenter {name}");
        sites
            .patch(&name, &apply.clone().dry_run(), &Patch::Apply(&site))
            .await
            .map_err(plain)
            .with_context(refused)?;
        if is_new && site.spec.pools.is_empty() && !self.site.storage_only {
            let provider =
                Api::<CloudProvider>::all(hub.clone()).get(&site.spec.provider).await.map_err(plain)?;
            let member = self.connect(self.context.as_deref().or(self.hub_context.as_deref())).await?;
            site.spec.pools = nodes::propose(member, &provider).await?;
        }
        if self.dry_run {
            return Ok(site);
        }
        if let Some(secret) = secret {
            let secrets = Api::<Secret>::namespaced(hub, &self.hub_namespace);
            let written =
                secrets.patch(&secret.name_any(), &apply, &Patch::Apply(&secret)).await.map_err(plain);
            written.with_context(|| {
                format!("cannot write Secret {}/{}", self.hub_namespace, secret.name_any())
            })?;
        }
        sites.patch(&name, &apply, &Patch::Apply(&site)).await.map_err(plain).with_context(refused)?;
        Ok(site)
    }

    /// The context's server and certificate authority, with the member account's token. All of it is inline.
    async fn member_kubeconfig(&self, contexts: &Kubeconfig, context: &str) -> anyhow::Result<Kubeconfig> {
        let member = self.connect(Some(context)).await?;
        let cluster = cluster_of(contexts, context).context("the context has no cluster")?;
        let server = match &self.server {
            Some(server) => server.clone(),
            None => remote_server(cluster.server.as_deref().unwrap_or_default())?,
        };
        ensure!(server.scheme() == "https", "the token would travel to {server} in the clear: use https");

        let namespace = &self.agent_namespace;
        let secret = Api::<Secret>::namespaced(member, namespace).get(MEMBER_TOKEN).await.map_err(plain);
        let account = secret.with_context(|| {
            format!(
                "cannot read Secret {namespace}/{MEMBER_TOKEN} in {context}; is the agent installed there?"
            )
        })?;
        let value = |key: &str| {
            let value = account.data.as_ref().and_then(|data| data.get(key)).map(|value| value.0.clone());
            value.with_context(|| format!("Secret {namespace}/{MEMBER_TOKEN} has no {key} yet: try again"))
        };
        let authority = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
            (Some(data), _) => Some(data.clone()),
            (None, Some(path)) => {
                Some(BASE64_STANDARD.encode(fs::read(path).with_context(|| format!("cannot read {path}"))?))
            }
            // The hub always verifies, even where the context does not.
            _ if cluster.insecure_skip_tls_verify == Some(true) => {
                Some(BASE64_STANDARD.encode(value("ca.crt")?))
            }
            _ => None,
        };
        let kubeconfig: Kubeconfig = serde_json::from_value(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "member",
            "clusters": [{"name": "member", "cluster": {
                "server": server.as_str().trim_end_matches('/'),
                "certificate-authority-data": authority,
                "tls-server-name": cluster.tls_server_name,
            }}],
            "users": [{"name": "hub", "user": {"token": String::from_utf8(value("token")?)?}}],
            "contexts": [{"name": "member", "context": {"cluster": "member", "user": "hub", "namespace": namespace}}],
        }))?;

        // An address meant for the hub's pods may not be reachable from here.
        if self.server.is_none() {
            let config = Config::from_custom_kubeconfig(kubeconfig.clone(), &Default::default()).await?;
            let replicas = Api::<DatasetReplica>::default_namespaced(config.try_into()?);
            let tried = replicas.list_metadata(&ListParams::default().limit(1)).await.map_err(plain);
            tried.with_context(|| format!("the member account's token does not work at {server}"))?;
        }
        Ok(kubeconfig)
    }
}

impl Site {
    /// The DataCenter to apply: these flags, over the manifest or else over what exists.
    fn describe(
        &self,
        name: &str,
        manifest: Option<DataCenter>,
        existing: Option<DataCenter>,
    ) -> anyhow::Result<DataCenter> {
        let cluster = existing.as_ref().and_then(|site| site.spec.cluster.clone());
        let base = manifest.or(existing).unwrap_or_else(|| DataCenter::new(name, DataCenterSpec::default()));
        let mut site = DataCenter::new(name, base.spec);
        site.metadata.annotations = base.metadata.annotations;
        site.metadata.labels = base.metadata.labels;
        site.labels_mut().extend(self.labels.iter().cloned());

        let spec = &mut site.spec;
        // Leaving out --context never moves a member into the hub's cluster.
        spec.cluster = spec.cluster.take().or(cluster);
        spec.provider = self.provider.as_ref().unwrap_or(&spec.provider).clone();
        for pool in &self.pools {
            match spec.pools.iter_mut().find(|old| old.name() == pool.name()) {
                Some(old) => {
                    (old.instance_type, old.max_instances) = (pool.instance_type.clone(), pool.max_instances)
                }
                None => spec.pools.push(pool.clone()),
            }
        }
        let storage = &mut spec.storage;
        storage.url = self.storage_url.as_ref().unwrap_or(&storage.url).clone();
        storage.endpoint = self.storage_endpoint.clone().or(storage.endpoint.take());
        storage.region = self.storage_region.clone().or(storage.region.take());
        if self.storage_secret.is_some() || self.workload_identity {
            storage.secret_ref = self.storage_secret.clone().map(|name| LocalRef { name });
            storage.workload_identity = self.workload_identity;
        }

        ensure!(!spec.provider.is_empty(), "DataCenter {name} needs --provider");
        ensure!(!storage.url.is_empty(), "DataCenter {name} needs --storage-url");
        ensure!(
            storage.secret_ref.is_some() || storage.workload_identity,
            "DataCenter {name} needs --storage-secret or --workload-identity"
        );
        Ok(site)
    }
}

fn cluster_of<'a>(contexts: &'a Kubeconfig, context: &str) -> Option<&'a kube::config::Cluster> {
    let context = contexts.contexts.iter().find(|named| named.name == context)?.context.as_ref()?;
    contexts.clusters.iter().find(|named| named.name == context.cluster)?.cluster.as_ref()
}

fn remote_server(address: &str) -> anyhow::Result<Url> {
    let server =
        Url::parse(address).with_context(|| format!("the context's server {address:?} is not a URL"))?;
    let is_local = match server.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unspecified(),
        None => true,
    };
    ensure!(!is_local, "the hub's pods cannot reach {address}: give an address that they can with --server");
    Ok(server)
}

fn kubeconfig_secret(name: &str, kubeconfig: &Kubeconfig) -> anyhow::Result<Secret> {
    Ok(Secret {
        metadata: ObjectMeta { name: Some(name.to_owned()), ..Default::default() },
        data: Some(BTreeMap::from([("kubeconfig".to_owned(), ByteString(serde_json::to_vec(kubeconfig)?))])),
        ..Default::default()
    })
}

fn parse_label(text: &str) -> anyhow::Result<(String, String)> {
    let (key, value) = text.split_once('=').context("expected KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn parse_pool(text: &str) -> anyhow::Result<Pool> {
    let (kind, most) = text.rsplit_once(':').context("expected [NAME=]TYPE:MAX, such as m6i.xlarge:10")?;
    let (name, kind) =
        kind.split_once('=').map_or((None, kind), |(name, kind)| (Some(name.to_owned()), kind));
    let max_instances = most.parse().context("MAX must be a whole number of instances")?;
    Ok(Pool { name, instance_type: kind.to_owned(), max_instances, ..Default::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_that_only_this_machine_can_reach_is_refused() {
        for address in
            ["https://127.0.0.1:6443", "https://localhost", "https://[::1]:1", "https://0.0.0.0:6443"]
        {
            assert!(remote_server(address).unwrap_err().to_string().contains("--server"), "{address}");
        }
        assert!(remote_server("https://api.example.org:6443").is_ok());
    }
}
