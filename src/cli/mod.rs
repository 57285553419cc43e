//! The command line: one file for each subcommand.

#[cfg(feature = "cluster")]
mod agent;
mod compare;
mod crds;
mod emit;
mod generate;
#[cfg(feature = "cluster")]
mod hub;
mod import;
pub mod input;
#[cfg(feature = "cluster")]
mod join;
mod plan;
pub mod planning;
mod simulate;
#[cfg(feature = "cluster")]
mod worker;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs workflows across clouds, for the least money within their deadline.
#[derive(Parser)]
#[command(name = "stowage", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(feature = "cluster")]
    Agent(agent::Args),
    Compare(compare::Args),
    Crds(crds::Args),
    Generate(generate::Args),
    #[cfg(feature = "cluster")]
    Hub(hub::Args),
    Import(import::Args),
    #[cfg(feature = "cluster")]
    Join(Box<join::Args>),
    Plan(plan::Args),
    Simulate(simulate::Args),
    #[cfg(feature = "cluster")]
    #[command(hide = true)]
    Worker(worker::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            #[cfg(feature = "cluster")]
            Self::Agent(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::Crds(args) => args.run(),
            Self::Generate(args) => args.run(),
            #[cfg(feature = "cluster")]
            Self::Hub(args) => args.run(),
            Self::Import(args) => args.run(),
            #[cfg(feature = "cluster")]
            Self::Join(args) => args.run(),
            Self::Plan(args) => args.run(),
            Self::Simulate(args) => args.run(),
            #[cfg(feature = "cluster")]
            Self::Worker(args) => args.run(),
        }
    }
}

/// Runs the command in the process's arguments. Exits 0 on success, 1 on failure and 2 on bad usage.
pub fn main() -> ExitCode {
    match Cli::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    kind.or_else(|| error.downcast_ref().and_then(serde_json::Error::io_error_kind))
        == Some(ErrorKind::BrokenPipe)
}
