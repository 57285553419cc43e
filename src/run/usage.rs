//! What a run has used, in the units that its cost comes from.

use std::collections::BTreeMap;

use super::Run;
use super::batch::{Life, Work};
use super::record::index_of;
use crate::model::SiteId;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// By [`SiteId`].
    pub sites: Vec<SiteUsage>,
    /// By origin and target.
    pub copied_bytes: BTreeMap<(SiteId, SiteId), u64>,
    pub running_copies: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SiteUsage {
    /// The cores of the leased instances, over the time that is billed.
    pub paid_core_seconds: f64,
    /// The cores that tasks requested, over the attempts that succeeded.
    pub used_core_seconds: f64,
    pub stored_bytes: u64,
    pub journal_bytes: u64,
    /// By reason.
    pub retries: BTreeMap<String, u32>,
}

impl Run {
    pub fn usage(&self) -> Usage {
        let problem = &self.problem;
        let mut usage = Usage { sites: vec![SiteUsage::default(); problem.sites.len()], ..Usage::default() };
        for batch in &self.record.batches {
            let (site, report) = (&mut usage.sites[batch.site], &batch.report);
            if batch.life == Life::Exists {
                site.stored_bytes += if batch.owns_its_data() { report.usage.stored_bytes } else { 0 };
                site.journal_bytes = site.journal_bytes.max(report.usage.journal_bytes);
            }
            for (reason, count) in &report.retries {
                *site.retries.entry(reason.clone()).or_default() += count;
            }
            match batch.work {
                Work::Tasks(_) => {
                    for done in &report.done {
                        let millicores = problem.tasks.get(index_of(done.id)).map_or(0, |task| task.cpu);
                        site.used_core_seconds +=
                            millicores as f64 * (done.end - done.start).max(0) as f64 / 1e6;
                    }
                }
                Work::Copy { from } => {
                    *usage.copied_bytes.entry((from, batch.site)).or_default() +=
                        report.usage.transferred_bytes;
                    usage.running_copies += batch.open().filter(|(_, item)| item.is_running()).count();
                }
                _ => {}
            }
        }
        for tenancy in self.tenancies() {
            let pool = &problem.pools[tenancy.slot.0];
            let seconds: f64 = tenancy.certain(pool).into_iter().map(|length| pool.billed(length)).sum();
            usage.sites[pool.site].paid_core_seconds += seconds * pool.cpu as f64 / 1e3;
        }
        usage
    }
}
