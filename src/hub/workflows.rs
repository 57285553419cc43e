//! Watches Workflows, and gives each that needs attention a task of its own.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::StreamExt;
use kube::core::DeserializeGuard;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Hub, expiry, lifecycle};
use crate::api::Workflow;

/// A Workflow as last seen, or `None` once it is gone. One that cannot be parsed keeps its metadata.
pub type Subject = Option<Arc<DeserializeGuard<Workflow>>>;

struct Attendants {
    hub: Arc<Hub>,
    /// By UID.
    channels: HashMap<String, watch::Sender<Subject>>,
    tasks: JoinSet<(String, watch::Receiver<Subject>)>,
}

impl Attendants {
    fn tell(&mut self, uid: String, subject: Subject) {
        match self.channels.get(&uid) {
            Some(channel) => _ = channel.send_replace(subject),
            None if lifecycle::needs_nothing(&self.hub, &uid, &subject)
                && expiry::due(&subject).is_none() => {}
            None => {
                let (sender, receiver) = watch::channel(subject);
                self.channels.insert(uid.clone(), sender);
                self.spawn(uid, receiver);
            }
        }
    }

    fn spawn(&mut self, uid: String, mut subject: watch::Receiver<Subject>) {
        let hub = self.hub.clone();
        self.tasks.spawn(async move {
            let expiry = expiry::enforce(&hub, subject.clone());
            let attendance = async {
                lifecycle::attend(&hub, &uid, &mut subject).await;
                expiry::outlast(&mut subject).await;
            };
            tokio::select! {
                () = attendance => {}
                () = expiry => {}
            }
            (uid, subject)
        });
    }
}

pub async fn follow(hub: Arc<Hub>) -> anyhow::Result<()> {
    let api = Api::<DeserializeGuard<Workflow>>::all(hub.client.clone());
    let mut events = watcher(api, watcher::Config::default().page_size(50)).default_backoff().boxed();
    let mut attendants = Attendants { hub: hub.clone(), channels: HashMap::new(), tasks: JoinSet::new() };
    // What the hub knew of before a list began. Whatever the list leaves out is gone.
    let mut unlisted = HashSet::new();
    loop {
        tokio::select! {
            Some(event) = events.next() => match event {
                Ok(watcher::Event::Init) => {
                    unlisted = attendants.channels.keys().cloned().chain(hub.records.uids()).collect();
                }
                Ok(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
                    let uid = object.uid().unwrap_or_default();
                    unlisted.remove(&uid);
                    attendants.tell(uid, Some(Arc::new(object)));
                }
                Ok(watcher::Event::InitDone) => unlisted.drain().for_each(|uid| attendants.tell(uid, None)),
                Ok(watcher::Event::Delete(object)) => attendants.tell(object.uid().unwrap_or_default(), None),
                Err(error) => tracing::warn!("cannot watch Workflows: {error}"),
            },
            Some(ended) = attendants.tasks.join_next() => match ended? {
                (uid, subject) if subject.has_changed()? => attendants.spawn(uid, subject),
                (uid, _) => _ = attendants.channels.remove(&uid),
            },
        }
    }
}
