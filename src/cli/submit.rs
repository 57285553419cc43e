use std::io::{self, Write};

use anyhow::Context;
use kube::ResourceExt;
use kube::api::PostParams;

use super::connection::{Session, reference};
use super::input::Input;
use super::output::{self, Format};
use super::status;
use crate::api::Workflow;

/// Create a Workflow from a manifest, and with --watch follow it to its end.
///
/// With --watch, the exit code is 0 if the run succeeds, 3 if it fails, and 4 if it is cancelled or deleted.
#[derive(clap::Args)]
pub struct Args {
    /// The Workflow's name, in place of the manifest's.
    #[arg(long, conflicts_with = "generate_name")]
    name: Option<String>,
    /// Add a random suffix to the name, so that one manifest can be submitted many times.
    #[arg(long)]
    generate_name: bool,
    /// Show progress and cost until the run ends. Interrupting this leaves the run going.
    #[arg(short, long)]
    watch: bool,
    /// How to print the Workflow's status. With --watch, JSON is one line for each change.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    input: Input,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let mut workflow = self.input.read()?.workflow;
        let stated = workflow.metadata.namespace.clone();
        if self.generate_name {
            workflow.metadata.generate_name = Some(format!("{}-", workflow.name_any().trim_end_matches('-')));
            workflow.metadata.name = None;
        }
        workflow.metadata.name = self.name.or(workflow.metadata.name);
        self.input.connection.run(stated.as_deref(), async |hub| {
            let created = hub.call(create(hub, &workflow)).await?.with_context(|| {
                let (namespace, name) = (&hub.namespace, workflow.name_any());
                format!(
                    "namespace {namespace} already has a Workflow {name:?}: delete it, or use --generate-name"
                )
            })?;
            match self.output {
                Format::Text => writeln!(io::stdout(), "{} created", reference(&created))?,
                Format::Json if self.watch => {}
                Format::Json => output::json(&status::Brief::of(&created))?,
            }
            if self.watch { status::watch(hub, created, self.output).await } else { Ok(()) }
        })
    }
}

/// `None` if its name is taken.
async fn create(hub: &Session, workflow: &Workflow) -> kube::Result<Option<Workflow>> {
    match hub.workflows().create(&PostParams::default(), workflow).await {
        Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => Ok(None),
        created => created.map(Some),
    }
}
