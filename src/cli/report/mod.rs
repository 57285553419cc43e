//! `stowage report`: one HTML page. It has no script and loads nothing, and its policy forbids both.

mod charts;
mod frontier;
mod gantt;
mod page;

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::case::{Case, Source};
use super::planning::with_progress;
use crate::model::{Plan, Problem, Timeline};
use crate::planner::{self, Options, Start};
use crate::run::Chronicle;

/// Write one self-contained HTML page on a run, or on a plan for manifests.
///
/// It has a Gantt chart, the data flows with their prices, the cost breakdown, planned against actual, and the
/// cost-deadline frontier.
#[derive(clap::Args)]
pub struct Args {
    /// Where to write the page, or - for standard output. On a terminal it defaults to WORKFLOW.html.
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// How many deadlines to plan for the frontier. 0 leaves it out, which is faster.
    #[arg(long, value_name = "N", default_value_t = 8)]
    points: u8,
    #[command(flatten)]
    source: Source,
}

/// All that the page shows.
struct Report {
    problem: Problem,
    strategy: String,
    subject: Subject,
    frontier: Vec<Plan>,
}

enum Subject {
    Plan(Box<(Plan, Timeline)>),
    Run(Box<Chronicle>),
}

impl Report {
    /// What happened, or else what is planned.
    fn timeline(&self) -> &Timeline {
        match &self.subject {
            Subject::Plan(planned) => &planned.1,
            Subject::Run(run) => &run.actual,
        }
    }

    fn run(&self) -> Option<&Chronicle> {
        if let Subject::Run(run) = &self.subject { Some(run) } else { None }
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let Case { problem, options, run } = self.source.load()?;
        let subject = match run {
            Some(run) => Subject::Run(Box::new(run)),
            None => {
                let plan = planner::plan(&problem, &Start::default(), &with_progress(options.clone())?)?;
                let timeline = Timeline::of(&problem, &plan, 0.0);
                Subject::Plan(Box::new((plan, timeline)))
            }
        };
        let frontier = frontier_of(&problem, &options, self.points)?;
        let named =
            io::stdout().is_terminal().then(|| format!("{}.html", problem.name.replace('/', "-")).into());
        let page = Report { problem, strategy: options.strategy, subject, frontier }.page();
        match self.out.or(named).filter(|path| path.as_os_str() != "-") {
            None => io::stdout().write_all(page.as_bytes())?,
            Some(path) => {
                fs::write(&path, page).with_context(|| format!("cannot write {}", path.display()))?;
                eprintln!("wrote {}", path.display());
            }
        }
        Ok(())
    }
}

/// Only `auto` follows every goal. A run whose sites have since closed is still worth a page.
fn frontier_of(problem: &Problem, options: &Options, points: u8) -> anyhow::Result<Vec<Plan>> {
    if points == 0 {
        return Ok(Vec::new());
    }
    let options = Options { seed: options.seed, effort: options.effort, ..Options::default() };
    let plans = planner::frontier(problem, &with_progress(options)?, points.into());
    Ok(plans
        .inspect_err(|refusal| eprintln!("warning: the frontier is left out: {refusal}"))
        .unwrap_or_default())
}

/// Users' text, fit for an element or a quoted attribute.
fn text(raw: &str) -> String {
    quick_xml::escape::escape(super::output::tame(raw)).into_owned()
}

/// `part` of `whole`, for a length in CSS or SVG.
fn percent(part: f64, whole: f64) -> String {
    format!("{:.3}%", if whole > 0.0 { part / whole * 100.0 } else { 0.0 })
}

/// Times that people count in, rising for ever.
fn round_times() -> impl Iterator<Item = f64> {
    const SECONDS: [f64; 11] = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0];
    const MINUTES: [f64; 9] = [1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 360.0, 720.0];
    let days = (0..).map(|doublings| 86400.0 * 2f64.powi(doublings));
    SECONDS.into_iter().chain(MINUTES.map(|minutes| minutes * 60.0)).chain(days)
}

/// The least round time that cuts `span` into at most `most` parts.
fn time_step(span: f64, most: f64) -> f64 {
    round_times().find(|step| step * most >= span).unwrap_or(span)
}
