//! Running as `kubectl stowage`, and shell completion.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::Command;
use clap_complete::Shell;

/// kubectl runs a program of this name for `kubectl stowage`, and one of the next to complete its words.
const PLUGIN: &str = "kubectl-stowage";
const COMPLETER: &str = "kubectl_complete-stowage";

/// Print a script that completes stowage's commands and flags.
///
/// For bash, put `source <(stowage completion bash)` in ~/.bashrc.
#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self, mut command: Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "stowage", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}

fn is_called(arguments: &[OsString], name: &str) -> bool {
    arguments.first().and_then(|path| Path::new(path).file_stem()).is_some_and(|stem| stem == name)
}

/// Has help and errors name the command as it was typed.
pub fn named(command: Command, arguments: &[OsString]) -> Command {
    if is_called(arguments, PLUGIN) { command.bin_name("kubectl stowage") } else { command }
}

/// kubectl takes its flags before the command too, as in `-n team status`. Each of them has a value.
pub fn command_first(mut arguments: Vec<OsString>, command: &Command) -> Vec<OsString> {
    let mut at = 1;
    while let Some(flag) =
        arguments.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-'))
    {
        let has_value = flag.contains('=') || (!flag.starts_with("--") && flag.len() > 2);
        at += if has_value { 1 } else { 2 };
    }
    if arguments.get(at).is_some_and(|word| command.find_subcommand(word).is_some()) {
        arguments[1..=at].rotate_right(1);
    }
    arguments
}

/// If kubectl is asking what could follow, the answer: one word on each line, and then a directive to its shell.
pub fn completions(arguments: &[OsString], command: &Command) -> Option<String> {
    let (partial, before) = arguments.split_last().filter(|_| is_called(arguments, COMPLETER))?;
    let partial = partial.to_string_lossy();
    let words: Vec<String> = match before.iter().find_map(|word| command.find_subcommand(word)) {
        None => {
            command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name().into()).collect()
        }
        Some(chosen) if partial.starts_with('-') => {
            chosen.get_arguments().filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
        }
        // The shell offers files.
        Some(_) => return Some(":0\n".into()),
    };
    Some(
        words
            .into_iter()
            .filter(|word| word.starts_with(&*partial))
            .map(|word| word + "\n")
            .collect::<String>()
            + ":4\n",
    )
}
