mod explainer;
mod explanation;
mod trials;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::case::{Case, Source};
use super::output::{self, Format};
use crate::model::{Timeline, unknown};
use explainer::Explainer;
use trials::Trials;

const HINDSIGHT: &str = "The plans below start afresh, with the sizes that the run has measured.";

/// Say why a task or dataset is where it is, what the next best place would cost, and which limit binds.
///
/// Each alternative is a whole new plan, so this takes several times as long as `plan`. For a run, they are plans
/// from its start, with the sizes that it has measured.
#[derive(clap::Args)]
pub struct Args {
    /// Explain this task, in place of the whole Workflow.
    #[arg(long, value_name = "NAME", conflicts_with = "dataset")]
    task: Option<String>,
    /// Explain this dataset.
    #[arg(long, value_name = "NAME")]
    dataset: Option<String>,
    /// How to print the explanation.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let Case { problem, options, run } = self.source.load()?;
        let task = find("task", self.task, problem.tasks.iter().map(|task| &*task.name))?;
        let dataset = find("dataset", self.dataset, problem.datasets.iter().map(|data| &*data.name))?;

        let style = ProgressStyle::with_template("{spinner} Planning alternative {pos}")?;
        let progress = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        let trials = Trials::new(&problem, &options, &progress)?;
        let (is_run, has_ended) = (run.is_some(), run.as_ref().is_some_and(|run| run.phase.is_final()));
        let timelines = match run {
            Some(run) => vec![run.actual, run.planned],
            None => vec![Timeline::of(&problem, &trials.plan, 0.0)],
        };
        let explainer = Explainer { problem: &problem, timelines, has_ended, trials };
        let mut explanation = match (task, dataset) {
            (Some(task), _) => explainer.task(task)?,
            (_, Some(dataset)) => explainer.dataset(dataset),
            _ => explainer.workflow(),
        };
        explanation.limits = explainer.trials.limits();
        explanation.afresh = explainer.trials.base.clone();
        explanation.facts.extend(is_run.then(|| HINDSIGHT.into()));
        progress.finish_and_clear();
        match self.output {
            Format::Json => output::json(&explanation),
            Format::Text => output::table(|out| explanation.describe(out)),
        }
    }
}

fn find<'a>(
    kind: &str,
    name: Option<String>,
    names: impl Iterator<Item = &'a str> + Clone,
) -> anyhow::Result<Option<usize>> {
    let position = |name: String| {
        names.clone().position(|other| other == name).with_context(|| unknown(kind, &name, names.clone()))
    };
    name.map(position).transpose()
}
