//! Where bindings meet: one watch of all task pods, each binding's inbox, and the claims on each instance.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::health::Health;
use super::pod;
use super::room::{self, Claim, Room, Verdict};
use super::run::Event;
use crate::api::labels;
use crate::storage::lock;

/// A run's UID, and the name of one of its instances.
pub type Instance = (String, String);

#[derive(Default)]
pub struct Board {
    state: Mutex<State>,
    listed: CancellationToken,
}

#[derive(Default)]
struct State {
    /// By the binding's UID.
    seats: HashMap<String, Seat>,
    instances: HashMap<Instance, BTreeSet<String>>,
}

/// A binding that is being run, or has pods.
struct Seat {
    instance: Instance,
    /// By their UID.
    pods: HashMap<String, Arc<Health>>,
    run: Option<(UnboundedSender<Event>, Claim)>,
}

impl Seat {
    fn claim(&self) -> Claim {
        let busy = || self.pods.values().fold(Room::default(), |sum, pod| sum + pod.room());
        self.run.as_ref().map_or_else(|| Claim { busy: busy(), ..Claim::default() }, |(_, claim)| *claim)
    }

    fn tell(&self, event: Event) {
        let _ = self.run.as_ref().map(|(inbox, _)| inbox.send(event));
    }
}

impl State {
    fn seat(&mut self, binding: &str, instance: Instance) -> &mut Seat {
        self.instances.entry(instance.clone()).or_default().insert(binding.to_owned());
        self.seats.entry(binding.to_owned()).or_insert(Seat { instance, pods: HashMap::new(), run: None })
    }

    fn neighbours(&self, binding: &str) -> impl Iterator<Item = (&String, &Seat)> {
        let members = self.seats.get(binding).and_then(|seat| self.instances.get(&seat.instance));
        members.into_iter().flatten().filter_map(|member| self.seats.get_key_value(member))
    }

    /// Tells those who may have to act that a binding's claim has changed, and drops its seat if that is empty.
    fn changed(&mut self, binding: &str) {
        for (_, seat) in self.neighbours(binding).filter(|(member, _)| *member != binding) {
            seat.tell(Event::Room);
        }
        if self.seats.get(binding).is_some_and(|seat| seat.run.is_none() && seat.pods.is_empty())
            && let Some(seat) = self.seats.remove(binding)
            && let Some(members) = self.instances.get_mut(&seat.instance)
            && members.remove(binding)
            && members.is_empty()
        {
            self.instances.remove(&seat.instance);
        }
    }

    fn see(&mut self, pod: &Pod) {
        let label = |key: &str| pod.labels().get(key).cloned().unwrap_or_default();
        let Some(health) = Health::of(pod).map(Arc::new) else { return };
        let seat = self.seat(&label(pod::BINDING), (label(labels::RUN), label(pod::INSTANCE)));
        if seat.pods.insert(health.uid.clone(), health.clone()).as_ref() != Some(&health) {
            seat.tell(Event::Pod(health));
        }
    }

    fn forget(&mut self, binding: &str, pod: &str) {
        let Some(seat) = self.seats.get_mut(binding) else { return };
        let Some(health) = seat.pods.remove(pod) else { return };
        seat.tell(Event::PodGone(health));
        if seat.run.is_none() {
            self.changed(binding);
        }
    }

    /// Catches up with the deletions that a broken watch missed.
    fn keep_only(&mut self, listed: &HashSet<String>) {
        let all =
            self.seats.iter().flat_map(|(binding, seat)| seat.pods.keys().map(move |pod| (binding, pod)));
        let missed: Vec<_> =
            all.filter(|(_, pod)| !listed.contains(*pod)).map(|(b, p)| (b.clone(), p.clone())).collect();
        missed.iter().for_each(|(binding, pod)| self.forget(binding, pod));
    }
}

impl Board {
    pub async fn watch(&self, api: Api<Pod>) {
        let mut events =
            pin!(watcher(api, watcher::Config::default().labels(pod::BINDING)).default_backoff());
        let mut listed = HashSet::new();
        while let Some(event) = events.next().await {
            let mut state = lock(&self.state);
            match event {
                Ok(watcher::Event::Init) => listed.clear(),
                Ok(watcher::Event::InitApply(pod)) => {
                    listed.extend(pod.uid());
                    state.see(&pod);
                }
                Ok(watcher::Event::InitDone) => {
                    state.keep_only(&std::mem::take(&mut listed));
                    self.listed.cancel();
                }
                Ok(watcher::Event::Apply(pod)) => state.see(&pod),
                Ok(watcher::Event::Delete(pod)) => {
                    let binding = pod.labels().get(pod::BINDING).cloned().unwrap_or_default();
                    state.forget(&binding, &pod.uid().unwrap_or_default());
                }
                Err(error) => tracing::warn!(%error, "cannot watch pods"),
            }
        }
    }

    /// Waits until all pods are known, so that none is started twice.
    pub async fn listed(&self) {
        self.listed.cancelled().await;
    }

    /// Sends a binding's news to `inbox` from now on, and returns the pods that it has.
    pub fn join(&self, binding: &str, instance: Instance, inbox: UnboundedSender<Event>) -> Vec<Arc<Health>> {
        let mut state = lock(&self.state);
        let seat = state.seat(binding, instance);
        seat.run = Some((inbox, seat.claim()));
        seat.pods.values().cloned().collect()
    }

    pub fn leave(&self, binding: &str) {
        let mut state = lock(&self.state);
        state.seats.entry(binding.to_owned()).and_modify(|seat| seat.run = None);
        state.changed(binding);
    }

    pub fn inbox(&self, binding: &str) -> Option<UnboundedSender<Event>> {
        Some(lock(&self.state).seats.get(binding)?.run.as_ref()?.0.clone())
    }

    pub fn has_pods(&self, binding: &str) -> bool {
        lock(&self.state).seats.get(binding).is_some_and(|seat| !seat.pods.is_empty())
    }

    /// States a binding's claim. The lanes that are granted count as taken at once.
    pub fn claim(&self, binding: &str, capacity: Room, mut claim: Claim) -> Verdict {
        let mut state = lock(&self.state);
        let own = state.neighbours(binding).position(|(member, _)| member == binding).unwrap_or_default();
        let claims: Vec<_> = state
            .neighbours(binding)
            .map(|(member, seat)| if member == binding { claim } else { seat.claim() })
            .collect();
        let verdict = room::share(capacity, &claims, own);
        if let Some(want) = claim.want.take_if(|_| verdict.lanes > 0) {
            claim.busy = claim.busy + want.lane.times(verdict.lanes);
        }
        if let Some((_, stated)) = state.seats.get_mut(binding).and_then(|seat| seat.run.as_mut()) {
            let old = std::mem::replace(stated, claim);
            // A pod that only turns idle or busy concerns the others if they want room.
            let same_room = old.busy + old.idle == claim.busy + claim.idle && old.want == claim.want;
            if !same_room || (old != claim && claims.iter().any(|other| other.want.is_some())) {
                state.changed(binding);
            }
        }
        verdict
    }
}
