//! Puts what the DataCenters have measured in the place of what they state.

use itertools::Itertools;
use kube::ResourceExt;

use super::cloud::BYTES_PER_MEGABIT;
use super::{Problem, SiteId};
use crate::api::DataCenter;

impl Problem {
    /// For planning only: waiting for a pod takes time, but is not billed beyond the stated `startupTime`.
    pub fn calibrate(&mut self, centers: &[DataCenter]) {
        let (mut overheads, mut speeds) = (Vec::new(), Vec::new());
        for center in centers {
            let (Some(site), Some(status)) = (self.site_named(&center.name_any()), &center.status) else {
                continue;
            };
            for pool in &mut self.pools[self.sites[site].pools.clone()] {
                pool.startup = pool.startup.max(status.measured.pod_start.unwrap_or_default().seconds());
            }
            let inbound = status.measured.inbound_mbps.iter().filter(|(_, mbps)| **mbps > 0.0);
            speeds.extend(inbound.filter_map(|(origin, mbps)| {
                Some((
                    self.site_named(origin).filter(|&origin| origin != site)?,
                    site,
                    mbps * BYTES_PER_MEGABIT,
                ))
            }));
            overheads.extend(status.measured.task_overhead.map(|overhead| (site, overhead.seconds())));
        }
        self.set_link_speeds(&speeds);
        // A task has one runtime wherever it runs, so it gets the largest overhead that it may meet.
        for task in &mut self.tasks {
            let met = overheads.iter().filter(|(site, _)| task.sites.contains(*site));
            task.runtime += met.fold(0.0, |most: f64, (_, seconds)| most.max(*seconds));
        }
    }

    /// Links that nobody has tried are taken to fall as short as the measured ones do on average. Otherwise every
    /// detour would look faster than the known way.
    fn set_link_speeds(&mut self, speeds: &[(SiteId, SiteId, f64)]) {
        let logs = speeds.iter().map(|&(from, to, speed)| (speed / self.link(from, to).speed).ln());
        let share = (logs.sum::<f64>() / speeds.len().max(1) as f64).exp().min(1.0);
        for (from, to) in (0..self.sites.len()).cartesian_product(0..self.sites.len()) {
            self.link_mut(from, to).speed *= share;
        }
        speeds.iter().for_each(|&(from, to, speed)| self.link_mut(from, to).speed = speed);
    }
}
