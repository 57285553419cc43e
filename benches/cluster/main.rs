//! Times Workflows in the sandbox through `kubectl apply`, beside a driver that creates a bare pod for each task.
//!
//! `cargo bench --bench cluster -- [ROW…] [TRACE…]`, in a shell that has the sandbox's `env`. A trace is a
//! WfFormat or DAX file, which is replayed.

mod baseline;
#[allow(dead_code, unused_imports)]
#[path = "../../tests/e2e/harness/mod.rs"]
mod harness;
mod probes;

use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::{Value, json};
use stowage::api::API_VERSION;

use harness::specs::{anchor, task};
use harness::{SITES, Tenant, await_sites, stowage, wait_until};
use probes::{Process, api_writes};

const ROWS: [(&str, fn()); 6] = [
    ("single", single),
    ("chains", chains),
    ("handoff", handoff),
    ("planned", planned),
    ("large", large),
    ("many", many),
];
/// A replay's tasks each request a CPU, and the baseline may have as many pods at once as the sandbox's pools have.
const CONCURRENCY: usize = 84;

fn main() {
    let (rows, traces): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .partition(|word| ROWS.iter().any(|(row, _)| row == word));
    await_sites();
    let chosen = ROWS
        .iter()
        .filter(|(row, _)| rows.iter().any(|word| word == row) || (rows.is_empty() && traces.is_empty()));
    chosen.for_each(|(_, measure)| measure());
    traces.iter().for_each(|trace| replay(trace));
}

/// Seconds from `kubectl apply` until `kubectl wait` sees success.
fn timed(tenant: &Tenant, name: &str, spec: Value) -> f64 {
    let began = Instant::now();
    tenant.submit(name, spec).kubectl("wait", "--for condition=Succeeded --timeout 30m").text();
    began.elapsed().as_secs_f64()
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let sorted = values.into_iter().sorted_by(f64::total_cmp).collect_vec();
    sorted[sorted.len() / 2]
}

/// A task as users write one, with no estimate and no request.
fn trivial(name: &str, script: &str, more: Value) -> Value {
    let stated =
        |field: &String| more.get(field).is_some() || !["runtime", "resources"].contains(&field.as_str());
    let mut task = task(name, script, more.clone());
    task.as_object_mut().into_iter().for_each(|fields| fields.retain(|field, _| stated(field)));
    task
}

/// Chains of ten tasks that pass a small file.
fn chained(count: usize) -> Value {
    let link = |index: usize| {
        let inputs = (!index.is_multiple_of(10)).then(|| format!("f{}", index - 1)).into_iter().collect_vec();
        trivial(
            &format!("t{index}"),
            &format!("echo x >/stowage/out/f{index}"),
            json!({"inputs": inputs, "outputs": [format!("f{index}")]}),
        )
    };
    json!({"tasks": (0..count).map(link).collect_vec()})
}

fn single() {
    let (tenant, spec) = (Tenant::new("bench"), json!({"tasks": [trivial("t", "true", json!({}))]}));
    let rounds = (0..7)
        .map(|round| (timed(&tenant, &format!("w{round}"), spec.clone()), baseline::run(&tenant, &spec, 1)));
    let (ours, bare): (Vec<_>, Vec<_>) = rounds.unzip();
    println!("one task: {:.2} s, and a bare pod {:.2} s (medians of 7)", median(ours), median(bare));
}

fn chains() {
    const SAMPLE: usize = 200;
    let tenant = Tenant::new("bench");
    let ours = 2000.0 / timed(&tenant, "w", chained(2000));
    let bare = SAMPLE as f64 / baseline::run(&tenant, &chained(SAMPLE), CONCURRENCY);
    println!(
        "2,000 tasks in chains: {ours:.0} a second, and bare pods {bare:.1} (on {SAMPLE}): {:.0} times",
        ours / bare
    );
}

/// From one task's start to the next one's, so the first's own run is included.
fn handoff() {
    let tenant = Tenant::new("bench");
    SITES.iter().for_each(|site| tenant.put(site, site, ""));
    for (name, sites) in [("in one pod", &SITES[1..2]), ("across clusters", &SITES[1..])] {
        let step = |index: usize| {
            let inputs = index.checked_sub(1).map(|before| format!("f{before}")).into_iter();
            let inputs = inputs.chain([sites[index % sites.len()].to_owned()]).collect_vec();
            trivial(
                &format!("t{index}"),
                &format!("echo x >/stowage/out/f{index}"),
                json!({"inputs": inputs, "outputs": [format!("f{index}")], "runtime": "10ms"}),
            )
        };
        let (workflow, anchors) =
            (format!("w{}", sites.len()), sites.iter().map(|site| anchor(site, site)).collect_vec());
        timed(&tenant, &workflow, json!({"datasets": anchors, "tasks": (0..60).map(step).collect_vec()}));
        let list = format!("get taskbindings --selector stowage.dev/workflow={workflow}");
        let bindings = sites.iter().flat_map(|site| tenant.member(site, &list).items()).collect_vec();
        let done = bindings.iter().filter_map(|binding| binding["status"]["done"].as_array()).flatten();
        let starts = done.filter_map(|done| done["start"].as_f64()).sorted_by(f64::total_cmp);
        println!(
            "from task to task {name}: {:.0} ms (median of 59)",
            median(starts.tuple_windows().map(|(a, b)| b - a))
        );
    }
}

/// Three rounds of twelve sleeps, each gathered at another site.
fn planned() {
    let tenant = Tenant::new("bench");
    SITES.iter().for_each(|site| tenant.put(site, site, ""));
    let sleep = |name: &str, seconds: usize, inputs: Vec<String>| {
        let script = format!("sleep {seconds}; echo x >/stowage/out/{name}");
        trivial(name, &script, json!({"runtime": format!("{seconds}s"), "inputs": inputs, "outputs": [name]}))
    };
    let tasks = SITES.iter().enumerate().flat_map(|(round, site)| {
        let before = round.checked_sub(1).map(|before| format!("gather{before}"));
        let inputs = before.into_iter().chain([site.to_string()]).collect_vec();
        let parts = (0..12).map(|part| format!("part{round}-{part}")).collect_vec();
        let sleeps = parts.iter().enumerate().map(|(part, name)| sleep(name, 2 + part % 4, inputs.clone()));
        sleeps.chain([sleep(&format!("gather{round}"), 2, parts.clone())]).collect_vec()
    });
    let anchors = SITES.map(|site| anchor(site, site));
    let real = timed(&tenant, "w", json!({"datasets": anchors, "tasks": tasks.collect_vec()}));
    println!("39 tasks of known runtimes: planned {}, and took {real:.1} s", planned_makespan(&tenant));
}

fn planned_makespan(tenant: &Tenant) -> stowage::api::Duration {
    tenant.run("w").status().plan.map(|plan| plan.makespan).unwrap_or_default()
}

fn large() {
    let tenant = Tenant::new("bench");
    for count in [10_000, 100_000] {
        let (hub, writes) = (Process::hub(), api_writes());
        let tasks = [trivial("t", "true", json!({"forEach": ["n"]}))];
        let spec = json!({"lists": {"n": {"range": format!("1..{count}")}}, "tasks": tasks});
        let seconds = timed(&tenant, &format!("w{count}"), spec);
        let (used, writes) = (Process::hub(), api_writes() - writes);
        println!(
            "{count} tasks: {seconds:.0} s, {writes} API writes, {:.1} s of the hub's CPU, and its peak {:.0} MiB",
            used.cpu_seconds - hub.cpu_seconds,
            used.peak_mib
        );
    }
}

fn many() {
    const COUNT: usize = 1000;
    const REST: Duration = Duration::from_secs(60);
    let (tenant, hub, began) = (Tenant::new("bench"), Process::hub(), Instant::now());
    let workflow = |index| json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": {"name": format!("w{index}")}, "spec": chained(3)});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": (0..COUNT).map(workflow).collect_vec()});
    tenant.kubectl("create --filename -").stdin(list.to_string()).text();
    let succeeded = || tenant.kubectl("get swf --no-headers").text().matches("Succeeded").count();
    for goal in (100..=COUNT).step_by(100) {
        wait_until("more to succeed", || {
            std::thread::sleep(Duration::from_secs(5));
            succeeded() >= goal
        });
    }
    let (seconds, done) = (began.elapsed().as_secs_f64(), Process::hub());
    println!(
        "{COUNT} Workflows: {seconds:.0} s, and {:.0} ms of the hub's CPU for each",
        (done.cpu_seconds - hub.cpu_seconds) * 1e3 / COUNT as f64
    );

    let writes = api_writes();
    std::thread::sleep(REST);
    let (idle, writes) = (Process::hub(), api_writes() - writes);
    let share = 100.0 * (idle.cpu_seconds - done.cpu_seconds) / REST.as_secs_f64();
    println!(
        "then idle for {REST:?}: {writes} API writes, heartbeats included, {share:.2}% of a core, and {:.0} MiB",
        idle.resident_mib
    );
}

/// Runtimes are cut to a hundredth, and sizes to a thousandth.
fn replay(trace: &str) {
    let import = stowage("import --replay --replay-cpu 1 --time-scale 0.01 --size-scale 0.001 --output json")
        .arg(trace);
    let (tenant, mut spec) = (Tenant::new("bench"), import.json()["spec"].take());
    spec["goal"] = json!({"minimize": "Time"});
    let (ours, bare) = (timed(&tenant, "w", spec.clone()), baseline::run(&tenant, &spec, CONCURRENCY));
    let planned = planned_makespan(&tenant);
    println!("{trace}: {ours:.0} s (planned {planned}), and bare pods {bare:.0} s");
}
