//! How much of some resources is in use over time.

/// A step function of `N` amounts. It is zero after its last step, and closed before its floor.
#[derive(Clone, Debug, Default)]
pub struct Profile<const N: usize> {
    steps: Vec<Step<N>>,
    /// The first step that is still open. Searches never look before it.
    first: usize,
}

#[derive(Clone, Copy, Debug)]
struct Step<const N: usize> {
    time: f64,
    used: [f64; N],
}

impl<const N: usize> Step<N> {
    fn exceeds(&self, most: [f64; N]) -> bool {
        (0..N).any(|resource| self.used[resource] > most[resource])
    }
}

impl<const N: usize> Profile<N> {
    /// Empties the profile, and opens it from `floor`.
    pub fn reset(&mut self, floor: f64) {
        self.steps.clear();
        self.steps.push(Step { time: floor, used: [0.0; N] });
        self.first = 0;
    }

    /// The earliest time at which anything can be added.
    pub fn floor(&self) -> f64 {
        self.steps[self.first].time
    }

    /// The step that holds `time`, or the first open one.
    fn step_at(&self, time: f64) -> usize {
        if time <= self.floor() {
            return self.first;
        }
        self.first + self.steps[self.first + 1..].partition_point(|step| step.time <= time)
    }

    pub fn used_at(&self, time: f64) -> [f64; N] {
        self.steps[self.step_at(time)].used
    }

    /// The first time from `from` at which no more than `most` is in use for `duration`.
    pub fn earliest(&self, from: f64, duration: f64, most: [f64; N]) -> f64 {
        let mut start = from.max(self.floor());
        for pair in self.steps[self.step_at(from)..].windows(2) {
            if pair[0].exceeds(most) {
                start = pair[1].time;
            } else if pair[1].time >= start + duration {
                break;
            }
        }
        start
    }

    /// The first time from `from` after which no more than `most` is ever in use.
    pub fn free_for_good(&self, from: f64, most: [f64; N]) -> f64 {
        let mut later = self.steps[self.first..].windows(2).rev().take_while(|pair| pair[1].time > from);
        let last_full = later.find(|pair| pair[0].exceeds(most));
        last_full.map_or(from.max(self.floor()), |pair| pair[1].time)
    }

    /// Uses `amount` from `start`, which is not before the floor, to `end`.
    pub fn add(&mut self, start: f64, end: f64, amount: [f64; N]) {
        if end <= start {
            return;
        }
        let mut index = self.split(self.step_at(start), start);
        loop {
            let before = self.steps[index].used;
            (0..N).for_each(|resource| self.steps[index].used[resource] += amount[resource]);
            index += 1;
            match self.steps.get(index) {
                Some(next) if next.time < end => {}
                Some(next) if next.time == end => return,
                _ => return self.steps.insert(index, Step { time: end, used: before }),
            }
        }
    }

    fn split(&mut self, index: usize, time: f64) -> usize {
        if self.steps[index].time >= time {
            return index;
        }
        self.steps.insert(index + 1, Step { time, ..self.steps[index] });
        index + 1
    }

    /// Raises the floor to `time`.
    pub fn close_before(&mut self, time: f64) {
        self.first = self.split(self.step_at(time), time);
    }

    /// Raises the floor past all but the last `keep` steps, and past those that use more than `most`.
    /// This bounds the time of every search.
    pub fn close_full(&mut self, keep: usize, most: [f64; N]) {
        self.first = self.first.max(self.steps.len().saturating_sub(keep));
        while self.first + 1 < self.steps.len() && self.steps[self.first].exceeds(most) {
            self.first += 1;
        }
    }
}

/// The largest total that `(start, end, amount)` spans hold at once.
pub fn peak(spans: impl Iterator<Item = (f64, f64, f64)>) -> f64 {
    let lasting = spans.filter(|(start, end, _)| end - start > crate::model::EPSILON);
    let mut events: Vec<_> = lasting
        .flat_map(|(start, end, amount)| [(start + crate::model::EPSILON, amount), (end, -amount)])
        .collect();
    events.sort_unstable_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let levels = events.iter().scan(0.0, |level, (_, change)| {
        *level += change;
        Some(*level)
    });
    levels.fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_first_gap_that_is_long_enough() {
        let mut profile = Profile::<1>::default();
        profile.reset(1.0);
        profile.add(1.0, 4.0, [2.0]);
        profile.add(6.0, 9.0, [1.0]);
        profile.add(7.0, 12.0, [1.0]);
        assert_eq!(profile.earliest(0.0, 2.0, [0.0]), 4.0);
        assert_eq!(profile.earliest(0.0, 3.0, [0.0]), 12.0);
        assert_eq!(profile.earliest(0.0, 3.0, [1.0]), 4.0);
        assert_eq!(profile.earliest(5.0, 3.0, [1.0]), 9.0);
        assert_eq!([0.0, 1.0, 2.0].map(|most| profile.free_for_good(0.0, [most])), [12.0, 9.0, 1.0]);
    }
}
