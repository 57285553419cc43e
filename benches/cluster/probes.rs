//! What the hub and the API servers have used.

use crate::harness::{SITES, kubectl, sandbox};

const TICKS_PER_SECOND: f64 = 100.0;

pub struct Process {
    pub cpu_seconds: f64,
    pub resident_mib: f64,
    pub peak_mib: f64,
}

impl Process {
    pub fn hub() -> Self {
        let script = "cd /proc/$(pgrep --full --newest 'stowage hub$') && cat stat status";
        let text = sandbox(&format!("enter {} sh -c", SITES[0])).arg(script).text();
        let number = |word: &str| word.parse::<f64>().expect("a number");
        let mib = |key: &str| {
            number(text.split_whitespace().skip_while(|word| *word != key).nth(1).expect(key)) / 1024.0
        };
        // User and system time are the 14th and 15th fields.
        let ticks: f64 = text.split_whitespace().skip(13).take(2).map(number).sum();
        Self { cpu_seconds: ticks / TICKS_PER_SECOND, resident_mib: mib("VmRSS:"), peak_mib: mib("VmHWM:") }
    }
}

/// The writes so far, in all clusters and by any client, to the kinds that a run touches.
pub fn api_writes() -> u64 {
    const VERBS: [&str; 5] = ["POST", "PUT", "PATCH", "APPLY", "DELETE"];
    const KINDS: [&str; 7] =
        ["workflows", "taskbindings", "datasetreplicas", "pods", "configmaps", "secrets", "events"];
    let count = |site: &&str| {
        let metrics = kubectl(site, "get --raw /metrics").text();
        let writes = metrics.lines().filter(|line| {
            line.starts_with("apiserver_request_total")
                && VERBS.iter().any(|verb| line.contains(&format!("verb=\"{verb}\"")))
                && KINDS.iter().any(|kind| line.contains(&format!(",resource=\"{kind}\"")))
        });
        writes.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum::<f64>() as u64
    };
    SITES.iter().map(count).sum()
}
