//! Printing that several commands share.

use std::io::{self, Write};

use serde::Serialize;
use tabwriter::TabWriter;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Prints what `write` writes, with its tab-separated columns aligned.
pub fn table(write: impl FnOnce(&mut TabWriter<io::Stdout>) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = TabWriter::new(io::stdout()).padding(3);
    write(&mut out)?;
    Ok(out.flush()?)
}

pub fn json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

/// Users' text on one line, where it can neither break a table nor steer the terminal.
pub fn tame(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().collect() } else { String::from(c) };
    text.chars().map(shown).collect()
}

/// As a percentage of `before`, unless that is too little money or time to compare with.
pub fn change(before: f64, after: f64) -> Option<String> {
    // Adding zero drops the sign of a change that rounds to none.
    (before >= 1e-9).then(|| format!("{:+.1}%", ((after / before - 1.0) * 1e3).round() / 10.0 + 0.0))
}
