use std::io::Write;

use anyhow::ensure;
use indicatif::HumanBytes;

use super::Remote;
use crate::api::{Listed, Verb};
use crate::cli::connection::Connection;
use crate::cli::output::{self, Format, tame};

/// List the namespace's data in a DataCenter.
#[derive(clap::Args)]
pub struct Args {
    /// A path as a source would name it, or a URL under a grant. With no path, all of the namespace's.
    #[arg(value_name = "DATACENTER:[PATH]", value_parser = Remote::parse)]
    place: Remote,
    /// List what lies in directories too.
    #[arg(short, long)]
    recursive: bool,
    /// How to print the list.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let verb = if self.recursive { Verb::ListAll } else { Verb::List };
        let mut lines: Vec<Listed> =
            self.connection.run(None, async |hub| self.place.ask(hub, verb.into()).await)?;
        ensure!(!lines.is_empty() || self.place.path.is_empty(), "there is nothing at {}", self.place);
        if let Some(itself) = lines.first_mut().filter(|line| line.path.is_empty()) {
            itself.path = self.place.name().to_owned();
        }
        match self.output {
            Format::Json => output::json(&lines),
            Format::Text => output::table(|out| {
                lines.iter().try_for_each(|Listed { path, size, modified }| {
                    let size = size.map_or("-".into(), |bytes| HumanBytes(bytes).to_string());
                    let modified = modified.map_or("-".into(), |time| time.to_string());
                    writeln!(out, "{size}\t{modified}\t{}", tame(path))
                })
            }),
        }
    }
}
