//! As much of Markdown as the tests of the manual need.

use std::fs;
use std::path::PathBuf;

pub struct Page {
    pub path: PathBuf,
    /// All that is outside fenced blocks.
    pub prose: String,
    /// The language and the text of each fenced block.
    blocks: Vec<(String, String)>,
}

impl Page {
    pub fn read(path: impl Into<PathBuf>) -> Self {
        let mut page = Self { path: path.into(), prose: String::new(), blocks: Vec::new() };
        for (index, part) in fs::read_to_string(&page.path).unwrap().split("\n```").enumerate() {
            match part.split_once('\n').filter(|_| index % 2 == 1) {
                Some((language, text)) => page.blocks.push((language.to_owned(), format!("{text}\n"))),
                None => page.prose += part,
            }
        }
        page
    }

    pub fn blocks(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |block| block.0 == language).map(|block| &*block.1)
    }
}
