//! Follows one Workflow: in place on a terminal, and elsewhere with a line for each change.

use std::io::{self, IsTerminal, Write};
use std::pin::pin;

use futures::StreamExt;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};

use super::brief::{Brief, CANCELLED};
use crate::api::Workflow;
use crate::cli::connection::Session;
use crate::cli::output::{self, Format};
use crate::model::words::time;

const TICK: std::time::Duration = std::time::Duration::from_millis(120);

/// Shows a Workflow until its run ends. It outlasts a lost connection.
pub async fn watch(hub: &Session, workflow: Workflow, format: Format) -> anyhow::Result<()> {
    let mut changes = pin!(watcher::watch_object(hub.workflows(), &workflow.name_any()).default_backoff());
    let bar = match format == Format::Text && io::stdout().is_terminal() {
        true => ProgressBar::no_length().with_finish(ProgressFinish::AndClear),
        false => ProgressBar::hidden(),
    };
    bar.set_style(ProgressStyle::with_template("{spinner:.cyan} {bar:32.cyan/dim} {prefix}\n{msg}")?);
    bar.enable_steady_tick(TICK);
    let (mut brief, mut shown) = (Brief::of(&workflow), String::new());
    loop {
        let line = if format == Format::Json { serde_json::to_string(&brief)? } else { brief.line() };
        if !bar.is_hidden() {
            let tasks = brief.status.tasks.unwrap_or_default();
            bar.set_length(tasks.total.max(1).into());
            bar.set_position(tasks.succeeded.into());
            bar.set_prefix(format!("{:?}", brief.phase()));
            bar.set_message(
                brief.vitals().iter().map(|(name, text)| format!("  {name:<10}{text}")).join("\n"),
            );
        } else if line != shown {
            let stamp = if format == Format::Text {
                format!("{:<7}", time(brief.elapsed()).to_string())
            } else {
                String::new()
            };
            writeln!(io::stdout(), "{stamp}{line}")?;
            shown = line;
        }
        if brief.phase().is_final() {
            break;
        }
        match changes.next().await {
            Some(Ok(Some(seen))) if seen.uid() == workflow.uid() => brief = Brief::of(&seen),
            Some(Err(error)) if is_refusal(&error) => anyhow::bail!("cannot watch the Workflow: {error}"),
            Some(Err(error)) => bar.suspend(|| eprintln!("warning: trying again: {error}")),
            _ => {
                bar.suspend(|| eprintln!("Workflow {} was deleted", brief.name));
                return Err(CANCELLED.into());
            }
        }
    }
    drop(bar);
    if format == Format::Text {
        output::table(|out| writeln!(out).and_then(|()| brief.describe(out)))?;
    }
    brief.outcome()
}

fn is_refusal(error: &watcher::Error) -> bool {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => matches!(status.code, 401 | 403),
        _ => false,
    }
}
