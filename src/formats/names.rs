//! Makes valid, distinct names out of other systems' text.

use std::collections::HashMap;

/// Leaves room for a number within the 253 characters of a name and the 255 bytes of a file name.
const LONGEST: usize = 240;

/// The names that are taken, each with the last number that was added to it.
#[derive(Default)]
pub struct Names(HashMap<String, usize>);

impl Names {
    pub fn taken<'a>(names: impl IntoIterator<Item = &'a String>) -> Self {
        Self(names.into_iter().map(|name| (name.clone(), 1)).collect())
    }

    /// `wanted` if it is free, and otherwise `wanted~2`, `wanted~3` and so on.
    pub fn claim(&mut self, wanted: &str) -> String {
        let wanted = wanted[..wanted.floor_char_boundary(LONGEST)].replace(char::is_control, "_");
        let wanted = if wanted.is_empty() { "unnamed".to_owned() } else { wanted };
        let mut number = self.0.get(&wanted).copied().unwrap_or(1);
        let mut name = wanted.clone();
        while self.0.contains_key(&name) {
            number += 1;
            name = format!("{wanted}~{number}");
        }
        self.0.insert(name.clone(), 1);
        self.0.insert(wanted, number);
        name
    }

    /// Claims the last part of a path or a URL, which can be a file's name.
    pub fn claim_file(&mut self, path: &str) -> String {
        self.claim(path.rsplit('/').find(|part| !matches!(*part, "" | "." | "..")).unwrap_or_default())
    }
}

/// The nearest name that Kubernetes accepts for an object and for a label's value.
pub fn object_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    name.truncate(63);
    if name.is_empty() { "workflow".into() } else { name.trim_end_matches('-').into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claimed_names_are_distinct_file_names() {
        let mut names = Names::default();
        let claimed = ["/x/a", "a~2", "/y/a/", "..", "b\n"].map(|path| names.claim_file(path));
        assert_eq!(claimed, ["a", "a~2", "a~3", "unnamed", "b_"]);
        assert_eq!(names.claim(&"é".repeat(500)).len(), LONGEST);
        assert_eq!(object_name("_My Run.2_"), "my-run-2");
    }
}
