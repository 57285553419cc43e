//! The pattern of a list's `files`, such as `reads/*_R1.fq`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The most items, and bytes of them, that one task may report for the lists over its outputs.
pub const REPORTED_ITEMS: usize = 10_000;
pub const REPORTED_BYTES: usize = 256 << 10;

/// A dataset's name, a slash, and a path within it that has one `*`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pattern {
    pub dataset: String,
    before: String,
    after: String,
}

impl Pattern {
    /// The directory of the dataset below which all matches lie.
    pub fn directory(&self) -> &str {
        self.before.rsplit_once('/').map_or("", |(directory, _)| directory)
    }

    /// What the `*` stands for, if `path` matches or lies in a directory that does.
    pub fn item<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (name, below) = first_segment(path.strip_prefix(&self.before)?);
        let (suffix, deeper) = first_segment(&self.after);
        let (item, rest) = (name.strip_suffix(suffix)?, below.strip_prefix(deeper)?);
        let is_whole = rest.is_empty() || rest.starts_with('/') || deeper.ends_with('/');
        let is_hidden = item.starts_with('.') && (self.before.is_empty() || self.before.ends_with('/'));
        (is_whole && !is_hidden && !item.is_empty()).then_some(item)
    }

    /// The items of these paths, each once, in order.
    pub fn items<'a>(&self, paths: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let items: BTreeSet<_> = paths.into_iter().filter_map(|path| self.item(path)).collect();
        items.into_iter().map(str::to_owned).collect()
    }
}

fn first_segment(path: &str) -> (&str, &str) {
    path.split_at(path.find('/').unwrap_or(path.len()))
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (dataset, path) = text.split_once('/').unwrap_or_default();
        match path.split_once('*') {
            Some((before, after)) if !dataset.is_empty() && !after.contains('*') => {
                Ok(Self { dataset: dataset.into(), before: before.into(), after: after.into() })
            }
            _ => Err(format!("{text:?} is not a dataset's name and a path with one *, such as reads/*.fq")),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}*{}", self.dataset, self.before, self.after)
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_star_stands_for_part_of_one_name() {
        let paths =
            ["b_1.fq", "a_1.fq", "a_2.fq", "_1.fq", ".x_1.fq", "r1/in.fq", "r1/in.fqz", "r2/deep/c_1.fq"];
        for (pattern, items) in [
            ("d/*_1.fq", &["a", "b"][..]),
            ("d/*/in.fq", &["r1"]),
            ("d/*/in", &[]),
            ("d/r*", &["1", "2"]),
            ("d/*/", &["r1", "r2"]),
            ("d/r2/deep/*.fq", &["c_1"]),
        ] {
            assert_eq!(pattern.parse::<Pattern>().unwrap().items(paths), items, "{pattern}");
        }
        for pattern in ["*.fq", "d/a.fq", "d/**", "d/*/*", "/*"] {
            assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
        }
    }
}
