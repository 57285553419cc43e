//! The room in a store that has a capacity.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// Replicas take room from when they are planned until their last use is known. A new one that does not
/// fit waits for the earliest of those ends.
#[derive(Clone, Debug, Default)]
pub struct Room {
    free: f64,
    /// No replica may start before this, as it could be using room that was freed then.
    floor: f64,
    /// When room comes back, and how much. Times are not negative, so their bits sort as they do.
    releases: BinaryHeap<Reverse<(u64, u64)>>,
    releasable: f64,
}

impl Room {
    pub fn new(capacity: f64) -> Self {
        Self { free: capacity, ..Self::default() }
    }

    /// About when there would be room for `bytes`, if ever.
    pub fn quote(&self, bytes: f64) -> Option<f64> {
        if bytes <= self.free {
            return Some(self.floor);
        }
        let Reverse((time, _)) = self.releases.peek().filter(|_| bytes <= self.free + self.releasable)?;
        Some(self.floor.max(f64::from_bits(*time)))
    }

    /// Takes room for `bytes`, and says from when. It is overdrawn if too little ever comes back.
    pub fn reserve(&mut self, bytes: f64) -> f64 {
        self.free -= bytes;
        while self.free < 0.0
            && let Some(Reverse((time, bytes))) = self.releases.pop()
        {
            self.floor = self.floor.max(f64::from_bits(time));
            self.free += bytes as f64;
            self.releasable -= bytes as f64;
        }
        self.floor
    }

    pub fn is_overdrawn(&self) -> bool {
        self.free < 0.0
    }

    pub fn release(&mut self, time: f64, bytes: f64) {
        self.releases.push(Reverse((time.abs().to_bits(), bytes as u64)));
        self.releasable += bytes;
    }
}
