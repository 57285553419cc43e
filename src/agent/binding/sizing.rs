//! How many lanes pay for their start, and how large each is. Times are in seconds.

use super::room::Room;
use crate::api::{ALL_DEVICES, Quantity, TaskBindingSpec, device_share};

/// What starting one more container takes.
const LANE_START: f64 = 0.15;
/// What starting one more pod takes.
const POD_START: f64 = 1.5;
/// Below this, it is not the number of lanes that limits how many tasks run in a second.
const TRIVIAL: f64 = 0.1;
/// From here on, a pod's start costs less than lanes that sit idle while other tasks want their room.
pub const LONG: f64 = 5.0;
/// The lanes that are started without knowing that they pay.
const GUESS: u32 = 4;
/// The kubelet starts a pod's containers one by one.
const MOST_IN_A_POD: u32 = 32;
/// What is doubled after an out-of-memory kill, if the task states no memory.
const UNSTATED_MEMORY: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// The lanes that the binding may still add.
    pub allowed: u32,
    /// The lanes that take tasks, or soon will.
    pub lanes: u32,
    /// The tasks that could start, and have no lane.
    pub backlog: u32,
    /// The tasks that have not ended.
    pub remaining: u32,
    /// The most tasks that may be ready together.
    pub width: u32,
    /// How long a task takes, as stated or as seen.
    pub runtime: Option<f64>,
}

impl Demand {
    /// The lanes of the next pod, or 0 if none is worth starting.
    pub fn next_pod(&self) -> u32 {
        let runtime = self.runtime.unwrap_or(0.0);
        let lanes = if self.lanes == 0 {
            // With work W, n lanes take n * LANE_START + W / n, which is least at this n.
            let paying = (f64::from(self.remaining) * runtime / LANE_START).sqrt().ceil() as u32;
            let useful = if runtime < LONG { self.width.min(self.remaining) } else { 0 };
            useful.max(self.backlog).min(paying.max(GUESS))
        } else {
            let wait = f64::from(self.backlog.div_ceil(self.lanes)) * runtime;
            if runtime >= TRIVIAL && wait > POD_START { self.backlog } else { 0 }
        };
        lanes.min(self.allowed).min(MOST_IN_A_POD)
    }
}

pub fn capacity(spec: &TaskBindingSpec) -> Room {
    Room { cpu: spec.instance.cpu.millis(), memory: spec.instance.memory.bytes(), devices: ALL_DEVICES }
}

/// A lane's requests and memory limit, for a task that has run out of memory `kills` times.
pub fn lane(spec: &TaskBindingSpec, kills: u32) -> (Room, Option<u64>) {
    let (requests, limits) = (spec.lanes.resources.requests, spec.lanes.resources.limits);
    let cpu =
        requests.cpu.map_or(limits.cpu.map_or(1000, |limit| limit.millis().min(1000)), Quantity::millis);
    let (memory, limit) = (requests.memory.map_or(0, Quantity::bytes), limits.memory.map(Quantity::bytes));
    let devices = device_share(&spec.lanes.extended_resources, &spec.instance.extended_resources);
    if kills == 0 {
        return (Room { cpu, memory, devices }, limit);
    }
    let base = Some(memory.max(limit.unwrap_or(0))).filter(|&base| base > 0).unwrap_or(UNSTATED_MEMORY);
    let memory = base.saturating_mul(2u64.saturating_pow(kills)).min(capacity(spec).memory);
    (Room { cpu, memory, devices }, limit.map(|limit| limit.max(memory)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: Demand =
        Demand { allowed: 16, lanes: 0, backlog: 100, remaining: 100, width: 100, runtime: None };

    #[test]
    fn the_first_pod_is_small_unless_tasks_are_known_to_be_long() {
        assert_eq!(FIRST.next_pod(), GUESS);
        assert_eq!(Demand { runtime: Some(0.001), ..FIRST }.next_pod(), GUESS);
        assert_eq!(Demand { runtime: Some(60.0), ..FIRST }.next_pod(), 16);
        assert_eq!(Demand { backlog: 1, width: 1, ..FIRST }.next_pod(), 1);
    }

    #[test]
    fn long_tasks_get_no_lanes_ahead_of_need() {
        assert_eq!(Demand { backlog: 1, runtime: Some(60.0), ..FIRST }.next_pod(), 1);
        assert_eq!(Demand { backlog: 1, runtime: Some(1.0), ..FIRST }.next_pod(), 16);
    }

    #[test]
    fn a_second_pod_starts_only_if_it_comes_before_a_free_lane() {
        let running = Demand { allowed: 12, lanes: 4, ..FIRST };
        assert_eq!(Demand { backlog: 900, runtime: Some(0.01), ..running }.next_pod(), 0);
        assert_eq!(Demand { backlog: 2, runtime: Some(1.0), ..running }.next_pod(), 0);
        assert_eq!(Demand { backlog: 2, runtime: Some(9.0), ..running }.next_pod(), 2);
        assert_eq!(Demand { runtime: Some(1.0), ..running }.next_pod(), 12);
    }

    #[test]
    fn memory_doubles_with_each_kill_up_to_the_instance() {
        let mut spec = TaskBindingSpec::default();
        spec.instance.memory = Quantity::from_bytes(1000);
        spec.lanes.resources.limits.memory = Some(Quantity::from_bytes(300));
        let sizes = [0, 1, 2, 99].map(|kills| lane(&spec, kills)).map(|(room, limit)| (room.memory, limit));
        assert_eq!(sizes, [(0, Some(300)), (600, Some(600)), (1000, Some(1000)), (1000, Some(1000))]);
    }
}
