//! What references stand for: in the whole Workflow, in one fan-out, and in one task or dataset of it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::limits::{Allowance, LONGEST_WORD, MOST_ITEMS};
use super::lists::Table;
use super::references::{self, Reference, check_name};
use crate::api::{List, Residency};
use crate::model::Invalid;
use crate::model::invalid::{Subject, unknown};

pub struct Globals {
    pub parameters: BTreeMap<String, String>,
    lists: BTreeMap<String, Table>,
    /// In a Workflow that declares no names, braces mean nothing.
    has_names: bool,
    allowance: Allowance,
}

impl Globals {
    pub fn new(
        subject: &Subject,
        parameters: BTreeMap<String, String>,
        lists: BTreeMap<String, List>,
        has_locals: bool,
    ) -> Result<Self, Invalid> {
        for name in parameters.keys() {
            check_name(name).map_err(|cause| subject.invalid(format!("spec.parameters.{name}"), cause))?;
        }
        let has_names = has_locals || !parameters.is_empty() || !lists.is_empty();
        let mut globals =
            Self { parameters, lists: BTreeMap::new(), has_names, allowance: Allowance::for_workflow() };
        let (mut tables, mut room) = (BTreeMap::new(), MOST_ITEMS);
        for (name, mut list) in lists {
            let invalid = |field: &str, cause| subject.invalid(format!("spec.lists.{name}{field}"), cause);
            check_name(&name).map_err(|cause| invalid("", cause))?;
            if globals.parameters.contains_key(&name) {
                return Err(invalid("", "a parameter has the same name".into()));
            }
            Scope::new(&globals, Vec::new())
                .fill(&mut list.range)
                .map_err(|cause| invalid(".range", cause))?;
            let table = Table::new(&name, list, room)
                .map_err(|(field, cause)| invalid(&format!(".{field}"), cause))?;
            room -= table.rows.len();
            tables.insert(name, table);
        }
        globals.lists = tables;
        Ok(globals)
    }

    pub fn is_list(&self, name: &str) -> bool {
        self.lists.contains_key(name)
    }

    fn cell(&self, reference: Reference) -> Result<(&Table, usize), String> {
        let table = self.lists.get(reference.name).ok_or_else(|| {
            let known = self.lists.keys().chain(self.parameters.keys()).map(String::as_str);
            match self.parameters.contains_key(reference.name) {
                true => format!("{:?} is a parameter, and not a list", reference.name),
                false => unknown("list or parameter", reference.name, known),
            }
        })?;
        Ok((table, table.column(reference.column).map_err(|cause| format!("{reference}: {cause}"))?))
    }
}

/// One list, with its rows grouped by the columns `keys`.
pub struct Axis<'a> {
    pub name: &'a str,
    pub table: &'a Table,
    keys: Vec<usize>,
    groups: Vec<Vec<usize>>,
}

/// Every combination of one group from each of some lists. With no lists, there is one combination.
pub struct FanOut<'a> {
    pub globals: &'a Globals,
    pub axes: Vec<Axis<'a>>,
}

impl<'a> FanOut<'a> {
    pub fn new(globals: &'a Globals, keys: impl Iterator<Item = Reference<'a>>) -> Result<Self, String> {
        let mut axes = Vec::<Axis>::new();
        for key in keys {
            let (table, column) = globals.cell(key)?;
            globals.allowance.spend(table.rows.len(), 0)?;
            match axes.iter_mut().find(|axis| axis.name == key.name) {
                Some(axis) => axis.keys.push(column),
                None => axes.push(Axis { name: key.name, table, keys: vec![column], groups: Vec::new() }),
            }
        }
        axes.iter_mut().for_each(|axis| axis.groups = axis.table.groups(&axis.keys));
        Ok(Self { globals, axes })
    }

    /// Adds the combinations to `total`, and refuses them before any is made if that passes `most`.
    pub fn counted(self, total: &mut usize, most: usize, what: &str) -> Result<Self, String> {
        *total = total.saturating_add(product(self.axes.iter().map(|axis| axis.groups.len())));
        if *total > most {
            return Err(format!("this makes {total} {what}, and a Workflow may expand to at most {most}"));
        }
        Ok(self)
    }

    pub fn scopes(&self) -> impl Iterator<Item = Scope<'_>> {
        let choices =
            self.axes.iter().map(|axis| axis.groups.iter().map(move |rows| (axis, rows.as_slice())));
        choices.multi_cartesian_product().map(|bound| Scope::new(self.globals, bound))
    }
}

fn product(counts: impl Iterator<Item = usize>) -> usize {
    counts.fold(1, usize::saturating_mul)
}

/// The names that one task or dataset sees.
pub struct Scope<'a> {
    globals: &'a Globals,
    /// The rows that are its own, in each list that it fans out over.
    bound: Vec<(&'a Axis<'a>, &'a [usize])>,
    pub locals: BTreeMap<String, String>,
    allowance: Allowance,
}

impl<'a> Scope<'a> {
    pub fn new(globals: &'a Globals, bound: Vec<(&'a Axis<'a>, &'a [usize])>) -> Self {
        Self { globals, bound, locals: BTreeMap::new(), allowance: Allowance::for_entry() }
    }

    /// `stem[key,key]`, or `stem` if there is no fan-out.
    pub fn name(&self, stem: &str) -> Result<String, String> {
        if let Some((_, reference)) = self.references(stem).next() {
            return Err(format!("leave out {reference}: forEach adds the item to the name"));
        }
        let keys = self
            .bound
            .iter()
            .flat_map(|(axis, rows)| axis.keys.iter().map(|&key| &axis.table.rows[rows[0]][key]));
        let name =
            if self.bound.is_empty() { stem.to_owned() } else { format!("{stem}[{}]", keys.format(",")) };
        self.count(&name).map(|()| name)
    }

    /// Counts a word against the limits.
    pub fn count(&self, word: &str) -> Result<(), String> {
        check_length(word)?;
        self.spend(1, word.len())
    }

    fn spend(&self, words: usize, bytes: usize) -> Result<(), String> {
        self.allowance.spend(words, bytes).and_then(|()| self.globals.allowance.spend(words, bytes))
    }

    fn references<'t>(&self, text: &'t str) -> impl Iterator<Item = (std::ops::Range<usize>, Reference<'t>)> {
        references::find(if self.globals.has_names { text } else { "" })
    }

    fn own_rows(&self, list: &str) -> Option<(&'a Axis<'a>, &'a [usize])> {
        self.bound.iter().copied().find(|(axis, _)| axis.name == list)
    }

    /// The one value that a reference has here.
    pub fn value(&self, reference: Reference) -> Result<&str, String> {
        let parameter =
            self.locals.get(reference.name).or_else(|| self.globals.parameters.get(reference.name));
        if let Some(value) = parameter.filter(|_| reference.column.is_none()) {
            return Ok(value);
        }
        let (table, column) = self.globals.cell(reference)?;
        let Some((axis, rows)) = self.own_rows(reference.name) else {
            let list = reference.name;
            return Err(format!(
                "{reference} has many values: put {list} in the task's forEach, or in the dataset's name"
            ));
        };
        let first = &table.rows[rows[0]];
        if !axis.keys.contains(&column) {
            self.globals.allowance.spend(rows.len() - 1, 0)?;
            if let Some(other) =
                rows.iter().map(|&row| &table.rows[row][column]).find(|cell| **cell != first[column])
            {
                let (key, one) = (&first[axis.keys[0]], &first[column]);
                return Err(format!(
                    "{reference} has several values for {key:?}, such as {one:?} and {other:?}"
                ));
            }
        }
        Ok(&first[column])
    }

    /// `text` with its references replaced. `chosen` gives the row for each list that is being gathered.
    fn render(&self, text: &str, chosen: &[(&str, usize)]) -> Result<String, String> {
        let (mut word, mut done) = (String::new(), 0);
        for (place, reference) in self.references(text) {
            word += &text[done..place.start];
            word += match chosen.iter().find(|(list, _)| *list == reference.name) {
                Some(&(_, row)) => {
                    self.globals.cell(reference).map(|(table, column)| &table.rows[row][column])?
                }
                None => self.value(reference)?,
            };
            done = place.end;
            check_length(&word)?;
        }
        word += &text[done..];
        check_length(&word)?;
        self.spend(1, word.len().max(text.len())).map(|()| word)
    }

    /// Replaces the references in texts that each stand for one value.
    pub fn fill<'t>(&self, texts: impl IntoIterator<Item = &'t mut String>) -> Result<(), String> {
        texts.into_iter().try_for_each(|text| self.render(text, &[]).map(|word| *text = word))
    }

    pub fn fill_labels(&self, selector: &mut Option<Residency>) -> Result<(), String> {
        selector.iter_mut().flat_map(|selector| &mut selector.match_labels).try_for_each(|(key, value)| {
            self.count(key)?;
            self.fill([value])
        })
    }

    /// One word for each row that `text` can refer to: the scope's own in a list that it fans out over, and
    /// all of any other list.
    pub fn gather(&self, text: &str) -> Result<Vec<String>, String> {
        let mut open = Vec::<(&str, Option<&[usize]>, usize)>::new();
        for (_, reference) in
            self.references(text).filter(|(_, reference)| self.globals.is_list(reference.name))
        {
            let ((table, column), own) = (self.globals.cell(reference)?, self.own_rows(reference.name));
            let is_fixed = own.is_some_and(|(axis, _)| axis.keys.contains(&column));
            if !is_fixed && open.iter().all(|(list, ..)| *list != reference.name) {
                let rows = own.map(|(_, rows)| rows);
                open.push((reference.name, rows, rows.map_or(table.rows.len(), <[_]>::len)));
            }
        }
        let choices = open.iter().map(|&(list, rows, count)| {
            (0..count).map(move |place| (list, rows.map_or(place, |rows| rows[place])))
        });
        choices.multi_cartesian_product().map(|chosen| self.render(text, &chosen)).collect()
    }
}

fn check_length(word: &str) -> Result<(), String> {
    match word.len() > LONGEST_WORD {
        true => Err(format!("a script, argument or value may have at most {LONGEST_WORD} bytes")),
        false => Ok(()),
    }
}
