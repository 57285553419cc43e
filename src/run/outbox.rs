//! Brings the batches in the clusters into line with the record, and repeats what had no effect.

use super::batch::{Life, Urgency};
use super::{Action, Run};

/// A write that has not shown after this many seconds is sent again, and then ever less often.
const FIRST_RESEND: f64 = 2.0;
const LAST_RESEND: f64 = 16.0;
/// A request to create that has not shown after this many seconds is taken to have failed.
const IN_FLIGHT: f64 = 20.0;

impl Run {
    pub(super) fn send_orders(&mut self) {
        for index in 0..self.record.batches.len() {
            let batch = &self.record.batches[index];
            if !self.sites[batch.site].listed {
                continue;
            }
            match &batch.link.seen {
                Some(seen) if seen.orders.serial < batch.link.sent_serial => self.resend(index),
                Some(seen) if batch.link.changed.is_some() || seen.orders.serial < batch.orders.serial => {
                    let lazy = batch.link.changed == Some(Urgency::Lazy) && self.record.outcome.is_none();
                    let next = batch.link.sent_at.map_or(0.0, |sent| sent + self.policy.release_pace);
                    if !lazy || self.reached(next) {
                        self.send(index);
                    }
                }
                None if batch.life == Life::Planned => self.create(index),
                _ => {}
            }
        }
    }

    fn create(&mut self, index: usize) {
        let batch = &self.record.batches[index];
        let wanted = batch.link.due && batch.open().next().is_some();
        let sent_at = batch.link.sent_at;
        match sent_at {
            None if wanted => self.send(index),
            Some(_) if wanted => self.resend(index),
            Some(sent) if self.reached(sent + IN_FLIGHT) => {
                self.record.batches[index].link.sent_at = None;
                self.wake = self.now;
            }
            _ => {}
        }
    }

    fn resend(&mut self, index: usize) {
        let link = &self.record.batches[index].link;
        if self.reached(link.sent_at.unwrap_or_default() + patience(link.resends)) {
            self.record.batches[index].link.resends += 1;
            self.send(index);
        }
    }

    fn send(&mut self, index: usize) {
        // Serials follow the clock, so that they also grow from one hub to the next.
        let clock = (self.now * 1e3) as u64;
        let batch = &mut self.record.batches[index];
        if batch.link.changed.take().is_some() {
            batch.orders.serial = clock.max(batch.orders.serial + 1);
        }
        (batch.link.sent_at, batch.link.sent_serial) = (Some(self.now), batch.orders.serial);
        self.wake = self.wake.min(self.now + patience(batch.link.resends));

        let batch = &self.record.batches[index];
        let (site, kind) = (batch.site, batch.kind());
        self.actions.push(match batch.link.seen {
            Some(_) => {
                Action::Order { site, kind, name: self.batch_name(index), orders: batch.orders.clone() }
            }
            None => {
                Action::Create { site, object: Box::new(self.render(index)), secrets: self.secrets_of(index) }
            }
        });
    }
}

fn patience(resends: u32) -> f64 {
    (FIRST_RESEND * f64::from(1 << resends.min(8))).min(LAST_RESEND)
}
