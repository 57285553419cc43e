//! The options that set a Workflow's parameters and lists.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use itertools::Itertools;
use kube::ResourceExt;

use crate::api::{List, Workflow};
use crate::formats::text;

#[derive(clap::Args)]
pub struct Values {
    /// Sets one of the Workflow's spec.parameters. May be repeated.
    #[arg(short = 'p', long, value_name = "NAME=VALUE", value_parser = pair, requires = "files")]
    parameter: Vec<(String, String)>,
    /// Fills one of the Workflow's spec.lists from a CSV or TSV file. May be repeated.
    #[arg(long, value_name = "NAME=FILE", value_parser = pair, requires = "files")]
    sheet: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected a name, = and a value")?;
    Ok((name.to_owned(), value.to_owned()))
}

impl Values {
    pub fn apply(&self, mut workflow: Workflow) -> anyhow::Result<Workflow> {
        let subject = workflow.name_any();
        let context = |option, name| format!("--{option} {name}: Workflow {subject}");
        for (name, value) in &self.parameter {
            let slot = declared(&mut workflow.spec.parameters, "parameters", name);
            slot.with_context(|| context("parameter", name))?.clone_from(value);
        }
        for (name, file) in &self.sheet {
            let slot =
                declared(&mut workflow.spec.lists, "lists", name).with_context(|| context("sheet", name))?;
            *slot = List { sheet: Some(text::read(Path::new(file))?), limit: slot.limit, ..List::default() };
        }
        Ok(workflow)
    }
}

pub fn declared<'a, T>(
    all: &'a mut BTreeMap<String, T>,
    field: &str,
    name: &str,
) -> anyhow::Result<&'a mut T> {
    let known = if all.is_empty() { "none".to_owned() } else { all.keys().join(", ") };
    all.get_mut(name).with_context(|| format!("spec.{field} has no {name:?}: it has {known}"))
}
