use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

/// Print the CustomResourceDefinitions.
#[derive(clap::Args)]
pub struct Args {
    /// Write one file for each into this directory instead.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        for crd in crate::api::crds() {
            let yaml = serde_saphyr::to_string(&crd)?;
            match &self.out {
                Some(directory) => {
                    let path = directory.join(format!("{}.yaml", crd.spec.names.plural));
                    fs::create_dir_all(directory)
                        .and_then(|()| fs::write(&path, yaml))
                        .with_context(|| format!("cannot write {}", path.display()))?;
                }
                None => write!(io::stdout(), "---\n{yaml}")?,
            }
        }
        Ok(())
    }
}
