//! The runner: process 1 of a lane, in the user's image. It starts one task at a time for the stager.
//!
//! It needs nothing of the image and has no async runtime. It lives as long as its socket: the stager exits on
//! SIGTERM and the runner follows. Having no signal handler, it cannot be stopped by a task's `kill 1`.

mod exchange;
mod files;
mod oom;
mod traces;

pub use exchange::split;

use std::io::{self, ErrorKind, PipeReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use rustix::io::Errno;
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

use super::lane::{self, Exit, FromRunner, LOG_TAIL, Program, ToRunner};
use super::layout;
use exchange::Elsewhere;
use files::Workspace;

/// Serves the stager until it hangs up.
pub fn run() -> anyhow::Result<()> {
    // Tasks have the runner's user, and must not reach its socket through /proc.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    let default_directory = files::default_directory().context("cannot find the working directory")?;
    let socket = connect().context("cannot reach the stager")?;
    let (started, tasks) = mpsc::channel();
    let replies = socket.try_clone()?;
    thread::spawn(move || {
        if let Err(error) = supervise(&tasks, &replies) {
            eprintln!("stowage: this lane cannot go on: {error:#}");
            std::process::exit(1);
        }
    });

    let (mut group, mut began) = (None, SystemTime::now());
    while let Ok(order) = lane::read(&socket) {
        match order {
            ToRunner::Start { program, outputs } => {
                began = SystemTime::now();
                let task = start(&program, &default_directory, outputs);
                group = task.as_ref().ok().map(|task| task.pid);
                started.send(task).ok().context("the supervisor has stopped")?;
            }
            ToRunner::Kill => group.into_iter().for_each(kill_all),
            ToRunner::Inspect => {
                lane::write(
                    &socket,
                    &FromRunner::Inspected { soiled: traces::any_since(Path::new("/"), began) },
                )?;
            }
        }
    }
    Ok(())
}

fn connect() -> io::Result<UnixStream> {
    loop {
        match UnixStream::connect(Path::new(layout::IN).join(layout::SOCKET)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
                thread::sleep(Duration::from_millis(10));
            }
            result => return result,
        }
    }
}

struct Task {
    pid: Pid,
    spawned: Instant,
    output: PipeReader,
    workspace: Workspace,
    elsewhere: Elsewhere,
}

fn start(program: &Program, default_directory: &Path, outputs: Vec<String>) -> anyhow::Result<Task> {
    let (name, args) = program.argv.split_first().context("the command is empty")?;
    let (values, elsewhere) = (exchange::values(program)?, Elsewhere::prepare(program, &outputs)?);
    let directory = program.working_dir.as_ref().map_or(default_directory, Path::new);
    let workspace = Workspace::enter(directory, outputs)?;
    let (output, writer) = io::pipe()?;
    log(lane::banner(&program.task).as_bytes());
    let child = Command::new(name)
        .args(args)
        .envs(&program.env)
        .envs(values)
        .current_dir(workspace.directory())
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .process_group(0)
        .spawn()
        .with_context(|| format!("cannot run {name:?}"))?;
    Ok(Task { pid: Pid::from_child(&child), spawned: Instant::now(), output, workspace, elsewhere })
}

/// Sees each task to its end, and leaves the lane as the task found it.
fn supervise(tasks: &mpsc::Receiver<anyhow::Result<Task>>, stager: &UnixStream) -> anyhow::Result<()> {
    let mut kills = oom::Kills::watch();
    for task in tasks {
        let mut ran = Duration::ZERO;
        let exit = match task {
            Err(error) => {
                files::clear_scratch().context("cannot clear what was prepared for a task")?;
                Exit::NotStarted(format!("{error:#}"))
            }
            Ok(Task { pid, spawned, output, workspace, elsewhere }) => {
                let code = thread::scope(|scope| {
                    scope.spawn(|| relay(output, stager));
                    wait(pid)
                })?;
                ran = spawned.elapsed();
                let exit = match (code, kills.happened()) {
                    (0, _) => match elsewhere.collect().and_then(|()| workspace.open_outputs()) {
                        Ok(()) => Exit::Code(0),
                        Err(error) => Exit::Unreadable(format!("{error:#}")),
                    },
                    (_, true) => Exit::OutOfMemory(code),
                    (_, false) => Exit::Code(code),
                };
                workspace.leave(exit == Exit::Code(0)).context("cannot clear what a task left")?;
                exit
            }
        };
        log(lane::TASK_ENDED.as_bytes());
        lane::write(stager, &FromRunner::Ended(exit, ran))?;
    }
    Ok(())
}

/// Copies a task's output to the container's log and to the stager.
fn relay(mut output: PipeReader, stager: &UnixStream) {
    let mut buffer = [0; LOG_TAIL];
    while let Ok(length @ 1..) = output.read(&mut buffer) {
        log(&buffer[..length]);
        let _ = lane::write(stager, &FromRunner::Output(buffer[..length].to_vec().into()));
    }
}

/// A full or closed log must not fail the task.
fn log(bytes: &[u8]) {
    let _ = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
}

/// Waits for the task's exit code, then kills and reaps whatever it left running.
fn wait(task: Pid) -> io::Result<i32> {
    let mut code = None;
    loop {
        match process::wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == task => {
                code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
                kill_all(task);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return code.ok_or(error.into()),
        }
    }
}

/// As process 1, the runner can signal its whole container, daemons included. Anywhere else, that would reach
/// processes that are not its own.
fn kill_all(group: Pid) {
    let target = if process::getpid().is_init() { Pid::INIT } else { group };
    let _ = process::kill_process_group(target, Signal::KILL);
}
