//! How the bindings of one planned instance share its CPU and memory. Nothing here does I/O.
//!
//! Room goes to wants in the order of their rank, and none overtakes one that is short. While any is short, idle
//! pods leave. So the first want waits only for tasks that run, or that are about to, and cannot be deadlocked.

use std::fmt;
use std::ops::Add;

use serde::{Deserialize, Serialize};

use crate::api::Quantity;

/// Thousandths of a CPU, bytes, and a share of [`crate::api::ALL_DEVICES`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Room {
    pub cpu: u64,
    pub memory: u64,
    #[serde(default)]
    pub devices: u64,
}

impl Room {
    fn zip(self, other: Self, with: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpu: with(self.cpu, other.cpu),
            memory: with(self.memory, other.memory),
            devices: with(self.devices, other.devices),
        }
    }

    pub fn times(self, count: u32) -> Self {
        self.zip(self, |amount, _| amount.saturating_mul(count.into()))
    }

    /// How many of `lane` fit.
    pub fn holds(self, lane: Self) -> u32 {
        let fit = self.zip(lane, |have, need| have.checked_div(need).unwrap_or(u64::MAX));
        fit.cpu.min(fit.memory).min(fit.devices).try_into().unwrap_or(u32::MAX)
    }

    fn less(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl fmt::Display for Room {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} CPUs and {} of memory",
            Quantity::from_millis(self.cpu),
            Quantity::from_bytes(self.memory)
        )
    }
}

impl Add for Room {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

/// The next pod that a binding would start.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Want {
    /// None of its tasks can start yet.
    pub ahead: bool,
    pub rank: u32,
    pub lane: Room,
    pub lanes: u32,
}

/// What one binding has and wants.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Claim {
    pub busy: Room,
    /// Pods with nothing to run, and those on their way out.
    pub idle: Room,
    pub want: Option<Want>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Verdict {
    /// The lanes that the binding may start now.
    pub lanes: u32,
    /// Some task that could start has no room, so idle pods must leave.
    pub crowded: bool,
    /// The CPU that all of the instance's pods hold.
    pub cpu_held: u64,
}

/// Decides for the binding at index `own` of `claims`. Between equal ranks, the lower index goes first.
pub fn share(capacity: Room, claims: &[Claim], own: usize) -> Verdict {
    let held = claims.iter().fold(Room::default(), |sum, claim| sum + claim.busy + claim.idle);
    let any_idle = claims.iter().any(|claim| claim.idle != Room::default());
    let mut wants: Vec<_> =
        claims.iter().enumerate().filter_map(|(who, claim)| Some((who, claim.want?))).collect();
    wants.sort_by_key(|(_, want)| (want.ahead, want.rank));

    let mut verdict = Verdict { cpu_held: held.cpu, ..Verdict::default() };
    let mut free = capacity.less(held);
    for (who, want) in wants {
        let lanes = free.holds(want.lane).min(want.lanes);
        let short = lanes < want.lanes && !want.ahead;
        // Idle pods go within moments, and one large pod is cheaper than two small ones.
        if who == own && !(short && any_idle) {
            verdict.lanes = lanes;
        }
        if short {
            verdict.crowded = true;
            break;
        }
        free = free.less(want.lane.times(lanes));
    }
    verdict
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn cpus(count: u64) -> Room {
        Room { cpu: count * 1000, ..Room::default() }
    }

    fn wanting(rank: u32, lane: u64, lanes: u32) -> Claim {
        Claim { want: Some(Want { ahead: false, rank, lane: cpus(lane), lanes }), ..Claim::default() }
    }

    fn ahead(lanes: u32) -> Claim {
        Claim { want: Some(Want { ahead: true, rank: 0, lane: cpus(1), lanes }), ..Claim::default() }
    }

    fn grants(capacity: u64, claims: &[Claim]) -> Vec<u32> {
        (0..claims.len()).map(|own| share(cpus(capacity), claims, own).lanes).collect()
    }

    #[test]
    fn the_lowest_rank_goes_first_and_is_not_overtaken() {
        assert_eq!(grants(4, &[wanting(7, 1, 4), wanting(3, 1, 3)]), [1, 3]);
        let busy = Claim { busy: cpus(2), ..Claim::default() };
        assert_eq!(grants(4, &[busy, wanting(1, 4, 1), wanting(2, 1, 1)]), [0, 0, 0]);
    }

    #[test]
    fn a_pod_started_ahead_gets_only_what_is_left_and_evicts_nothing() {
        assert_eq!(grants(4, &[ahead(4), wanting(9, 1, 3)]), [1, 3]);
        let idle = Claim { idle: cpus(4), ..Claim::default() };
        assert!(!share(cpus(4), &[idle, ahead(1)], 0).crowded);
        assert!(share(cpus(4), &[idle, wanting(9, 1, 1)], 0).crowded);
    }

    #[test]
    fn memory_and_devices_limit_lanes_too() {
        let instance = Room { cpu: 8000, memory: 10, devices: 3 };
        assert_eq!(instance.holds(Room { memory: 4, ..cpus(1) }), 2);
        assert_eq!(instance.holds(Room { devices: 1, ..cpus(1) }), 3);
    }

    /// Each binding has tasks that become ready when a task of lower rank, in any binding, is done.
    #[test]
    fn any_mix_of_bindings_finishes_within_the_instance() {
        for seed in 0..500 {
            let mut random = rand_pcg::Pcg32::seed_from_u64(seed);
            let capacity = random.random_range(1..9);
            let lanes: Vec<_> =
                (0..random.random_range(1..6)).map(|_| random.random_range(1..=capacity)).collect();
            let tasks: Vec<(usize, usize)> = (0..30)
                .map(|rank| (random.random_range(0..lanes.len()), random.random_range(0..=rank)))
                .collect();
            let mut done = vec![false; tasks.len()];
            let mut claims = vec![ahead(1); lanes.len()];
            for _ in 0..5000 {
                let own = random.random_range(0..lanes.len());
                let can_start = |&task: &usize| {
                    let (binding, after) = tasks[task];
                    binding == own && !done[task] && (after == task || done[after])
                };
                let ready: Vec<_> = (0..tasks.len()).filter(can_start).collect();
                let pod = claims[own].busy + claims[own].idle;
                claims[own] = match (ready.first(), pod == Room::default()) {
                    (Some(&task), true) => wanting(task as u32, lanes[own], ready.len() as u32),
                    (Some(_), false) => Claim { busy: pod, ..Claim::default() },
                    (None, _) => Claim { idle: pod, busy: Room::default(), want: claims[own].want },
                };
                let verdict = share(cpus(capacity), &claims, own);
                if verdict.lanes > 0 {
                    let lane = claims[own].want.unwrap().lane;
                    claims[own] = Claim { busy: lane.times(verdict.lanes), ..Claim::default() };
                } else if let (Some(&task), false) = (ready.first(), pod == Room::default()) {
                    done[task] = true;
                } else if verdict.crowded {
                    claims[own].idle = Room::default();
                }
                let held: u64 = claims.iter().map(|claim| claim.busy.cpu + claim.idle.cpu).sum();
                assert!(held <= capacity * 1000, "seed {seed}");
            }
            assert!(done.iter().all(|&done| done), "seed {seed}");
        }
    }
}
