use std::io::{self, Write};

use anyhow::Context;
use base64::prelude::*;
use kube::api::{DeleteParams, PostParams};
use kube::{Api, Resource, ResourceExt};

use super::connection::{Session, reference};
use super::input::Input;
use super::output::{self, Format};
use super::pilot::{self, Limit};
use super::status;
use crate::api::{Workflow, WorkflowPart, WorkflowPartSpec};
use crate::model::{self, packing};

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
    /// Run a pilot on the first N items of every list, or of one. May be repeated.
    ///
    /// The pilot is named NAME-pilot-SUFFIX, and its results go under results/ and never to their destinations' paths.
    #[arg(long, value_name = "[LIST=]N")]
    limit: Vec<Limit>,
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
        let (name, is_pilot) = (workflow.name_any(), !self.limit.is_empty());
        if is_pilot {
            pilot::narrow(&mut workflow.spec, &self.limit)
                .with_context(|| format!("--limit: Workflow {name}"))?;
        }
        // Before anything is created, so that a mistake or a passed limit shows at once.
        model::check_workflow(&model::expand(workflow.spec.clone(), &name)?, &name)?;
        let bulk = packing::pack(&mut workflow.spec, &name)?;
        if self.generate_name || (is_pilot && self.name.is_none()) {
            let infix = if is_pilot { "-pilot" } else { "" };
            workflow.metadata.generate_name = Some(format!("{}{infix}-", name.trim_end_matches('-')));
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
            if let Err(error) = write_parts(hub, &created, &bulk).await {
                hub.call(hub.workflows().delete(&created.name_any(), &DeleteParams::default())).await.ok();
                return Err(error.context("cannot write the parts of so large a Workflow"));
            }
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

/// They come after their Workflow, so that it owns them and none can be left behind. The hub waits for them.
async fn write_parts(hub: &Session, workflow: &Workflow, bulk: &[u8]) -> anyhow::Result<()> {
    let api = Api::<WorkflowPart>::namespaced(hub.client.clone(), &hub.namespace);
    for (index, bytes) in bulk.chunks(packing::PART_BYTES).enumerate() {
        let name = WorkflowPart::name(&workflow.uid().unwrap_or_default(), index);
        let mut part = WorkflowPart::new(&name, WorkflowPartSpec { data: BASE64_STANDARD.encode(bytes) });
        part.owner_references_mut().extend(workflow.owner_ref(&()));
        hub.call(api.create(&PostParams::default(), &part)).await?;
    }
    Ok(())
}
