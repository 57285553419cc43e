//! Says what a run waits for while nothing hinders it, and yet none of its tasks runs.

use itertools::Itertools;

use super::Run;
use super::batch::Work;
use super::progress::TaskState;

impl Run {
    pub(super) fn activity(&self) -> Option<String> {
        if self.progress.count(TaskState::Running) > 0 {
            return None;
        }
        self.moving_data().or_else(|| self.next_task())
    }

    fn moving_data(&self) -> Option<String> {
        let (sites, batches) = (&self.problem.sites, self.record.batches.iter());
        let moving = batches.filter(|batch| matches!(batch.work, Work::Copy { .. } | Work::Result));
        let items = moving.flat_map(|batch| batch.open().map(move |(_, item)| (batch, item)));
        let running = items.filter(|(_, item)| item.is_running()).collect_vec();
        let size = |index: usize| self.problem.datasets[index].size;
        let &(batch, item) = running.iter().max_by_key(|(_, item)| size(item.index()))?;
        let (name, site) = (&self.problem.datasets[item.index()].name, &sites[batch.site].name);
        let more =
            if running.len() > 1 { format!(", and {} more", running.len() - 1) } else { String::new() };
        Some(match batch.work {
            Work::Copy { from } => {
                format!("copying dataset {name:?} from {} to {site}{more}", sites[from].name)
            }
            _ => format!("writing result {name:?} in {site}{more}"),
        })
    }

    fn next_task(&self) -> Option<String> {
        let bindings =
            self.record.batches.iter().filter_map(|batch| Some((batch, batch.placement()?.slot.0)));
        let waiting = bindings.flat_map(|(batch, pool)| batch.open().map(move |(_, item)| (item, pool)));
        let (item, pool) = waiting.min_by(|a, b| a.0.start.total_cmp(&b.0.start))?;
        let (task, pool) = (&self.problem.tasks[item.index()].name, &self.problem.pools[pool]);
        let site = &self.problem.sites[pool.site].name;
        Some(format!("waiting for task {task:?} to start on pool {} in {site}", pool.name))
    }
}
