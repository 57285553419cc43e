//! Storage errors, sorted by what happens next, and the retrying of those that pass.

use std::fmt::Display;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::{Deserialize, Serialize};

use crate::service::{MESSAGE_LIMIT, clean};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How often something must be found missing or damaged in a row to count as lost.
pub(super) const TRIES: u32 = 6;

/// No message holds a signature or a credential.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Error {
    /// The store failed or refused. Try again.
    #[error("{0}")]
    Unavailable(String),
    /// Stored data stays missing or damaged.
    #[error("{0}")]
    Lost(String),
    /// A source's object is no longer the one that was listed.
    #[error("{0}")]
    SourceChanged(String),
    /// There is no such output or source.
    #[error("{0}")]
    Missing(String),
    /// The dataset holds what cannot be stored.
    #[error("{0}")]
    Unsupported(String),
    /// A result's destination holds someone else's data.
    #[error("{0}")]
    Taken(String),
    /// The local disk failed.
    #[error("{0}")]
    Local(String),
    /// This process may no longer write the run's journal.
    #[error("another agent has taken over the run's journal, or the run was deleted")]
    Fenced,
}

impl Error {
    /// An [`Error::Unavailable`] that gives the deepest cause, which is the one that says what to fix.
    pub fn unavailable(action: impl Display, error: &(dyn std::error::Error + 'static)) -> Self {
        let cause = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        Self::Unavailable(clean(&format!("cannot {action}: {}", summary(&cause.to_string())), MESSAGE_LIMIT))
    }
}

/// Keeps only the code of a store's XML error. The rest can echo key ids, tokens and signatures.
pub(super) fn summary(text: &str) -> String {
    let Some((head, body)) = text.split_once('<') else { return text.to_owned() };
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
    format!("{head}{}", code.map_or("", |(code, _)| code))
}

/// Endless pauses that grow from 100 ms to between 5 and 10 s.
pub fn backoff() -> impl Iterator<Item = Duration> + Send {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(100))
        .with_max_delay(Duration::from_secs(5))
        .with_jitter()
        .without_max_times()
        .build()
}

/// Repeats `attempt` for as long as it is [`Error::Unavailable`]. `obstacle` hears of each such error, and
/// then of their end.
pub async fn persist<T, F: Future<Output = Result<T>>>(
    obstacle: impl Fn(Option<&Error>),
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut pauses = None;
    loop {
        match attempt().await {
            Err(error @ Error::Unavailable(_)) => obstacle(Some(&error)),
            outcome => {
                if pauses.is_some() {
                    obstacle(None);
                }
                return outcome;
            }
        }
        tokio::time::sleep(pauses.get_or_insert_with(backoff).next().unwrap_or_default()).await;
    }
}

/// Repeats a read that finds damage, which may have come about on the way rather than in the store.
pub(super) async fn reread<T, F: Future<Output = Result<T>>>(read: impl Fn() -> F) -> Result<T> {
    for _ in 1..TRIES {
        match read().await {
            Err(Error::Lost(_)) => {}
            outcome => return outcome,
        }
    }
    read().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_only_the_code_of_a_refusal() {
        let body =
            "403: <?xml?><Error><Code>InvalidAccessKeyId</Code><AWSAccessKeyId>MARKER</AWSAccessKeyId>";
        assert_eq!(summary(body), "403: InvalidAccessKeyId");
    }
}
