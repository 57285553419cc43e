//! The stream between a stager and its agent: TLS, and in it length-prefixed postcard frames.
//!
//! The stager opens with [`Hello`] and a [`ToAgent::Snapshot`]. It keeps each job's latest state until the agent
//! says `Committed` or `Drop`, so either side can lose the connection, and the agent its memory, at any point.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::codec::{Framed, LengthDelimitedCodec};

use super::Program;
use crate::api::{FailureReason, Id};
use crate::storage::{self, Manifest};

/// Grows with any change to the messages. An agent replaces the pods of another version.
pub const VERSION: u32 = 2;
pub const PORT: u16 = 7443;
/// The name in the agent's certificate. Stagers trust that certificate alone.
pub const SERVER_NAME: &str = "agent.stowage.invalid";

// The stager's environment.
pub const ADDRESS: &str = "STOWAGE_AGENT_ADDRESS";
pub const CERTIFICATE: &str = "STOWAGE_AGENT_CERTIFICATE";
pub const TOKEN: &str = "STOWAGE_TOKEN";
pub const BINDING: &str = "STOWAGE_BINDING";
pub const POD_NAME: &str = "POD_NAME";
pub const POD_UID: &str = "POD_UID";

/// The longest frame of a peer that has not yet shown its token.
pub const LONGEST_HELLO: usize = 4 << 10;
/// Room for the largest manifest.
pub const LONGEST_FRAME: usize = 128 << 20;
/// A side with nothing to say sends an empty frame this often.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// A peer that takes this long over a frame is gone.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// Names one attempt of a task. Within a binding, later attempts have higher tickets.
pub type Ticket = u64;

/// Its layout is the same in every version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    /// The TaskBinding's UID.
    pub binding: String,
    pub pod: String,
    pub pod_uid: String,
    pub token: String,
}

/// What an agent needs to know of a job that an earlier agent sent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub ticket: Ticket,
    pub task: Id,
    /// One more than the failures that have counted against the task's retries.
    pub number: u32,
    /// The jobs of this pod that must succeed first, because they had not committed when this one was sent.
    pub follows: Vec<Ticket>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Job {
    pub attempt: Attempt,
    pub rank: u32,
    pub program: Program,
    pub timeout: Option<Duration>,
    /// If it fails, its task may run again in this pod.
    pub retried: bool,
    pub inputs: Vec<File>,
    pub outputs: Vec<File>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct File {
    pub dataset: Id,
    pub name: String,
    /// Its size in bytes, if the store has the dataset. It may have an output too, from a backup at another site.
    pub stored: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "most messages are jobs")]
pub enum ToStager {
    Run(Job),
    /// Give the job back, unless it has started.
    Recall(Ticket),
    /// Stop these jobs, and forget them and their outputs.
    Drop(Vec<Ticket>),
    /// The job's outputs are the datasets now. Forget the job.
    Committed(Ticket),
    /// The job's unwrapped container has exited with 0.
    Collect(Ticket),
    /// No remaining task reads these datasets.
    Evict(Vec<Id>),
    /// This pod's share of the instance's disk, in bytes.
    Disk(u64),
    /// Answered by [`ToAgent::Synced`], after all that earlier messages have caused.
    Sync,
    Answer(u64, Result<Answer, storage::Error>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToAgent {
    /// Every job that the stager holds, in the order of their tickets.
    Snapshot(Vec<(Attempt, Progress)>),
    Progress(Ticket, Progress),
    /// How many lanes have come up, and how many of those have died.
    Lanes {
        up: u32,
        dead: u32,
    },
    Synced,
    Ask(u64, Question),
    /// Why transfers are being retried.
    Obstacle(Option<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// How long ago the attempt began, staging included. The two sides share no clock.
    pub age: Duration,
    pub stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stage {
    Queued,
    /// Given back after a recall.
    Returned,
    Running {
        lane: u32,
    },
    /// The program has succeeded, and jobs that follow it may start.
    Uploading {
        /// How much longer than its program the job held its lane.
        overhead: Option<Duration>,
    },
    Uploaded {
        manifests: Vec<Arc<Manifest>>,
        log: Bytes,
    },
    Failed(Failure),
    /// The lane died under the task. Only the pod's status tells why.
    LaneDied {
        lane: u32,
        log: Bytes,
    },
    /// This input is missing from the store, or damaged.
    InputLost(Id),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: FailureReason,
    pub exit_code: Option<i32>,
    pub message: String,
    pub log: Bytes,
}

impl Failure {
    pub fn new(reason: FailureReason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), ..Self::default() }
    }

    pub fn infrastructure(message: impl Into<String>) -> Self {
        Self::new(FailureReason::Infrastructure, message)
    }

    pub fn exited(code: i32) -> Self {
        Self { exit_code: Some(code), ..Self::new(FailureReason::Error, format!("exited with code {code}")) }
    }

    pub fn out_of_memory(code: i32) -> Self {
        Self {
            exit_code: Some(code),
            ..Self::new(FailureReason::OutOfMemory, "was killed for lack of memory")
        }
    }

    pub fn timeout(limit: Duration) -> Self {
        let message = format!("was killed after its timeout of {limit:?}");
        Self { exit_code: Some(137), ..Self::new(FailureReason::Timeout, message) }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Question {
    Manifest { dataset: Id },
    Get { dataset: Id, chunk: usize },
    Put { ticket: Ticket, output: usize, chunk: usize },
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Manifest(Arc<Manifest>),
    Link(String),
}

pub type Frames<S> = Framed<S, LengthDelimitedCodec>;

pub fn frames<S: AsyncRead + AsyncWrite>(socket: S, longest: usize) -> Frames<S> {
    LengthDelimitedCodec::builder().max_frame_length(longest).new_framed(socket)
}

pub fn encode<T: Serialize>(message: &T) -> io::Result<Bytes> {
    postcard::to_stdvec(message).map(Bytes::from).map_err(io::Error::other)
}

pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> io::Result<T> {
    postcard::from_bytes(frame).map_err(io::Error::other)
}

/// Carries messages both ways, until the connection fails or `outbox` is closed.
pub async fn exchange<In: DeserializeOwned, Out: Serialize>(
    frames: Frames<impl AsyncRead + AsyncWrite>,
    mut outbox: mpsc::UnboundedReceiver<Out>,
    mut deliver: impl FnMut(In),
) -> io::Result<()> {
    let (mut sink, mut source) = frames.split();
    let send = async {
        loop {
            match timeout(KEEP_ALIVE, outbox.recv()).await {
                Ok(Some(message)) => sink.feed(encode(&message)?).await?,
                Ok(None) => return Ok(()),
                Err(_) => sink.feed(Bytes::new()).await?,
            }
            if outbox.is_empty() {
                sink.flush().await?;
            }
        }
    };
    let receive = async {
        while let Some(frame) = timeout(PATIENCE, source.next()).await?.transpose()? {
            if !frame.is_empty() {
                deliver(decode(&frame)?);
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    };
    tokio::select! {
        result = send => result,
        result = receive => result,
    }
}
