//! Printing that several commands share.

use std::io::{self, Write};

use serde::Serialize;
use tabwriter::TabWriter;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "table", alias = "summary")]
    Text,
    Json,
}

/// For a command that prints one table.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TableFormat {
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
}

/// Prints what `write` writes, with its tab-separated columns aligned.
pub fn table(write: impl FnOnce(&mut TabWriter<&mut Vec<u8>>) -> io::Result<()>) -> anyhow::Result<()> {
    let mut aligned = Vec::new();
    let mut columns = TabWriter::new(&mut aligned).padding(3);
    write(&mut columns)?;
    columns.flush()?;
    let mut out = io::stdout().lock();
    Ok(String::from_utf8(aligned)?.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))?)
}

/// Prints what `write` writes as CSV.
pub fn csv(write: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>) -> anyhow::Result<()> {
    let mut rows = csv::Writer::from_writer(Vec::new());
    write(&mut rows)?;
    Ok(io::stdout().write_all(&rows.into_inner()?)?)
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
