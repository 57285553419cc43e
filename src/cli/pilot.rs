//! Cuts a Workflow down to a few items, to try it out and to learn its runtimes.

use std::num::NonZeroU32;
use std::str::FromStr;

use anyhow::ensure;

use super::values::declared;
use crate::api::WorkflowSpec;

/// `N` or `LIST=N`.
#[derive(Clone)]
pub struct Limit {
    list: Option<String>,
    items: NonZeroU32,
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (list, items) =
            text.split_once('=').map_or((None, text), |(list, items)| (Some(list.into()), items));
        Ok(Self {
            list,
            items: items.parse().map_err(|_| "expected a number of items above 0, or LIST=NUMBER")?,
        })
    }
}

pub fn narrow(spec: &mut WorkflowSpec, limits: &[Limit]) -> anyhow::Result<()> {
    ensure!(!spec.lists.is_empty(), "it has no lists, so a pilot would run all of it");
    for Limit { list, items } in limits {
        match list {
            Some(name) => declared(&mut spec.lists, "lists", name)?.limit = Some(items.get()),
            None => spec.lists.values_mut().for_each(|list| list.limit = Some(items.get())),
        }
    }
    // A result from a few items must neither replace the real one, nor take its place.
    for destination in spec.datasets.iter_mut().flat_map(|data| &mut data.destination) {
        (destination.path, destination.url, destination.overwrite) = (None, None, false);
    }
    Ok(())
}
