//! Notices pods that cannot start, fall silent or die, and containers that end, and settles what was in them.

use std::time::Duration;

use bytes::Bytes;
use kube::api::LogParams;
use tokio::time::timeout;

use super::fleet::Link;
use super::graph::PodNumber;
use super::health::{Container, Ending, Health, Hope, Obstacle};
use super::pod;
use super::run::{Event, Run};
use super::schedule::Phase;
use crate::agent::patch::API_TIMEOUT;
use crate::service::now_ms;
use crate::worker::stream::{self, Failure, Hello, Ticket, ToStager};

/// How far a pod's status may lag behind a stager that has started.
const STATUS_LAG: Duration = Duration::from_secs(3);
/// In start timeouts: how long a pod may take with no obstacle to show, as it does when it pulls a large image.
const SLOW_START: u32 = 10;
const LOG_LINES: i64 = 200;
const LOG_BYTES: i64 = 1 << 20;

impl Run {
    pub fn connected(&mut self, hello: &Hello, link: Link) {
        let own = |health: &Health| health.name == hello.pod && health.uid == hello.pod_uid;
        let Some(pod) = self.fleet.pods.values_mut().find(|pod| own(&pod.health) && !pod.leaving) else {
            return;
        };
        let number = pod.shape.number;
        match hello.version {
            stream::VERSION => pod.link = Some(link),
            other => self.lose(
                number,
                &format!("its stager speaks version {other}, and the agent {}", stream::VERSION),
            ),
        }
    }

    pub fn pod_gone(&mut self, health: &Health) {
        if self
            .fleet
            .pods
            .get(&health.shape.number)
            .is_some_and(|pod| pod.health.uid == health.uid && !pod.leaving)
        {
            self.lose(health.shape.number, health.lost.as_deref().unwrap_or("it was deleted"));
        }
    }

    pub fn watch_pods(&mut self) {
        let live = self.fleet.pods.iter().filter(|(_, pod)| !pod.leaving && !pod.health.uid.is_empty());
        for number in live.map(|(&number, _)| number).collect::<Vec<_>>() {
            self.watch_pod(number);
        }
    }

    fn watch_pod(&mut self, number: PodNumber) {
        let (now, silence) = (self.now, Duration::from(self.site.limits.silence_timeout));
        let Some(pod) = self.fleet.pods.get_mut(&number) else { return };
        let health = pod.health.clone();
        if health.staging && pod.link.is_none() {
            pod.silent_since.get_or_insert(now);
        }
        if !pod.inherited || (!health.staging && now >= pod.since + STATUS_LAG) {
            self.fleet.awaited.remove(&number);
        }
        // Waiting for an unwrapped task's inputs is no part of a slow start.
        if pod.shape.unwrapped && pod.link.is_some() && health.staging_inputs {
            pod.since = now;
        }
        let silent = pod.silent_since.is_some_and(|since| now >= since + silence);
        let came_up = match &health.lanes[..] {
            [Container::Running] if pod.shape.unwrapped => Some(now_ms()),
            [Container::Ended(ending)] if pod.shape.unwrapped => {
                Some((now_ms() - ending.milliseconds).max(health.created))
            }
            _ => (pod.lanes_up > 0).then(now_ms),
        };
        let (was_up, broken) = (pod.up_since.is_some(), pod.lanes_dead > 0);
        pod.up_since = pod.up_since.or(came_up);
        let is_up = pod.up_since.is_some();
        if is_up && !was_up {
            // Later pods find their node up and their image pulled, so only the first is timed.
            if !pod.inherited && !pod.shape.unwrapped {
                let took = crate::api::Duration::rounded((now - pod.since).as_secs_f64());
                self.report.update(|report| _ = report.measured.pod_start.get_or_insert(took));
            }
            self.fleet.clear_setback();
        }

        if let Some(why) = &health.lost {
            self.lose(number, why);
        } else if silent {
            self.lose(number, &format!("its stager has not reached the agent for {silence:?}"));
        } else if !is_up {
            self.watch_start(number, &health);
        } else {
            if broken {
                self.close(number);
            }
            if health.shape.unwrapped || broken {
                self.schedule.tickets(number).into_iter().for_each(|ticket| self.watch_lane(ticket, &health));
            }
        }
    }

    fn watch_start(&mut self, number: PodNumber, health: &Health) {
        let slow = self.now
            >= self.fleet.pods[&number].since + SLOW_START * Duration::from(self.site.limits.start_timeout);
        let slow = slow.then(|| Obstacle {
            hope: Hope::None,
            message: format!("pod {} did not start in time", health.name),
        });
        if let Some(obstacle) = health.obstacle.clone().or(slow) {
            self.fleet.hinder(obstacle, self.now);
            if self.give_up_if_due(health.shape) {
                self.fleet.back_off(self.now);
                self.remove(number, now_ms());
            }
        } else if let Some(Container::Ended(ending)) = health.lanes.first()
            && !self.fleet.awaited.contains(&number)
        {
            self.lose(number, &ending.describe(&pod::lane_name(0)));
        } else if health.node.is_some() {
            self.fleet.setback.take_if(|setback| setback.obstacle.hope == Hope::Much);
        }
    }

    /// Follows an attempt whose container may end under it.
    fn watch_lane(&mut self, ticket: Ticket, health: &Health) {
        let (now, silence) = (self.now, Duration::from(self.site.limits.silence_timeout));
        let Some(attempt) = self.schedule.attempts.get_mut(&ticket) else { return };
        let lane = |lane: u32| health.lanes.get(lane as usize).unwrap_or(&Container::Waiting);
        match attempt.phase {
            Phase::Running { .. } if health.shape.unwrapped => {
                let Some(pod) = self.fleet.pods.get_mut(&attempt.pod) else { return };
                let ran = now - *pod.running_since.get_or_insert(now);
                let ending = match lane(0) {
                    Container::Ended(ending) => ending.clone(),
                    _ if self.tasks[attempt.task]
                        .timeout
                        .is_some_and(|limit| ran >= Duration::from(limit)) =>
                    {
                        Ending::timeout()
                    }
                    _ => return,
                };
                attempt.phase = Phase::Stopped { lane: 0, since: now };
                self.read_log(ticket, health, ending);
            }
            // The stager may have been away when it was first told.
            Phase::Stopped { since, .. } if attempt.exited && now >= since + STATUS_LAG => {
                attempt.phase = Phase::Stopped { lane: 0, since: now };
                self.schedule.outbox.push((attempt.pod, ToStager::Collect(ticket)));
            }
            Phase::Stopped { lane: index, since } if !health.shape.unwrapped => match lane(index) {
                Container::Ended(ending) => self.fail(ticket, lane_failure(ending, index)),
                _ if now >= since + silence => self.fail(ticket, Failure::infrastructure("its lane died")),
                _ => {}
            },
            _ => {}
        }
    }

    fn read_log(&mut self, ticket: Ticket, health: &Health, ending: Ending) {
        let (api, name) = (self.api.clone(), health.name.clone());
        let params = LogParams {
            container: Some(pod::lane_name(0)),
            tail_lines: Some(LOG_LINES),
            limit_bytes: Some(LOG_BYTES),
            ..LogParams::default()
        };
        self.errand(async move {
            let log = timeout(API_TIMEOUT, api.logs(&name, &params)).await.ok().and_then(Result::ok);
            // The kubelet copies the end of a failed container's log into its status.
            let log = Bytes::from(log.unwrap_or_else(|| ending.message.clone()));
            Event::Exited(ticket, ending, log)
        });
    }

    /// Gives a pod up. What was running in it is repeated, and what it had uploaded still commits.
    fn lose(&mut self, number: PodNumber, why: &str) {
        let Some(pod) = self.fleet.pods.get(&number) else { return };
        let (health, was_up) = (pod.health.clone(), pod.up_since.is_some());
        let end = now_ms() - pod.silent_since.map_or(0, |since| (self.now - since).as_millis() as i64);
        let why = format!("pod {} was lost: {why}", health.name);
        tracing::warn!("{why}");
        if !was_up && !pod.inherited {
            self.fleet.hinder(Obstacle { hope: Hope::Some, message: why.clone() }, self.now);
            self.fleet.back_off(self.now);
            self.give_up_if_due(health.shape);
        }
        for ticket in self.schedule.tickets(number) {
            let failure = match self.schedule.attempts.get(&ticket).map(|attempt| attempt.phase) {
                _ if !was_up => continue,
                Some(Phase::Running { lane } | Phase::Stopped { lane, .. }) => match health
                    .lanes
                    .get(lane as usize)
                {
                    Some(Container::Ended(ending)) if ending.is_out_of_memory() => lane_failure(ending, lane),
                    _ => Failure::infrastructure(&why),
                },
                Some(Phase::Uploading) => Failure::infrastructure(&why),
                _ => continue,
            };
            self.fail(ticket, failure);
        }
        self.remove(number, end);
    }
}

fn lane_failure(ending: &Ending, lane: u32) -> Failure {
    match ending.is_out_of_memory() {
        true => Failure::out_of_memory(ending.code),
        false => Failure::infrastructure(ending.describe(&pod::lane_name(lane))),
    }
}
