//! Sets of task or dataset ids, small enough to send with every update.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::str::FromStr;

use itertools::Itertools;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Names a task or a dataset within a run. Only the hub gives it meaning. A task that must run again,
/// and its outputs, get new ids, so that nothing of an older attempt can be taken for them.
pub type Id = u64;

/// A set of ids, written as ranges: `0-9,12`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct IdSet(BTreeSet<Id>);

/// Far above any batch. It keeps a range such as `0-99999999999` from exhausting memory.
const MOST_IDS: u64 = 1 << 22;

impl Deref for IdSet {
    type Target = BTreeSet<Id>;

    fn deref(&self) -> &BTreeSet<Id> {
        &self.0
    }
}

impl DerefMut for IdSet {
    fn deref_mut(&mut self) -> &mut BTreeSet<Id> {
        &mut self.0
    }
}

impl FromIterator<Id> for IdSet {
    fn from_iter<I: IntoIterator<Item = Id>>(ids: I) -> Self {
        Self(ids.into_iter().collect())
    }
}

impl fmt::Display for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ranges = (self.iter().map(|&id| (id, id)))
            .coalesce(|a, b| if a.1 + 1 == b.0 { Ok((a.0, b.1)) } else { Err((a, b)) })
            .format_with(",", |(first, last), put| match first == last {
                true => put(&first),
                false => put(&format_args!("{first}-{last}")),
            });
        write!(f, "{ranges}")
    }
}

impl FromStr for IdSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut ids = Vec::new();
        for range in text.split_terminator(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            match (first.parse::<Id>(), last.parse::<Id>()) {
                (Ok(first), Ok(last)) if first <= last && last - first < MOST_IDS - ids.len() as u64 => {
                    ids.extend(first..=last);
                }
                _ => return Err(format!("{range:?} is not a range of ids such as 0-9, or is too long")),
            }
        }
        Ok(ids.into_iter().collect())
    }
}

impl TryFrom<String> for IdSet {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<IdSet> for String {
    fn from(ids: IdSet) -> Self {
        ids.to_string()
    }
}

impl JsonSchema for IdSet {
    fn schema_name() -> Cow<'static, str> {
        "IdSet".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": "^[-,0-9]*$"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_ranges_and_reads_them_back() {
        let ids: IdSet = [7, 0, 1, 2, 9, 10].into_iter().collect();
        assert_eq!(ids.to_string(), "0-2,7,9-10");
        assert_eq!("0-2,7,9-10".parse(), Ok(ids));
        assert_eq!("".parse(), Ok(IdSet::default()));
        assert!("0-99999999999".parse::<IdSet>().is_err());
        assert!("3-1".parse::<IdSet>().is_err());
    }
}
