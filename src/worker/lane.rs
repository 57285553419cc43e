//! What a stager and a runner say over their Unix socket. Both are the same binary, so it has no version.
//!
//! A frame is a big-endian `u32` length and a postcard message, as on the agent's stream.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// How much of the end of a task's output is kept.
pub const LOG_TAIL: usize = 16 << 10;
/// The longest message either way. A [`Program`] may be as large as its TaskBinding.
pub const LONGEST_MESSAGE: usize = 4 << 20;

/// In a lane's log, each attempt's output lies between its [`banner`] and [`TASK_ENDED`].
pub const TASK_BEGINS: &str = "stowage: task ";
pub const TASK_ENDED: &str = "stowage: the task has ended\n";

pub fn title(task: &str, attempt: u32) -> String {
    format!("{task:?}, attempt {attempt}")
}

pub fn banner(title: &str) -> String {
    format!("{TASK_BEGINS}{title}\n")
}

/// A process to start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Program {
    /// The attempt's [`title`], for the container's log.
    pub task: String,
    pub argv: Vec<String>,
    /// Added to the container's environment.
    pub env: BTreeMap<String, String>,
    pub working_dir: Option<String>,
    /// Where inputs are also linked, and where outputs are copied from, by their names.
    pub paths: BTreeMap<String, String>,
    /// Variables that hold the content of an input, each with that input's name.
    pub values: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToRunner {
    /// Answered by exactly one [`FromRunner::Ended`]. Only `outputs` are left in the output directory.
    Start { program: Program, outputs: Vec<String> },
    /// Ends the task, if one runs.
    Kill,
    /// Answered by [`FromRunner::Inspected`]. No task may be running.
    Inspect,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum FromRunner {
    /// Sent as it comes, because an out-of-memory kill may take the runner too.
    Output(bytes::Bytes),
    /// The task's processes are gone, and its outputs can be taken. With it comes how long its program ran.
    Ended(Exit, std::time::Duration),
    /// Whether the last task may have changed files that are not cleared between tasks.
    Inspected { soiled: bool },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    /// The exit code, or 128 plus the signal.
    Code(i32),
    /// The task failed with this code, and the kernel killed one of its processes for lack of memory.
    OutOfMemory(i32),
    NotStarted(String),
    /// The task exited with 0, but its outputs could not be made readable.
    Unreadable(String),
}

pub fn write<T: Serialize>(mut to: impl Write, message: &T) -> io::Result<()> {
    let mut frame = postcard::to_extend(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    to.write_all(&frame)
}

pub fn read<T: DeserializeOwned>(mut from: impl Read) -> io::Result<T> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    from.read_exact(&mut frame)?;
    postcard::from_bytes(&frame).map_err(io::Error::other)
}

/// The last [`LOG_TAIL`] bytes of a task's output.
#[derive(Default)]
pub struct Tail(std::collections::VecDeque<u8>);

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
        self.0.drain(..self.0.len().saturating_sub(LOG_TAIL));
    }

    pub fn into_bytes(self) -> bytes::Bytes {
        Vec::from(self.0).into()
    }
}
