//! What the agent knows of a binding's pods.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::UnboundedSender;

use super::access::Grant;
use super::graph::PodNumber;
use super::health::{Health, Obstacle};
use super::pod::Shape;
use crate::api::{Id, NodeSpan};
use crate::service::now_ms;
use crate::worker::stream::ToStager;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A new namespace refuses pods for a moment, until it has its ServiceAccount. That is not worth reporting.
const PASSING: Duration = Duration::from_millis(500);

pub struct Link {
    pub connection: u64,
    pub sender: UnboundedSender<ToStager>,
    /// The stager's snapshot has come.
    pub greeted: bool,
}

pub struct Pod {
    pub shape: Shape,
    /// Its UID is empty until it has been created.
    pub health: Arc<Health>,
    /// When this agent made or found it.
    pub since: Instant,
    /// An earlier agent made it, and its stager has yet to say what it holds.
    pub inherited: bool,
    pub link: Option<Link>,
    /// Since when a stager that should be connected is not.
    pub silent_since: Option<Instant>,
    pub lanes_up: u32,
    pub lanes_dead: u32,
    /// Since when it could run tasks, in Unix milliseconds.
    pub up_since: Option<i64>,
    /// The report has a span of it.
    pub metered: bool,
    /// Since when an unwrapped task's container has been seen to run.
    pub running_since: Option<Instant>,
    pub idle_since: Option<Instant>,
    /// It gets no more tasks.
    pub closing: bool,
    /// The lanes that were asked to give their room back.
    pub shed: HashSet<u32>,
    /// It is fenced, and being deleted.
    pub leaving: bool,
    /// How many [`ToStager::Sync`] it has yet to answer.
    pub unconfirmed: u32,
    pub datasets: HashMap<Id, Grant>,
    /// What its transfers are waiting out.
    pub obstacle: Option<String>,
    pub disk: Option<u64>,
}

impl Pod {
    pub fn new(health: Arc<Health>, since: Instant) -> Self {
        Self {
            shape: health.shape,
            health,
            since,
            inherited: false,
            link: None,
            silent_since: None,
            lanes_up: 0,
            lanes_dead: 0,
            up_since: None,
            metered: false,
            running_since: None,
            idle_since: None,
            closing: false,
            shed: HashSet::new(),
            leaving: false,
            unconfirmed: 0,
            datasets: HashMap::new(),
            obstacle: None,
            disk: None,
        }
    }

    pub fn say(&self, message: ToStager) {
        if let Some(link) = self.link.as_ref().filter(|link| link.greeted) {
            link.sender.send(message).ok();
        }
    }

    /// Notes the stager's snapshot, and says whether it may hold an earlier agent's jobs.
    pub fn greet(&mut self) -> bool {
        self.link.iter_mut().for_each(|link| link.greeted = true);
        (self.silent_since, self.unconfirmed, self.disk) = (None, 0, None);
        // Its one container may have been used already.
        self.closing |= self.inherited && self.shape.only.is_some();
        std::mem::take(&mut self.inherited)
    }

    pub fn takes_tasks(&self) -> bool {
        !self.closing && self.link.as_ref().is_some_and(|link| link.greeted)
    }

    pub fn lanes(&self) -> u32 {
        self.lanes_up.saturating_sub(self.lanes_dead)
    }

    /// The digest of its image. It is empty for a pod that could run tasks, and goes without having told.
    pub fn image(&self) -> Option<String> {
        self.health.image.clone().or_else(|| (self.leaving && self.up_since.is_some()).then(String::new))
    }

    pub fn span(&self, end: i64) -> Option<NodeSpan> {
        let start = self.up_since.filter(|_| !self.leaving)?;
        Some(NodeSpan { node: self.health.node.clone()?, start, end: end.max(start) })
    }
}

/// Why the binding's pods have not been starting.
pub struct Setback {
    pub since: Instant,
    pub obstacle: Obstacle,
}

#[derive(Default)]
pub struct Fleet {
    pub pods: BTreeMap<PodNumber, Pod>,
    pub setback: Option<Setback>,
    /// No pod is started before then.
    pub next_try: Option<Instant>,
    /// Pods that were refused or broke, since one last came up.
    false_starts: u32,
    pub next_number: PodNumber,
    /// The UIDs of pods that were deleted, whose last events may still come.
    pub deleted: HashSet<String>,
    /// The binding has had a pod, and gets no other before a task can start.
    pub has_started: bool,
    /// The namespace admits only `restricted` pods.
    pub restricted: bool,
    /// Pods that ran under an earlier agent may have tasks that this one does not know of.
    pub awaited: HashSet<PodNumber>,
}

impl Fleet {
    pub fn new(pods: Vec<Arc<Health>>, spans: &[NodeSpan], now: Instant) -> Self {
        let mut fleet = Self { has_started: !spans.is_empty(), ..Self::default() };
        pods.into_iter().for_each(|health| fleet.see(health, now));
        fleet.awaited = fleet.pods.keys().copied().collect();
        for pod in fleet.pods.values_mut().filter(|pod| pod.health.is_up()) {
            // It held its node while no agent was watching, too.
            let on_node = spans.iter().filter(|span| Some(&span.node) == pod.health.node.as_ref());
            pod.up_since =
                Some(on_node.map(|span| span.end).fold(pod.health.created, i64::max).min(now_ms()));
        }
        fleet
    }

    pub fn see(&mut self, health: Arc<Health>, now: Instant) {
        if self.deleted.contains(&health.uid) {
            return;
        }
        let number = health.shape.number;
        self.next_number = self.next_number.max(number.saturating_add(1));
        self.has_started = true;
        let pod = self
            .pods
            .entry(number)
            .or_insert_with(|| Pod { inherited: true, ..Pod::new(health.clone(), now) });
        if pod.health.uid.is_empty() || pod.health.uid == health.uid {
            (pod.shape, pod.health) = (health.shape, health);
        }
    }

    pub fn on(&self, connection: u64) -> Option<PodNumber> {
        let linked = |pod: &&Pod| pod.link.as_ref().is_some_and(|link| link.connection == connection);
        self.pods.values().find(linked).map(|pod| pod.shape.number)
    }

    pub fn disconnected(&mut self, connection: u64, now: Instant) {
        if let Some(pod) = self.on(connection).and_then(|number| self.pods.get_mut(&number)) {
            pod.link = None;
            pod.silent_since.get_or_insert(now);
        }
    }

    pub fn is_recovering(&self) -> bool {
        !self.awaited.is_empty()
    }

    /// What a pod's transfers are waiting out.
    pub fn transfer_obstacle(&self) -> Option<String> {
        self.pods.values().filter(|pod| !pod.leaving).find_map(|pod| pod.obstacle.clone())
    }

    /// What keeps a pod from starting.
    pub fn start_obstacle(&self, now: Instant) -> Option<String> {
        let of_pod =
            self.pods.values().filter(|pod| !pod.leaving).find_map(|pod| pod.health.obstacle.as_ref());
        let lasting = self.setback.as_ref().filter(|setback| now >= setback.since + PASSING);
        Some(of_pod.or(lasting.map(|setback| &setback.obstacle))?.message.clone())
    }

    pub fn hinder(&mut self, obstacle: Obstacle, now: Instant) {
        // A pod that has waited for a node still gets its full time to pull an image.
        let same = self.setback.as_ref().filter(|old| old.obstacle.hope == obstacle.hope);
        self.setback = Some(Setback { since: same.map_or(now, |old| old.since), obstacle });
    }

    pub fn back_off(&mut self, now: Instant) {
        self.next_try =
            Some(now + FIRST_PAUSE.saturating_mul(2u32.saturating_pow(self.false_starts)).min(LONGEST_PAUSE));
        self.false_starts += 1;
    }

    pub fn clear_setback(&mut self) {
        (self.setback, self.next_try, self.false_starts) = (None, None, 0);
    }
}
