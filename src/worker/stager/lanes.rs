//! The stager's side of a lane: it links a task's inputs in, has the runner start it, and takes its outputs.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use itertools::Itertools;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{Event, Events};
use crate::api::FailureReason;
use crate::storage::{Error, Tree};
use crate::worker::lane::{Exit, FromRunner, LONGEST_MESSAGE, Program, Tail, ToRunner};
use crate::worker::layout::{self, OUT, SOCKET, Scratch};
use crate::worker::stream::{self, Failure, Frames, Ticket};

/// A job whose inputs are in the pod. Datasets are given by their name for the task and their place in the cache.
pub struct Work {
    pub ticket: Ticket,
    pub program: Program,
    pub timeout: Option<Duration>,
    pub retried: bool,
    pub inputs: Vec<(String, PathBuf)>,
    pub outputs: Vec<(String, PathBuf)>,
    pub dropped: CancellationToken,
}

pub enum Outcome {
    /// The outputs are in the cache, and fit to store.
    Succeeded {
        trees: Vec<Tree>,
        /// How much longer than its program the task held its lane.
        overhead: Option<Duration>,
        log: Bytes,
    },
    Failed(Failure),
    LaneDied {
        log: Bytes,
    },
}

/// Waits for a lane's runner, and then serves it until it dies or is unfit for a retry.
pub async fn serve(lane: u32, scratch: Scratch, events: Events) -> io::Result<()> {
    let address = scratch.inputs(lane).join(SOCKET);
    let listener = UnixListener::bind(&address)?;
    fs::set_permissions(&address, Permissions::from_mode(0o666))?;
    let (socket, _) = listener.accept().await?;
    fs::remove_file(address)?;

    let mut runner = stream::frames(socket, LONGEST_MESSAGE);
    let (sender, mut queue) = mpsc::unbounded_channel();
    events.send(Event::LaneUp(lane, sender));
    loop {
        let work: Work = tokio::select! {
            Some(work) = queue.recv() => work,
            _ = runner.next() => break,
        };
        let (ticket, retried) = (work.ticket, work.retried);
        let outcome = run(work, &mut runner, lane, &scratch).await;
        let spent = match outcome {
            Outcome::Succeeded { .. } => false,
            Outcome::Failed(_) => retried && is_soiled(&mut runner).await.unwrap_or(true),
            Outcome::LaneDied { .. } => true,
        };
        // The agent sends no more to a pod that has lost a lane, so the retry gets a fresh one.
        if spent {
            events.send(Event::LaneDown(lane));
            events.send(Event::Ran { lane, ticket, outcome });
            return Ok(());
        }
        events.send(Event::Ran { lane, ticket, outcome });
    }
    events.send(Event::LaneDown(lane));
    // The stager may have sent work that crossed the news.
    if let Some(Work { ticket, .. }) = queue.recv().await {
        events.send(Event::Ran { lane, ticket, outcome: Outcome::LaneDied { log: Bytes::new() } });
    }
    Ok(())
}

/// Stands in for the lane of an unwrapped task, whose container starts once this process has exited.
pub fn stage_only(scratch: &Scratch, events: &Events) {
    let (sender, mut queue) = mpsc::unbounded_channel();
    events.send(Event::LaneUp(0, sender));
    let (into, events) = (scratch.inputs(0), events.clone());
    tokio::spawn(async move {
        let Some(Work { ticket, inputs, .. }) = queue.recv().await else { return };
        events.send(match blocking(move || bring(&inputs, &into)).await {
            Ok(()) => Event::Staged(ticket),
            Err(failure) => Event::Ran { lane: 0, ticket, outcome: Outcome::Failed(failure) },
        });
    });
}

async fn run(work: Work, runner: &mut Frames<UnixStream>, lane: u32, scratch: &Scratch) -> Outcome {
    let Work { program, timeout, inputs, outputs, dropped, .. } = work;
    let (into, from, began) = (scratch.inputs(lane), scratch.outputs(lane), std::time::Instant::now());
    if let Err(failure) = blocking(move || bring(&inputs, &into)).await {
        return Outcome::Failed(failure);
    }

    let start = ToRunner::Start { program, outputs: outputs.iter().map(|(name, _)| name.clone()).collect() };
    let mut tail = Tail::default();
    let exit = converse(runner, start, timeout, &dropped, &mut tail).await;
    let log = tail.into_bytes();
    let into = scratch.inputs(lane);
    let result = match exit {
        Err(_) => return Outcome::LaneDied { log },
        Ok(result) => {
            blocking(move || {
                layout::clear(&into, |_| false).map_err(disk_failure)?;
                result.and_then(|ran| Ok((take(&outputs, &from)?, ran)))
            })
            .await
        }
    };
    match result {
        Ok((trees, ran)) => Outcome::Succeeded { trees, overhead: began.elapsed().checked_sub(ran), log },
        Err(failure) => Outcome::Failed(Failure { log, ..failure }),
    }
}

/// Runs a task to its end, and returns how long its program ran. The outer error means that the runner is gone.
async fn converse(
    runner: &mut Frames<UnixStream>,
    start: ToRunner,
    limit: Option<Duration>,
    dropped: &CancellationToken,
    tail: &mut Tail,
) -> io::Result<Result<Duration, Failure>> {
    runner.send(stream::encode(&start)?).await?;
    let mut stop = std::pin::pin!(tokio::time::timeout(limit.unwrap_or(Duration::MAX), dropped.cancelled()));
    let mut killed = false;
    let (exit, ran) = loop {
        tokio::select! {
            message = hear(runner) => match message? {
                FromRunner::Output(bytes) => tail.push(&bytes),
                FromRunner::Ended(exit, ran) => break (exit, ran),
                FromRunner::Inspected { .. } => return Err(ErrorKind::InvalidData.into()),
            },
            _ = &mut stop, if !killed => {
                killed = true;
                runner.send(stream::encode(&ToRunner::Kill)?).await?;
            }
        }
    };
    Ok(match (exit, limit) {
        (Exit::Code(0), _) => Ok(ran),
        (Exit::Code(_), Some(limit)) if killed => Err(Failure::timeout(limit)),
        (Exit::Code(code), _) => Err(Failure::exited(code)),
        (Exit::OutOfMemory(code), _) => Err(Failure::out_of_memory(code)),
        (Exit::NotStarted(why), _) => Err(Failure::new(FailureReason::CannotStart, why)),
        (Exit::Unreadable(why), _) => Err(bad_output(FailureReason::BadOutput, why)),
    })
}

/// Whether a retry would find something of the attempt that has just ended.
async fn is_soiled(runner: &mut Frames<UnixStream>) -> io::Result<bool> {
    runner.send(stream::encode(&ToRunner::Inspect)?).await?;
    Ok(!matches!(hear(runner).await?, FromRunner::Inspected { soiled: false }))
}

/// Safe to cancel.
async fn hear(runner: &mut Frames<UnixStream>) -> io::Result<FromRunner> {
    stream::decode(&runner.next().await.ok_or(ErrorKind::UnexpectedEof)??)
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(|error| disk_failure(error.into()))?
}

/// Makes a lane's input directory hold `inputs` and nothing else.
fn bring(inputs: &[(String, PathBuf)], into: &Path) -> Result<(), Failure> {
    layout::clear(into, |_| false).map_err(disk_failure)?;
    let mut rest: Vec<_> = inputs.iter().map(|(name, from)| (from.clone(), into.join(name))).collect();
    // The directories above parts come first, so that no input's link can stand in for one.
    let above = rest.iter().filter_map(|(_, to)| to.parent()).filter(|parent| *parent != into);
    above.dedup().try_for_each(fs::create_dir_all).map_err(disk_failure)?;
    while let Some((from, to)) = rest.pop() {
        mirror(&from, &to, &mut rest).map_err(disk_failure)?;
    }
    Ok(())
}

/// Repeats one entry without following it, and adds a directory's entries to `rest`.
fn mirror(from: &Path, to: &Path, rest: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    let kind = fs::symlink_metadata(from)?.file_type();
    if kind.is_symlink() {
        return symlink(fs::read_link(from)?, to);
    }
    if kind.is_dir() {
        for entry in fs::read_dir(from)? {
            let entry = entry?;
            rest.push((entry.path(), to.join(entry.file_name())));
        }
        return fs::create_dir(to);
    }
    match fs::hard_link(from, to) {
        // `fs.protected_hardlinks` forbids a link to a file that an earlier task's user owns.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => fs::copy(from, to).map(drop),
        result => result,
    }
}

/// Moves a task's outputs out of its lane's reach, and checks them before any other task can read them.
pub fn take(outputs: &[(String, PathBuf)], from: &Path) -> Result<Vec<Tree>, Failure> {
    let take = |(name, to): &(String, PathBuf)| {
        fs::rename(from.join(name), to).map_err(|error| match error.kind() {
            ErrorKind::NotFound => bad_output(
                FailureReason::MissingOutput,
                format!("exited with 0, but did not write {OUT}/{name}"),
            ),
            _ => disk_failure(error),
        })?;
        Tree::scan(to).map_err(failure).map_err(|failure| {
            let cached = to.file_name().unwrap_or_default().to_string_lossy();
            Failure { message: failure.message.replacen(&*cached, &format!("{OUT}/{name}"), 1), ..failure }
        })
    };
    outputs.iter().map(take).collect()
}

pub fn failure(error: Error) -> Failure {
    match error {
        Error::Unsupported(why) => bad_output(FailureReason::BadOutput, why),
        Error::SourceChanged(why) => Failure::new(FailureReason::SourceChanged, why),
        other => Failure::infrastructure(other.to_string()),
    }
}

fn bad_output(reason: FailureReason, message: String) -> Failure {
    Failure { exit_code: Some(0), ..Failure::new(reason, message) }
}

fn disk_failure(error: io::Error) -> Failure {
    Failure::infrastructure(format!("the pod's scratch space failed: {error}"))
}
