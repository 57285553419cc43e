use super::emit::Emit;
use crate::formats::generate::{Shape, generate};

/// Print a Workflow of a known shape, at any size.
#[derive(clap::Args)]
pub struct Args {
    /// The shape of the graph.
    shape: Shape,
    /// The number of tasks.
    #[arg(long, default_value_t = 100)]
    tasks: usize,
    /// The width of a parallel, fork-join or random workflow [default: a tenth of the tasks].
    #[arg(long)]
    width: Option<std::num::NonZeroUsize>,
    /// The same seed gives the same Workflow.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    emit: Emit,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        self.emit.print(generate(self.shape, self.tasks, self.width.map(usize::from), self.seed)?)
    }
}
