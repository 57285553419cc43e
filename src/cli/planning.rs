//! The options of every command that plans.

use std::sync::Arc;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use kube::ResourceExt;

use super::input::{Input, Loaded};
use crate::api::WorkflowSpec;
use crate::model::Problem;
use crate::planner::Options;

/// Planning that ends sooner than this shows no progress.
const QUIET: std::time::Duration = std::time::Duration::from_millis(1500);
const STEPS: u64 = 1000;

#[derive(clap::Args)]
pub struct Planning {
    #[command(flatten)]
    pub input: Input,
    /// The strategy, in place of the Workflow's spec.strategy.
    #[arg(long, value_name = "NAME")]
    strategy: Option<String>,
    /// Seeds the strategy's random choices, in place of spec.seed.
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Sets a parameter of the strategy. May be repeated.
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parameter)]
    parameters: Vec<(String, f64)>,
    /// How hard auto searches. 10 takes about ten times as long, and 0 takes its first good plan.
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    effort: f64,
}

fn parameter(text: &str) -> anyhow::Result<(String, f64)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.parse().with_context(|| format!("{value:?} is not a number"))?))
}

impl Planning {
    /// The problem in the files, and the Workflow's own options with those of the command line on top.
    pub fn load(self) -> anyhow::Result<(Problem, Options)> {
        let (loaded, options) = self.load_manifests()?;
        Ok((problem(&loaded)?, options))
    }

    /// As [`Self::load`], before validation.
    pub fn load_manifests(self) -> anyhow::Result<(Loaded, Options)> {
        let loaded = self.input.load()?;
        let options = self.options(&loaded.workflow.spec);
        Ok((loaded, options))
    }

    pub fn options(self, spec: &WorkflowSpec) -> Options {
        let mut options = Options { effort: self.effort, ..Options::from(spec) };
        if let Some(strategy) = self.strategy.filter(|strategy| *strategy != options.strategy) {
            // The Workflow's parameters belong to its own strategy.
            (options.strategy, options.parameters) = (strategy, Default::default());
        }
        options.seed = self.seed.unwrap_or(options.seed);
        options.parameters.extend(self.parameters);
        options
    }
}

/// Validates what was loaded.
pub fn problem(loaded: &Loaded) -> anyhow::Result<Problem> {
    let Loaded { providers, data_centers, workflow } = loaded;
    let mut problem =
        Problem::new(providers, data_centers, &workflow.spec, &namespace(loaded), &workflow.name_any())?;
    problem.calibrate(data_centers);
    Ok(problem)
}

/// A Workflow with no namespace is in `default`.
pub fn namespace(loaded: &Loaded) -> String {
    loaded.workflow.namespace().unwrap_or_else(|| "default".into())
}

/// Shows a bar on a terminal once planning has taken a while. It goes when the options are dropped.
pub fn with_progress(options: Options) -> anyhow::Result<Options> {
    let style = ProgressStyle::with_template("Planning {wide_bar} {percent}%")?;
    let bar = ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear);
    let show = move |done: f64| {
        if bar.elapsed() > QUIET {
            bar.set_position((done * STEPS as f64) as u64);
        }
    };
    Ok(Options { progress: Some(Arc::new(show)), ..options })
}
