//! Ends a run that an obstacle holds up for good at a site that is Ready: a closed path between two sites, say,
//! or a bucket that refuses the agent. Agents wait those out for ever, since only the hub can end a run.

use super::Run;
use super::batch::{Batch, Work};
use crate::api::{Duration, Phase};

/// A batch has had an obstacle `since` then, and no more than `done` of its items have got through.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stall {
    since: f64,
    done: usize,
}

impl Run {
    pub(super) fn end_if_stalled(&mut self) {
        for index in 0..self.record.batches.len() {
            let batch = &self.record.batches[index];
            let (cause, done) = (self.open_ended_obstacle(batch), batch.report.done.len());
            let known = self.record.batches[index].link.stall.take().filter(|stall| stall.done == done);
            let Some(cause) = cause else { continue };
            let stall = known.unwrap_or(Stall { since: self.now, done });
            self.record.batches[index].link.stall = Some(stall);
            if self.reached(stall.since + self.policy.give_up) {
                let message = format!("gave up after {}: {cause}", Duration::rounded(self.policy.give_up));
                return self.end(Phase::Failed, "Stalled", message);
            }
        }
    }

    /// An outage is planned around, and a pod that cannot start is given up by its agent.
    fn open_ended_obstacle(&self, batch: &Batch) -> Option<String> {
        let origin = if let Work::Copy { from } = batch.work { from } else { batch.site };
        let in_outage = [batch.site, origin].iter().any(|&site| self.sites[site].outage.is_some());
        self.obstacle(batch).filter(|_| !in_outage && !batch.report.obstacle_expires && !self.is_suspended())
    }
}
