//! The command line: one file for each subcommand.

mod agent;
mod case;
mod check;
mod compare;
mod connection;
mod control;
mod cost;
mod crds;
mod data;
mod emit;
mod explain;
mod frontier;
mod generate;
mod hub;
mod import;
pub mod input;
mod join;
mod logs;
mod output;
mod pilot;
mod plan;
pub mod planning;
mod plugin;
mod report;
mod selector;
mod simulate;
mod sizes;
mod status;
mod submit;
mod validate;
mod values;
mod worker;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Runs workflows across clouds, for the least money within their deadline.
#[derive(Parser)]
#[command(name = "stowage", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Submit(submit::Args),
    Status(status::Args),
    Logs(logs::Args),
    Explain(explain::Args),
    Report(report::Args),
    Cost(cost::Args),
    Cp(data::cp::Args),
    Ls(data::ls::Args),
    #[command(flatten)]
    Control(control::Command),
    Agent(agent::Args),
    Check(check::Args),
    Compare(compare::Args),
    Completion(plugin::Args),
    Crds(crds::Args),
    Frontier(frontier::Args),
    Generate(generate::Args),
    Hub(hub::Args),
    Import(import::Args),
    Join(Box<join::Args>),
    Plan(plan::Args),
    Simulate(simulate::Args),
    Validate(validate::Args),
    #[command(hide = true)]
    Worker(worker::Args),
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Submit(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Explain(args) => args.run(),
            Self::Report(args) => args.run(),
            Self::Logs(args) => args.run(),
            Self::Cost(args) => args.run(),
            Self::Cp(args) => args.run(),
            Self::Ls(args) => args.run(),
            Self::Control(command) => command.run(),
            Self::Agent(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::Completion(args) => args.run(Cli::command()),
            Self::Crds(args) => args.run(),
            Self::Frontier(args) => args.run(),
            Self::Generate(args) => args.run(),
            Self::Hub(args) => args.run(),
            Self::Import(args) => args.run(),
            Self::Join(args) => args.run(),
            Self::Plan(args) => args.run(),
            Self::Simulate(args) => args.run(),
            Self::Validate(args) => args.run(),
            Self::Worker(args) => args.run(),
        }
    }
}

/// Runs the command in the process's arguments. Exits 0 on success, 1 on failure and 2 on bad usage, and with 3
/// or 4 to tell how a run ended.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    let command = plugin::named(Cli::command(), &arguments);
    let outcome = match plugin::completions(&arguments, &command) {
        Some(words) => io::stdout().write_all(words.as_bytes()).map_err(Into::into),
        None => {
            let arguments = plugin::command_first(arguments, &command);
            let cli = Cli::from_arg_matches(&command.get_matches_from(arguments));
            cli.unwrap_or_else(|error| error.exit()).command.run()
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if let Some(&status::Unsuccessful(code)) = error.downcast_ref() => code.into(),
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
