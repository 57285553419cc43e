//! How much a few lines may stand for. The hub expands what any tenant writes, so all work is counted.

use std::cell::Cell;

pub const MOST_TASKS: usize = 200_000;
pub const MOST_DATASETS: usize = 400_000;
/// In all lists together.
pub const MOST_ITEMS: usize = 200_000;
/// Each is listed on its own, and expands the Workflow once more when it is filled.
pub const MOST_FILE_LISTS: usize = 16;
/// Linux passes no longer argument or variable to a program.
pub const LONGEST_WORD: usize = (128 << 10) - 1;

/// Counts words (names, arguments and other values) and their bytes.
pub struct Allowance {
    holder: &'static str,
    most: (usize, usize),
    used: Cell<(usize, usize)>,
}

impl Allowance {
    pub fn for_workflow() -> Self {
        Self { holder: "a Workflow", most: (4_000_000, 128 << 20), used: Cell::default() }
    }

    /// A task must fit in one TaskBinding, which must fit in etcd.
    pub fn for_entry() -> Self {
        Self { holder: "one task", most: (20_000, 512 << 10), used: Cell::default() }
    }

    pub fn spend(&self, words: usize, bytes: usize) -> Result<(), String> {
        let (holder, (most_words, most_bytes), used) = (self.holder, self.most, self.used.get());
        let used = (used.0.saturating_add(words), used.1.saturating_add(bytes));
        self.used.set(used);
        if used.0 > most_words {
            return Err(format!("{holder} may expand to at most {most_words} names, arguments and values"));
        }
        if used.1 > most_bytes {
            let size = crate::api::Quantity::from_bytes(most_bytes as u64);
            return Err(format!("{holder} may expand to at most {size}B of text"));
        }
        Ok(())
    }
}
