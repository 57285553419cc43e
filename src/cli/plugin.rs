//! Running as `kubectl stowage`, and shell completion.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use clap_complete::Shell;
use kube::ResourceExt;
use kube::api::ListParams;

use super::connection::Connection;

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
    const OFFER_FILES: &str = ":0\n";
    const NO_FILES: &str = ":4\n";
    let (partial, before) = arguments.split_last().filter(|_| is_called(arguments, COMPLETER))?;
    let partial = partial.to_string_lossy();
    let Some(words) = candidates(command_first(before.to_vec(), command), &partial, command) else {
        return Some(OFFER_FILES.into());
    };
    let fitting = words.into_iter().filter(|word| word.starts_with(&*partial));
    Some(fitting.map(|word| word + "\n").collect::<String>() + NO_FILES)
}

/// The words that may follow `before`, unless that takes any text.
fn candidates(before: Vec<OsString>, partial: &str, command: &Command) -> Option<Vec<String>> {
    let Some(chosen) = before.get(1).and_then(|word| command.find_subcommand(word)) else {
        let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
        return Some(visible.map(|it| it.get_name().into()).collect());
    };
    if partial.starts_with('-') {
        return Some(chosen.get_arguments().filter_map(|it| Some(format!("--{}", it.get_long()?))).collect());
    }
    let last = before.last()?.to_str()?;
    let is_last = |flag: &&Arg| {
        flag.get_long().is_some_and(|long| last == format!("--{long}"))
            || flag.get_short().is_some_and(|short| last == format!("-{short}"))
    };
    let flag = chosen.get_arguments().filter(|it| it.get_action().takes_values()).find(is_last);
    let wanted = flag.or(chosen.get_positionals().next())?;
    if flag.is_none() && wanted.get_value_names().is_some_and(|names| names[0] == "WORKFLOW") {
        let given = chosen.clone().ignore_errors(true).try_get_matches_from(&before[1..]).ok()?;
        let is_named = given.contains_id(wanted.get_id().as_str());
        let is_full = is_named && !matches!(wanted.get_action(), ArgAction::Append);
        return Some(if is_full { Vec::new() } else { workflows(&given).unwrap_or_default() });
    }
    let values = wanted.get_possible_values();
    (!values.is_empty()).then(|| values.iter().map(|value| value.get_name().into()).collect())
}

/// The Workflows of the namespace that these flags choose.
fn workflows(flags: &ArgMatches) -> anyhow::Result<Vec<String>> {
    Connection::from_arg_matches(flags)?.run(None, async |hub| {
        let listed = hub.call(hub.workflows().list_metadata(&ListParams::default())).await?;
        Ok(listed.iter().map(ResourceExt::name_any).collect())
    })
}
