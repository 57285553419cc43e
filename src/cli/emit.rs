//! The options with which `import` and `generate` adapt and print their Workflow.

use std::io::{self, BufWriter, Write};

use anyhow::ensure;

use crate::api::{Duration, Quantity, Workflow};
use crate::formats::adapt;

#[derive(clap::Args)]
pub struct Emit {
    /// How to print the Workflow.
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
    /// The Workflow's name.
    #[arg(long)]
    name: Option<String>,
    /// The Workflow's deadline, such as 90m.
    #[arg(long, value_name = "DURATION")]
    deadline: Option<Duration>,
    /// Put the inputs in these DataCenters, about as many bytes in each.
    #[arg(long, value_name = "DATACENTER,...", value_delimiter = ',')]
    spread: Vec<String>,
    /// Make a Workflow that runs with no data: its tasks sleep and write random files.
    #[arg(long)]
    replay: bool,
    /// The CPU that each task of a replay requests.
    #[arg(long, value_name = "CPU", default_value = "100m", requires = "replay")]
    replay_cpu: Quantity,
    /// Multiply every runtime by this.
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = factor)]
    time_scale: f64,
    /// Multiply every size by this.
    #[arg(long, value_name = "FACTOR", default_value = "1", value_parser = factor)]
    size_scale: f64,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|factor| (0.0..=1e6).contains(factor))
        .ok_or("expected a number from 0 to 1000000")
}

impl Emit {
    pub fn print(self, mut workflow: Workflow) -> anyhow::Result<()> {
        ensure!(self.spread.iter().all(|name| !name.is_empty()), "--spread has an empty name");
        let name = self.name.or(workflow.metadata.name).unwrap_or_default();
        let spec = &mut workflow.spec;
        spec.goal.deadline = self.deadline.or(spec.goal.deadline);
        adapt::scale(spec, self.time_scale, self.size_scale);
        adapt::spread(spec, &self.spread, &name);
        if self.replay {
            adapt::replay(spec, self.replay_cpu);
            let seconds =
                spec.tasks.iter().filter_map(|task| task.runtime).map(Duration::seconds).sum::<f64>();
            let bytes =
                spec.datasets.iter().filter_map(|dataset| dataset.size).map(Quantity::value).sum::<f64>();
            let bytes = indicatif::HumanBytes(bytes as u64);
            eprintln!(
                "the replay sleeps for {} in all, and writes {bytes}",
                Duration::rounded(seconds.round())
            );
        }
        workflow.metadata.name = Some(name);

        let mut out = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Yaml => out.write_all(serde_saphyr::to_string(&workflow)?.as_bytes())?,
            Format::Json => {
                serde_json::to_writer_pretty(&mut out, &workflow)?;
                writeln!(out)?;
            }
        }
        Ok(out.flush()?)
    }
}
