use std::io::{self, Write};
use std::path::Path;

use anyhow::bail;
use indicatif::HumanBytes;

use super::Remote;
use super::download::download;
use super::upload::upload;
use crate::cli::connection::Connection;

/// Copy a file or a directory between this machine and a DataCenter.
///
/// A directory's content goes into the target. A file goes into a target that ends in / or is a local directory,
/// and otherwise becomes the target. Write a local name that has a colon as ./NAME.
#[derive(clap::Args)]
pub struct Args {
    /// A local path, or DATACENTER:PATH.
    from: String,
    /// Likewise. PATH is as a source would name it, or a URL under a grant.
    to: String,
    /// Replace files that are there. By default, any such file stops the copy before it begins.
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    connection: Connection,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let sizes = match (Remote::parse(&self.from), Remote::parse(&self.to)) {
            (Err(_), Ok(to)) => self
                .connection
                .run(None, async |hub| upload(hub, Path::new(&self.from), to, self.overwrite).await)?,
            (Ok(from), Err(_)) => {
                self.connection.run(None, async |hub| download(hub, &from, &self.to, self.overwrite).await)?
            }
            _ => bail!("one of the two must be DATACENTER:PATH, and the other a local path"),
        };
        Ok(writeln!(io::stdout(), "files copied: {}, of {}", sizes.len(), HumanBytes(sizes.iter().sum()))?)
    }
}
