//! Thirty runs while everything breaks: each must give the right bytes and a true bill.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{env, thread};

use rand::prelude::*;
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use stowage::api::{API_VERSION, Phase, WorkflowStatus};

use crate::harness::admin::{Undo, data_center, edit};
use crate::harness::specs::{anchor, result, source, task};
use crate::harness::{HUB, SITES, Tenant, await_sites, kubectl, wait_until};
use crate::havoc::{self, BLOWS};
use crate::proxy::Proxy;

const RUNS: usize = 30;
const AT_ONCE: usize = 5;
const CORRUPTED_SHARE: f64 = 0.05;
/// Of every link, so that a cost tells the bytes.
const PRICE_PER_GIB: f64 = 1.0;
/// Bounds a test that hangs, and measures nothing.
const PATIENCE: Duration = Duration::from_secs(2400);

/// One run, in a namespace of its own. Its data visits all three sites, and crosses four links.
struct Trip {
    tenant: Tenant,
    sites: [&'static str; 3],
    seed: Vec<u8>,
}

impl Trip {
    fn prepare(tenant: Tenant, random: &mut Pcg64) -> Self {
        let (mut sites, mut seed) = (SITES, vec![0; random.random_range(1 << 20..10 << 20)]);
        sites.shuffle(random);
        random.fill_bytes(&mut seed);
        tenant.put(sites[0], "seed", &seed);
        sites.iter().for_each(|site| tenant.put(site, site, site));
        Self { tenant, sites, seed }
    }

    /// Every attempt at `split` makes another stamp, which reaches the results by two ways.
    fn manifest(&self) -> Value {
        let [a, b, c] = self.sites;
        let split = "cd /stowage/out; mkdir tree; sleep 2
            for i in $(seq 0 15); do dd if=/stowage/in/seed of=tree/$((10 + i)) bs=700000 skip=$i count=1; done
            cat /proc/sys/kernel/random/uuid >stamp";
        let join = format!("cd /stowage/in; sleep 2; cat tree/* {c} stamp >/stowage/out/whole");
        let sign = format!("cd /stowage/in; cat whole {a} >/stowage/out/end; cp stamp /stowage/out/witness");
        let spec = json!({
            "datasets": [source("seed", a), anchor(a, a), anchor(b, b), anchor(c, c), result("end", b), result("witness", a)],
            "tasks": [
                task("split", split, json!({"inputs": ["seed", b], "outputs": ["tree", "stamp"], "runtime": "3s"})),
                task("join", &join, json!({"inputs": ["tree", "stamp", c], "outputs": ["whole"], "runtime": "3s"})),
                task("sign", &sign, json!({"inputs": ["whole", "stamp", a], "outputs": ["end", "witness"]})),
            ],
        });
        json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": {"name": "trip"}, "spec": spec})
    }

    fn has_right_bytes(&self) -> bool {
        let [a, b, c] = self.sites;
        let stamp = self.tenant.get(a, "witness");
        self.tenant.get(b, "end") == [&self.seed, c.as_bytes(), &stamp, a.as_bytes()].concat()
    }
}

/// Leads other sites' reads of a store through a proxy on the sandbox's gateway, which counts and corrupts them.
fn tap(site: &str, runtime: &tokio::runtime::Runtime) -> (Arc<Proxy>, Undo) {
    let endpoint = data_center(site)["spec"]["storage"]["endpoint"].take();
    let store = endpoint.as_str().unwrap().trim_start_matches("http://");
    let gateway = format!("{}.254", store.rsplit_once('.').unwrap().0);
    let proxy = runtime.block_on(Proxy::start_on(&gateway, store));
    proxy.corrupt(CORRUPTED_SHARE);
    let others = SITES.iter().filter(|other| **other != site);
    let links: Vec<_> = others.map(|to| json!({"to": to, "pricePerGiB": PRICE_PER_GIB})).collect();
    let undo = edit(site, json!({"storage": {"externalEndpoint": proxy.endpoint}, "links": links}));
    (proxy, undo)
}

/// Keeps a few runs going until all have ended. The hub's API server comes and goes meanwhile.
fn run_all(trips: &[Trip]) {
    let start = Instant::now();
    loop {
        assert!(start.elapsed() < PATIENCE, "the runs did not end");
        thread::sleep(Duration::from_secs(2));
        let Some(workflows) = kubectl(HUB, "get workflows --all-namespaces").try_items() else { continue };
        let find =
            |trip: &Trip| workflows.iter().find(|it| it["metadata"]["namespace"] == trip.tenant.namespace);
        let phase = |trip| serde_json::from_value::<Phase>(find(trip)?["status"]["phase"].clone()).ok();
        let open: Vec<_> = trips.iter().filter(|trip| !phase(trip).is_some_and(Phase::is_final)).collect();
        if open.is_empty() {
            return;
        }
        for trip in open.into_iter().take(AT_ONCE).filter(|trip| find(trip).is_none()) {
            trip.tenant.kubectl("create --filename -").stdin(trip.manifest().to_string()).outcome().ok();
        }
    }
}

#[test]
fn thirty_runs_give_the_right_bytes_and_a_true_bill_while_everything_breaks() {
    let seed = env::var("SEED").map_or(0, |seed| seed.parse().unwrap());
    let (turn, runtime) = (Tenant::exclusive("storm"), tokio::runtime::Runtime::new().unwrap());
    let taps = SITES.map(|site| tap(site, &runtime));
    let mut random = Pcg64::seed_from_u64(seed);
    let trips: Vec<_> = (0..RUNS).map(|_| Trip::prepare(turn.neighbour("trip"), &mut random)).collect();

    let start = Instant::now();
    let hits = thread::scope(|scope| {
        let (running, stop) = mpsc::channel();
        let havoc = scope.spawn(move || havoc::wreak(seed, &stop));
        run_all(&trips);
        drop(running);
        havoc.join().unwrap()
    });
    let took = start.elapsed();
    wait_until("the API servers", || {
        SITES.iter().all(|site| kubectl(site, "get --raw /readyz").outcome().is_ok())
    });
    await_sites();

    let statuses: Vec<WorkflowStatus> =
        trips.iter().map(|trip| trip.tenant.run("trip").succeeded()).collect();
    let right = trips.iter().filter(|trip| trip.has_right_bytes()).count();
    let bytes = trips.iter().zip(&statuses).map(|(trip, status)| {
        let prefix = format!("/{}/", trip.tenant.namespace);
        let served: u64 = taps.iter().map(|(proxy, _)| proxy.bytes_served(&prefix)).sum();
        (status.cost.unwrap().transfer / PRICE_PER_GIB * f64::from(1 << 30), served as f64)
    });
    let bytes = Vec::from_iter(bytes);
    let (metered, served) = bytes.iter().fold((0.0, 0.0), |sum, run| (sum.0 + run.0, sum.1 + run.1));
    let gap = |(metered, served): (f64, f64)| (metered - served).abs() / served;
    let corrupted: usize = taps.iter().map(|(proxy, _)| proxy.faults()).sum();
    let transfers: u64 = taps.iter().map(|(proxy, _)| proxy.requests()).sum();
    eprintln!("seed {seed}: {right} of {RUNS} runs right in {took:.0?}, under {hits:?}");
    eprintln!("{corrupted} of {transfers} transfers corrupted");
    eprintln!(
        "{metered:.0} bytes metered and {served:.0} served: {:.3}% apart, and {:.3}% in the worst run",
        100.0 * gap((metered, served)),
        100.0 * bytes.iter().copied().map(gap).fold(0.0, f64::max),
    );
    assert_eq!(right, RUNS);
    assert!(hits.len() == BLOWS.len() && corrupted > 0, "some fault never struck");
    assert!(gap((metered, served)) <= 0.01);

    trips.iter().for_each(|trip| _ = trip.tenant.run("trip").kubectl("delete", "--wait=false").text());
    for Trip { tenant, .. } in &trips {
        let is_clean = |site: &&str| tenant.objects(site).iter().all(|path| !path.starts_with(".stowage/"));
        wait_until(&format!("{} to leave no data", tenant.namespace), || SITES.iter().all(is_clean));
    }
}
