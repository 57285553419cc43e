//! What running takes at each site: as earlier runs found, and as this one has.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Run;
use super::batch::{Batch, Work};
use super::estimates::Estimates;
use crate::api::{Duration, Measured};
use crate::model::{BYTES_PER_MEGABIT, Problem};

/// A smaller copy says more about latency than about its link.
const SMALLEST_COPY: u64 = 64 << 20;

impl Run {
    /// The problem to plan. The run's own measurements of links go before the DataCenters'.
    pub(super) fn as_measured(&self, estimates: &Estimates) -> Problem {
        let mut problem = estimates.applied_to(&self.problem);
        problem.calibrate(&self.record.cloud.data_centers);
        for (&(from, to), &speed) in &estimates.link_speeds {
            problem.link_mut(from, to).speed = speed;
        }
        problem
    }

    /// The medians of this run, by DataCenter.
    pub fn measured(&self) -> BTreeMap<String, Measured> {
        let by_site = self.record.batches.iter().into_group_map_by(|batch| batch.site);
        let measured = by_site.into_iter().map(|(site, batches)| {
            let typical = |of: fn(&Measured) -> Option<Duration>| {
                let durations = batches.iter().filter_map(|batch| of(&batch.report.measured));
                median(durations.map(Duration::seconds).collect()).map(Duration::rounded)
            };
            let speeds = batches.iter().flat_map(|batch| self.copy_speeds(batch)).into_group_map();
            let measured = Measured {
                pod_start: typical(|measured| measured.pod_start),
                task_overhead: typical(|measured| measured.task_overhead),
                inbound_mbps: speeds
                    .into_iter()
                    .filter_map(|(from, all)| Some((from, median(all)?)))
                    .collect(),
            };
            (self.problem.sites[site].name.clone(), measured)
        });
        measured.collect()
    }

    /// The origin and the Mbit/s of each large copy.
    fn copy_speeds(&self, batch: &Batch) -> Vec<(String, f64)> {
        let Work::Copy { from } = batch.work else { return Vec::new() };
        let speeds = batch.report.done.iter().filter_map(|done| {
            let bytes = *done.sizes.first().filter(|&&bytes| bytes >= SMALLEST_COPY)?;
            let seconds = (done.end - done.start).max(1) as f64 / 1e3;
            Some((self.problem.sites[from].name.clone(), bytes as f64 / seconds / BYTES_PER_MEGABIT))
        });
        speeds.collect()
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
