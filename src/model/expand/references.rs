//! Finds `{{name}}` and `{{name.column}}` in text. Braces around anything else are ordinary text.

use std::fmt;
use std::ops::Range;

use itertools::Itertools;

#[derive(Clone, Copy)]
pub struct Reference<'a> {
    pub name: &'a str,
    pub column: Option<&'a str>,
}

impl<'a> Reference<'a> {
    pub fn new(text: &'a str) -> Self {
        let (name, column) = text.split_once('.').map_or((text, None), |(name, column)| (name, Some(column)));
        Self { name, column }
    }

    /// The environment variable that holds the same value.
    pub fn variable(self) -> String {
        self.column
            .map_or_else(|| self.name.to_owned(), |column| format!("{}_{}", self.name, identifier(column)))
    }
}

impl fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{{{{{}}}}}", [self.name].into_iter().chain(self.column).join("."))
    }
}

/// Each reference, with the bytes that it takes up.
pub fn find(text: &str) -> impl Iterator<Item = (Range<usize>, Reference<'_>)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = text[start..].strip_prefix("{{")?;
        let (inside, after) = rest.split_at(rest.find(['{', '}'])?);
        let reference = Reference::new(inside.trim());
        // A name with a hyphen cannot be declared, but is surely meant as one.
        let is_name = reference.name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && reference.name.chars().all(|c| is_word(c) || c == '-');
        (is_name && after.starts_with("}}")).then_some((start..start + inside.len() + 4, reference))
    })
}

pub fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// A column's heading, with `_` for each run of spaces and punctuation.
pub fn identifier(heading: &str) -> String {
    heading.split(|c| !is_word(c)).filter(|word| !word.is_empty()).join("_")
}

/// Refuses a name that a shell could not use for a variable.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_valid =
        name.is_ascii() && name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(is_word);
    is_valid
        .then_some(())
        .ok_or_else(|| format!("{name:?} must be letters, digits and _, with no digit first"))
}
