//! Tells an out-of-memory kill from any other, where it spares the runner: on cgroup v1, and on v2 with the
//! kubelet's `singleProcessOOMKill`. Otherwise the whole lane dies, and the agent reads why in the pod's status.

use std::fs;

/// Each has a line `oom_kill N`. The first is cgroup v2's.
const COUNTERS: [&str; 2] = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

pub struct Kills(u64);

impl Kills {
    pub fn watch() -> Self {
        Self(count())
    }

    /// Whether the kernel has killed a process of this container since the last call.
    pub fn happened(&mut self) -> bool {
        std::mem::replace(&mut self.0, count()) < self.0
    }
}

fn count() -> u64 {
    let text = COUNTERS.iter().find_map(|path| fs::read_to_string(path).ok()).unwrap_or_default();
    text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
}
