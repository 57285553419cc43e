//! The `-f` option of every command that reads manifests.

use std::path::PathBuf;

use anyhow::bail;
use itertools::Itertools;

use crate::api::{CloudProvider, DataCenter, Workflow};
use crate::formats::manifests::{self, Manifests};

#[derive(clap::Args)]
pub struct Input {
    /// Manifests in YAML or JSON: files, directories, or - for standard input.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// The Workflow to use, if the files hold several.
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
}

/// One Workflow, and the sites that it may use.
pub struct Loaded {
    pub providers: Vec<CloudProvider>,
    pub data_centers: Vec<DataCenter>,
    pub workflow: Workflow,
}

impl Input {
    pub fn load(&self) -> anyhow::Result<Loaded> {
        let Manifests { providers, data_centers, mut workflows } = manifests::load(&self.files)?;
        let name = |workflow: &Workflow| kube::ResourceExt::name_any(workflow);
        let names = workflows.iter().map(name).join(", ");
        if workflows.is_empty() {
            bail!("the files hold no Workflow of {}", crate::api::API_VERSION);
        }
        workflows.retain(|workflow| self.workflow.as_ref().is_none_or(|chosen| *chosen == name(workflow)));
        match workflows.into_iter().exactly_one() {
            Ok(workflow) => Ok(Loaded { providers, data_centers, workflow }),
            Err(_) => bail!("choose one Workflow with --workflow: the files hold {names}"),
        }
    }
}
