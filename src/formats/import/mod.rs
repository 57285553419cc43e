//! Turns other systems' workflow files into Workflows. A format is one module and one line of `FORMATS`.

mod argo;
mod dax;
mod trace;
mod wfformat;

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use itertools::Itertools;

use crate::api::Workflow;

const FORMATS: &[Format] = &[argo::FORMAT, wfformat::FORMAT, dax::FORMAT];

struct Format {
    name: &'static str,
    /// Whether the text is meant to be in this format. A truncated file still is.
    recognises: fn(&str) -> bool,
    read: fn(&str, &mut Repairs) -> anyhow::Result<Workflow>,
}

/// What had to be changed to make a valid Workflow, and how often.
#[derive(Debug, Default)]
pub struct Repairs(BTreeMap<&'static str, usize>);

impl Repairs {
    fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, usize)> {
        self.0.iter().map(|(what, count)| (*what, *count))
    }
}

/// Reads a workflow in whichever format its content shows.
pub fn import(text: &str) -> anyhow::Result<(Workflow, Repairs)> {
    let Some(format) = FORMATS.iter().find(|format| (format.recognises)(text)) else {
        let Some((line, number)) = text.lines().zip(1..).find(|(line, _)| !line.trim().is_empty()) else {
            bail!("it is empty");
        };
        let start: String = line.trim().chars().take(40).collect();
        let names = FORMATS.iter().map(|format| format.name).join(" or ");
        bail!("line {number}: {start:?} is not the start of {names}");
    };
    let mut repairs = Repairs::default();
    let workflow = (format.read)(text, &mut repairs).with_context(|| format!("as {}", format.name))?;
    Ok((workflow, repairs))
}
