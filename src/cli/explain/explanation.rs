//! What `explain` finds, and its printed form.

use std::io::{self, Write};

use itertools::Itertools;
use serde::Serialize;

use super::trials::{Limit, Trial};
use crate::cli::output;
use crate::model::words::{money, time};

#[derive(Default, Serialize)]
pub struct Explanation {
    /// Sentences.
    pub facts: Vec<String>,
    /// What each alternative changes about its DataCenter.
    pub change: &'static str,
    /// The plan that the alternatives are measured against.
    pub baseline: Trial,
    pub alternatives: Vec<Alternative>,
    pub limits: Vec<Limit>,
    /// The plan that the limits are measured against, in which everything is free to move.
    pub afresh: Trial,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Alternative {
    pub data_center: String,
    #[serde(flatten)]
    pub trial: Trial,
}

impl Explanation {
    pub fn describe(&self, out: &mut impl Write) -> io::Result<()> {
        self.facts.iter().try_for_each(|fact| writeln!(out, "{}", output::tame(fact)))?;
        let binding = self.limits.iter().filter(|limit| limit.binds).map(|limit| limit.name).join(", ");
        writeln!(out, "Limits that bind: {}.", if binding.is_empty() { "none" } else { &binding })?;

        let places =
            self.alternatives.iter().map(|it| (format!("{} {}", self.change, it.data_center), &it.trial, ""));
        compare(out, ("PLACE", "as it is"), &self.baseline, places.collect())?;
        let limits = self
            .limits
            .iter()
            .map(|it| (format!("without {}", it.name), &it.without, if it.binds { "binds" } else { "" }));
        compare(out, ("LIMIT", "with all"), &self.afresh, limits.collect())
    }
}

/// Each row has a title, its plan and a note.
fn compare(
    out: &mut impl Write,
    (heading, first): (&str, &str),
    base: &Trial,
    rows: Vec<(String, &Trial, &str)>,
) -> io::Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{heading}\tCOST\tCHANGE\tMAKESPAN\tNOTE")?;
    [(first.to_owned(), base, "")].into_iter().chain(rows).try_for_each(|(title, trial, note)| {
        let change = trial.cost.zip(base.cost).and_then(|(cost, base)| output::change(base, cost));
        let figures = [trial.cost.map(money), change, trial.makespan.map(|it| time(it).to_string())];
        let figures = figures.map(|figure| figure.unwrap_or("-".into())).join("\t");
        writeln!(out, "{title}\t{figures}\t{}", output::tame(trial.obstacle.as_deref().unwrap_or(note)))
    })
}
