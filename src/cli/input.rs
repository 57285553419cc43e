//! The `-f` option of every command that reads manifests.

use std::path::PathBuf;

use anyhow::{Context, bail};
use itertools::Itertools;

use super::connection::Connection;
use super::values::Values;
use crate::api::{CloudProvider, DataCenter, StoreRequest, Topic, Verb, Workflow};
use crate::formats::manifests::{self, Manifests};
use crate::model;
use crate::run::Cloud;

#[derive(clap::Args)]
pub struct Input {
    /// Manifests in YAML or JSON: files, directories, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The Workflow to use, if the files hold several.
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    #[command(flatten)]
    values: Values,
    #[command(flatten)]
    pub connection: Connection,
}

/// One Workflow, and the sites that it may use.
pub struct Loaded {
    pub providers: Vec<CloudProvider>,
    pub data_centers: Vec<DataCenter>,
    pub workflow: Workflow,
}

/// Says which lists count as one item, since only a run could fill them.
pub fn note_stand_ins(workflow: &Workflow) -> Result<(), model::Invalid> {
    for listing in model::listings(&workflow.spec, &kube::ResourceExt::name_any(workflow))? {
        eprintln!("note: list {} counts as one item, as {} is not known yet", listing.list, listing.pattern);
    }
    Ok(())
}

impl Input {
    /// The Workflow comes expanded. If the files hold no DataCenter, the sites are those that the hub has open to the namespace.
    pub fn load(&self) -> anyhow::Result<Loaded> {
        let mut loaded = self.read()?;
        let name = kube::ResourceExt::name_any(&loaded.workflow);
        let sources = model::source_listings(&loaded.workflow.spec, &name)?;
        let namespace = &mut loaded.workflow.metadata.namespace;
        *namespace = self.connection.namespace_of(namespace.as_deref())?;
        let is_live = loaded.data_centers.is_empty();
        if is_live {
            let asked = self.connection.run(namespace.clone().as_deref(), async |hub| {
                *namespace = Some(hub.namespace.clone());
                for (listing, source) in sources {
                    let request = StoreRequest { pattern: listing.pattern.to_string(), ..Verb::Match.into() };
                    let items = hub.request(source, request).await;
                    let items = items.with_context(|| format!("cannot list {}", listing.pattern))?;
                    listing.fill(&mut loaded.workflow.spec, &name, items)?;
                }
                hub.read::<Cloud>(Topic::Sites, "").await
            });
            let mut cloud = asked.context("the files hold no DataCenter, and the hub's cannot be read")?;
            // A price list in the files takes the place of the hub's.
            cloud
                .providers
                .retain(|live| loaded.providers.iter().all(|own| own.metadata.name != live.metadata.name));
            loaded.providers.extend(cloud.providers);
            loaded.data_centers = cloud.data_centers;
        }
        note_stand_ins(&loaded.workflow)?;
        loaded.workflow.spec = model::expand(loaded.workflow.spec, &name)?;
        if is_live {
            self.connection.run(loaded.workflow.metadata.namespace.as_deref(), async |hub| {
                super::sizes::look_up(hub, &mut loaded.workflow.spec.datasets).await;
                Ok(())
            })?;
        }
        Ok(loaded)
    }

    /// What the files hold, with the values of the command line.
    pub fn read(&self) -> anyhow::Result<Loaded> {
        let Manifests { providers, data_centers, mut workflows } = manifests::load(&self.files)?;
        let name = |workflow: &Workflow| kube::ResourceExt::name_any(workflow);
        let names = workflows.iter().map(name).join(", ");
        if workflows.is_empty() {
            bail!("the files hold no Workflow of {}", crate::api::API_VERSION);
        }
        workflows.retain(|workflow| self.workflow.as_ref().is_none_or(|chosen| *chosen == name(workflow)));
        match workflows.into_iter().exactly_one() {
            Ok(workflow) => Ok(Loaded { providers, data_centers, workflow: self.values.apply(workflow)? }),
            Err(_) => bail!("choose one Workflow with --workflow: the files hold {names}"),
        }
    }
}
