//! Planning time and memory on generated workflows, from reading the manifests to writing the plan.
//!
//! `cargo bench --bench planning [FILTER]` runs the cases whose names contain the filter. Each is planned in
//! a process of its own, so that its peak memory is its own.

use std::path::Path;
use std::process::Command;
use std::time::Instant;
use std::{env, fs, io};

use anyhow::{Context, ensure};
use itertools::Itertools;
use serde_json::{Value, json};
use stowage::api::{Duration, Workflow};
use stowage::formats::generate::{Shape, generate};
use stowage::formats::{adapt, manifests};
use stowage::model::Problem;
use stowage::planner::{self, Options, Start};

const CHILD: &str = "--plan-file";
/// The deadline, as a multiple of the makespan of `heft`.
const SLACK: f64 = 2.0;

struct Case {
    name: &'static str,
    shape: Shape,
    /// The width of the shapes that have one, given the number of tasks.
    width: fn(usize) -> Option<usize>,
    /// Whether every task also reads one large input.
    broadcast: bool,
    sites: usize,
    instance_types: usize,
}

const USUAL: Case =
    Case { name: "", shape: Shape::Montage, width: |_| None, broadcast: false, sites: 8, instance_types: 3 };
const CASES: [Case; 8] = [
    Case { name: "montage", ..USUAL },
    Case { name: "cybershake", shape: Shape::Cybershake, ..USUAL },
    Case { name: "epigenomics", shape: Shape::Epigenomics, ..USUAL },
    Case { name: "fan-out", shape: Shape::Parallel, width: |tasks| Some(tasks - 2), ..USUAL },
    Case { name: "chain", shape: Shape::Parallel, width: |_| Some(1), ..USUAL },
    Case { name: "broadcast", shape: Shape::Parallel, broadcast: true, ..USUAL },
    Case { name: "100-sites", sites: 100, ..USUAL },
    Case { name: "200-types", instance_types: 200, ..USUAL },
];

fn main() -> anyhow::Result<()> {
    let args = env::args().skip(1).filter(|arg| arg != "--bench").collect_vec();
    if let [CHILD, path, strategy] = args.iter().map(String::as_str).collect_vec()[..] {
        return measure(Path::new(path), strategy);
    }
    let file = tempfile::Builder::new().suffix(".json").tempfile()?;
    println!(
        "{:20}{:>10}{:>10}{:>8}{:>12}{:>8}{:>12}{:>10}",
        "case", "strategy", "whole s", "CPU s", "planning s", "MiB", "cost", "/ bound"
    );
    for (case, tasks) in CASES.iter().cartesian_product([1_000, 10_000, 100_000]) {
        let name = format!("{}-{tasks}", case.name);
        if args.iter().all(|filter| format!("{name}:").contains(filter)) {
            write_manifests(case, tasks, file.path())?;
            for strategy in ["heft", "auto"] {
                let child =
                    Command::new(env::current_exe()?).arg(CHILD).arg(file.path()).arg(strategy).output()?;
                ensure!(child.status.success(), "{name}: {}", String::from_utf8_lossy(&child.stderr));
                print!("{name:20}{strategy:>10}{}", String::from_utf8(child.stdout)?);
            }
        }
    }
    Ok(())
}

fn load(path: &Path) -> anyhow::Result<Problem> {
    let files = manifests::load(&[path])?;
    Ok(Problem::new(&files.providers, &files.data_centers, &files.workflows[0].spec, "default", "bench")?)
}

fn plan(problem: &Problem, strategy: &str) -> anyhow::Result<stowage::model::Plan> {
    Ok(planner::plan(
        problem,
        &Start::default(),
        &Options { strategy: strategy.into(), ..Options::default() },
    )?)
}

fn measure(path: &Path, strategy: &str) -> anyhow::Result<()> {
    let began = Instant::now();
    let problem = load(path)?;
    let loaded = Instant::now();
    let plan = plan(&problem, strategy)?;
    let planning = loaded.elapsed().as_secs_f64();
    serde_json::to_writer(io::sink(), &plan.named(&problem))?;
    let whole = began.elapsed().as_secs_f64();
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    let (mib, cost) = (peak.context("no peak memory in /proc/self/status")? / 1024, plan.cost.total());
    let cpu = cpu_seconds().context("no times in /proc/self/stat")?;
    println!("{whole:10.3}{cpu:8.2}{planning:12.4}{mib:8}{cost:12.3}{:10.3}", cost / plan.lower_bound);
    Ok(())
}

/// The user and system time of all threads so far, which Linux gives in hundredths of a second.
fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    let ticks = stat.rsplit(')').next()?.split_whitespace().skip(11).take(2);
    ticks.map(|ticks| Some(ticks.parse::<f64>().ok()? / 100.0)).sum()
}

fn write_manifests(case: &Case, tasks: usize, path: &Path) -> anyhow::Result<()> {
    let mut workflow = generate(case.shape, tasks, (case.width)(tasks), 1)?;
    if case.broadcast {
        workflow.spec.datasets.push(serde_json::from_value(json!({"name": "reference", "size": "10Gi"}))?);
        workflow.spec.tasks.iter_mut().for_each(|task| task.inputs.push("reference".into()));
    }
    adapt::spread(&mut workflow.spec, &["site-1", "site-2", "site-3"].map(String::from), "in");
    let write = |workflow: &Workflow| -> anyhow::Result<()> {
        let items = cloud(case).chain([serde_json::to_value(workflow)?]).collect_vec();
        Ok(fs::write(path, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())?)
    };
    write(&workflow)?;
    workflow.spec.goal.deadline = Some(Duration::rounded(SLACK * plan(&load(path)?, "heft")?.makespan));
    write(&workflow)
}

/// Three providers that bill in three ways, and sites whose prices differ by up to a quarter.
fn cloud(case: &Case) -> impl Iterator<Item = Value> {
    let object = |kind: &str, name: String, spec: Value| json!({"apiVersion": stowage::api::API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let cpus = |kind: usize| [2, 8, 32][kind % 3];
    let price = move |kind: usize| 0.048 * f64::from(cpus(kind)) * (1.0 + (kind / 3) as f64 * 0.012);
    let providers = ["1s", "1m", "1h"].into_iter().enumerate().map(move |(index, increment)| {
        let types = (0..case.instance_types).map(|kind| {
            let (memory, speed) = (format!("{}Gi", 4 * cpus(kind)), 1.0 + (kind / 3) as f64 * 0.01);
            json!({"name": format!("type-{kind}"), "cpu": cpus(kind), "memory": memory, "speed": speed, "pricePerHour": price(kind)})
        });
        let spec = json!({
            "billing": {"increment": increment, "minimum": "1m"},
            "storagePricePerGiBMonth": 0.023,
            "transfer": {"interRegionPricePerGiB": 0.02, "egressPricePerGiB": 0.09},
            "instanceTypes": types.collect_vec(),
        });
        object("CloudProvider", format!("cloud-{index}"), spec)
    });
    let sites = (0..case.sites).map(move |site| {
        let pools = (0..case.instance_types).map(|kind| {
            let price = price(kind) * (1.0 + (site * 7 % 26) as f64 / 100.0);
            json!({"instanceType": format!("type-{kind}"), "maxInstances": 16, "startupTime": "45s", "pricePerHour": price})
        });
        let storage = json!({"url": format!("s3://site-{site}"), "bandwidthMbps": 4000});
        let spec = json!({"provider": format!("cloud-{}", site % 3), "storage": storage, "bandwidthMbps": 4000, "pools": pools.collect_vec()});
        object("DataCenter", format!("site-{site}"), spec)
    });
    providers.chain(sites)
}
