mod brief;
mod watch;

use std::io::Write;

use kube::Api;
use kube::api::ListParams;

pub use brief::{Brief, Unsuccessful};
pub use watch::watch;

use super::connection::{Connection, Session, workflow_name};
use super::output::{self, Format};
use crate::model::words::{money, time};

const PAGE: u32 = 50;

/// Show a Workflow's progress, cost, forecast and what it waits for, or list them all.
///
/// For one Workflow, the exit code is 3 if its run has failed, and 4 if it was cancelled or deleted.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "WORKFLOW", value_parser = workflow_name)]
    name: Option<String>,
    /// Keep showing changes until the run ends.
    #[arg(short, long, requires = "name")]
    watch: bool,
    /// List the Workflows of every namespace.
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// List only the Workflows with these labels, such as team=genomics.
    #[arg(short = 'l', long, conflicts_with = "name")]
    selector: Option<String>,
    /// How to print the status. With --watch, JSON is one line for each change.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        self.connection.run(None, async |hub| {
            let Some(name) = &self.name else { return self.list(hub).await };
            let workflow = hub.workflow(name).await?;
            if self.watch {
                return watch(hub, workflow, self.output).await;
            }
            let brief = Brief::of(&workflow);
            match self.output {
                Format::Text => output::table(|out| brief.describe(out))?,
                Format::Json => output::json(&brief)?,
            }
            brief.outcome()
        })
    }

    async fn list(&self, hub: &Session) -> anyhow::Result<()> {
        let api = if self.all_namespaces { Api::all(hub.client.clone()) } else { hub.workflows() };
        let mut params =
            ListParams { label_selector: self.selector.clone(), ..ListParams::default() }.limit(PAGE);
        let mut briefs = Vec::new();
        loop {
            let page = hub.call(api.list(&params)).await?;
            briefs.extend(page.iter().map(Brief::of));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        if self.output == Format::Json {
            return output::json(&serde_json::json!({"items": briefs}));
        }
        if briefs.is_empty() {
            let place = if self.all_namespaces { "any namespace" } else { &hub.namespace };
            eprintln!("No Workflows found in {place}.");
            return Ok(());
        }
        output::table(|out| {
            let first = |text: &str| if self.all_namespaces { format!("{text}\t") } else { String::new() };
            writeln!(out, "{}NAME\tPHASE\tTASKS\tTIME\tMETERED\tFORECAST\tPLANNED", first("NAMESPACE"))?;
            briefs.iter().try_for_each(|brief| {
                let Brief { namespace, name, status, .. } = brief;
                let planned = status.plan.as_ref().map(|plan| plan.cost.total);
                let costs = [status.cost.map(|it| it.total), status.forecast.map(|it| it.cost), planned];
                let costs = costs.map(|cost| cost.map_or("-".into(), money)).join("\t");
                let (phase, elapsed) = (brief.phase(), time(brief.elapsed()));
                writeln!(
                    out,
                    "{}{name}\t{phase:?}\t{}\t{elapsed}\t{costs}",
                    first(namespace),
                    status.progress
                )
            })
        })
    }
}
