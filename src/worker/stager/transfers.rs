//! Moves datasets between the pod and the store, through URLs that the agent signs one at a time.

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::try_join_all;
use tokio::sync::oneshot;

use super::{Event, Events};
use crate::api::Id;
use crate::storage::{Error, Links, Manifest, Transfer, Tree};
use crate::worker::stream::{Answer, Question, Ticket};

/// The most bytes that transfers hold in memory.
const BUDGET: usize = 64 << 20;

#[derive(Clone)]
pub struct Transfers {
    transfer: Arc<Transfer>,
    events: Events,
}

impl Transfers {
    pub fn new(events: Events) -> Self {
        Self { transfer: Arc::new(Transfer::new(BUDGET)), events }
    }

    pub async fn fetch(&self, dataset: Id, to: PathBuf) -> Result<(), Error> {
        let Answer::Manifest(manifest) = ask(&self.events, Question::Manifest { dataset }).await? else {
            return Err(mismatch());
        };
        let links = self.links(|chunk| Question::Get { dataset, chunk });
        self.transfer.unpack(&manifest, &to, &links).await
    }

    pub async fn upload(&self, ticket: Ticket, outputs: Vec<Tree>) -> Result<Vec<Arc<Manifest>>, Error> {
        try_join_all(outputs.into_iter().enumerate().map(|(output, tree)| async move {
            let links = self.links(|chunk| Question::Put { ticket, output, chunk });
            self.transfer.pack_tree(tree, &links).await.map(Arc::new)
        }))
        .await
    }

    fn links<Q>(&self, question: Q) -> AgentLinks<Q> {
        AgentLinks { events: self.events.clone(), question }
    }
}

struct AgentLinks<Q> {
    events: Events,
    question: Q,
}

impl<Q: Fn(usize) -> Question + Sync> Links for AgentLinks<Q> {
    async fn link(&self, chunk: usize) -> Result<String, Error> {
        match ask(&self.events, (self.question)(chunk)).await? {
            Answer::Link(url) => Ok(url),
            Answer::Manifest(_) => Err(mismatch()),
        }
    }

    fn obstacle(&self, error: Option<&Error>) {
        self.events.send(Event::Obstacle(error.map(Error::to_string)));
    }
}

async fn ask(events: &Events, question: Question) -> Result<Answer, Error> {
    let (reply, answer) = oneshot::channel();
    events.send(Event::Ask(question, reply));
    answer.await.unwrap_or(Err(Error::Fenced))
}

fn mismatch() -> Error {
    Error::Local("the agent answered another question".into())
}
