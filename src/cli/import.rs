use std::path::PathBuf;

use anyhow::Context;

use super::emit::Emit;
use crate::formats::{import, text};

/// Print a Workflow made from an Argo Workflow, a WfFormat trace or a Pegasus DAX.
#[derive(clap::Args)]
pub struct Args {
    /// The file, or - for standard input. Its content tells its format.
    file: PathBuf,
    #[command(flatten)]
    emit: Emit,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let imported = import::import(&text::read(&self.file)?);
        let (workflow, repairs) =
            imported.with_context(|| format!("cannot import {}", text::name(&self.file)))?;
        for (what, count) in repairs.iter() {
            eprintln!("repaired: {what}: {count}");
        }
        self.emit.print(workflow)
    }
}
