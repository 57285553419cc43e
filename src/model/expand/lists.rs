//! Every kind of list as one table. A new kind of list is one more way to fill it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::limits::MOST_ITEMS;
use super::listings::stand_in;
use super::references::identifier;
use super::{Fault, at, sheet};
use crate::api::List;

/// Rows of equal length. The first column is the item itself.
pub struct Table {
    /// Indexes by name. Only a sheet has any.
    pub columns: HashMap<String, usize>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// `room` is how many items there may still be.
    pub fn new(name: &str, list: List, room: usize) -> Result<Self, Fault> {
        let plain = |items: Vec<String>| Self {
            columns: HashMap::new(),
            rows: items.into_iter().map(|item| vec![item]).collect(),
        };
        let (field, mut table) = match (list.values.is_empty(), list.range, list.sheet, list.files) {
            (false, None, None, None) => match list.values.iter().duplicates().next() {
                Some(value) => return Err(("values", format!("{value:?} appears twice"))),
                None => ("values", plain(list.values.clone())),
            },
            (true, Some(range), None, None) => {
                ("range", plain(numbers(&range, room, list.limit).map_err(at("range"))?))
            }
            (true, None, Some(text), None) => ("sheet", sheet::parse(&text, room).map_err(at("sheet"))?),
            (true, None, None, Some(_)) => ("files", plain(vec![stand_in(name)])),
            (true, None, None, None) => {
                return Err((
                    "values",
                    "the list is empty: give it values, a range or a sheet (--sheet NAME=FILE)".into(),
                ));
            }
            _ => return Err(("values", "set only one of values, range, sheet and files".into())),
        };
        match list.limit {
            Some(0) => return Err(("limit", "must be at least 1".into())),
            Some(limit) => table.keep_first(limit as usize),
            None => {}
        }
        if table.rows.len() > room { Err((field, too_many())) } else { Ok(table) }
    }

    /// Keeps all rows of the first items.
    fn keep_first(&mut self, items: usize) {
        let kept: HashSet<_> = self.rows.iter().map(|row| row[0].clone()).unique().take(items).collect();
        self.rows.retain(|row| kept.contains(&row[0]));
    }

    /// The column that is called `name`, or else the only one that is but for capitals.
    pub fn heading(&self, name: &str) -> Option<&String> {
        let alike =
            || self.columns.keys().filter(|heading| heading.eq_ignore_ascii_case(name)).exactly_one().ok();
        self.columns.get_key_value(name).map(|(heading, _)| heading).or_else(alike)
    }

    pub fn column(&self, name: Option<&str>) -> Result<usize, String> {
        let Some(name) = name else { return Ok(0) };
        let found = self.heading(name).or_else(|| self.heading(&identifier(name)));
        found.map(|heading| self.columns[heading]).ok_or_else(|| match self.columns.is_empty() {
            true => "only a sheet has columns".into(),
            false => {
                let known =
                    self.columns.iter().sorted_by_key(|(_, index)| **index).map(|(name, _)| name).join(", ");
                format!("there is no column {name:?}: the sheet's first row has {known}")
            }
        })
    }

    /// The rows that agree in the columns `keys`, in the order of their first appearance.
    pub fn groups(&self, keys: &[usize]) -> Vec<Vec<usize>> {
        let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
        for (index, row) in self.rows.iter().enumerate() {
            let place =
                *places.entry(keys.iter().map(|&key| &row[key]).collect_vec()).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(index);
        }
        groups
    }
}

pub fn too_many() -> String {
    format!("a Workflow's lists may have at most {MOST_ITEMS} items in all")
}

/// Those past `limit` are never made, since they would not count against `room`.
fn numbers(range: &str, room: usize, limit: Option<u32>) -> Result<Vec<String>, String> {
    let malformed = || format!("{range:?} is not a range of whole numbers such as 1..100");
    let (first, last) = range.split_once("..").ok_or_else(malformed)?;
    let number =
        |text: &str| text.trim().parse::<u64>().ok().filter(|_| text.len() <= 24).ok_or_else(malformed);
    let (from, to) = (number(first)?, number(last)?);
    if to < from {
        return Err(format!("{range:?} is empty"));
    }
    if to - from >= room as u64 {
        return Err(too_many());
    }
    let width = if first.trim().starts_with('0') { first.trim().len() } else { 0 };
    Ok((from..=to)
        .take(limit.map_or(room, |limit| limit as usize))
        .map(|number| format!("{number:0width$}"))
        .collect())
}
