//! What `explain` and `report` look at: a run on the hub, or a plan for manifests.

use super::connection::workflow_name;
use super::planning::Planning;
use crate::api::Topic;
use crate::model::Problem;
use crate::planner::Options;
use crate::run::Chronicle;

#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(false)))]
pub struct Source {
    /// A Workflow on the hub, whether it runs or has ended.
    #[arg(value_name = "WORKFLOW", value_parser = workflow_name)]
    #[arg(required_unless_present = "files", conflicts_with_all = ["files", "workflow"])]
    run: Option<String>,
    #[command(flatten)]
    planning: Planning,
}

pub struct Case {
    /// For a run, with the sizes that it has measured.
    pub problem: Problem,
    pub options: Options,
    pub run: Option<Chronicle>,
}

impl Source {
    pub fn load(self) -> anyhow::Result<Case> {
        let Some(name) = self.run else {
            return self.planning.load().map(|(problem, options)| Case { problem, options, run: None });
        };
        let run: Chronicle =
            self.planning.input.connection.run(None, async |hub| hub.read(Topic::Run, &name).await)?;
        Ok(Case { problem: run.problem()?, options: self.planning.options(&run.spec), run: Some(run) })
    }
}
