//! Breaks one thing after another in the sandbox.

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use rand::prelude::*;
use rand_pcg::Pcg64;
use serde_json::Value;

use crate::harness::admin::crash;
use crate::harness::{SITES, kubectl, sandbox};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blow {
    Hub,
    Agent,
    Pod,
    ApiServer,
    Store,
    Link,
}

pub const BLOWS: [Blow; 6] = [Blow::Hub, Blow::Agent, Blow::Pod, Blow::ApiServer, Blow::Store, Blow::Link];

/// Deals each kind of blow in turn, in a random order, until the sender of `stop` is dropped. Counts those that hit.
pub fn wreak(seed: u64, stop: &Receiver<()>) -> BTreeMap<Blow, u32> {
    let (mut random, mut hits) = (Pcg64::seed_from_u64(seed), BTreeMap::new());
    loop {
        let mut round = BLOWS;
        round.shuffle(&mut random);
        for blow in round {
            if stop.recv_timeout(Duration::from_secs(random.random_range(3..12)))
                != Err(RecvTimeoutError::Timeout)
            {
                return hits;
            }
            let mut sites = SITES;
            sites.shuffle(&mut random);
            if let Some(site) = sites.iter().find(|site| deal(blow, site, &mut random)) {
                eprintln!("{:.0} {blow:?} in {site}", jiff::Timestamp::now());
                *hits.entry(blow).or_default() += 1;
            }
        }
    }
}

/// Returns whether the site had anything to hit.
fn deal(blow: Blow, site: &str, random: &mut Pcg64) -> bool {
    let kill = |program| sandbox(&format!("kill {site} {program}")).outcome().is_ok();
    let mut crash_one = |selector| pods(site, selector).choose(random).is_some_and(|pod| crash(site, pod));
    match blow {
        Blow::Hub => crash_one("app.kubernetes.io/component=hub"),
        Blow::Agent => crash_one("app.kubernetes.io/component=agent"),
        Blow::Pod => crash_one("stowage.dev/workflow"),
        Blow::ApiServer => kill("kube-apiserver"),
        Blow::Store => kill("minio"),
        Blow::Link => {
            sandbox(&format!("cut {site}")).text();
            thread::sleep(Duration::from_secs(random.random_range(2..15)));
            sandbox(&format!("heal {site}")).text();
            true
        }
    }
}

/// None, if the API server is away.
fn pods(site: &str, selector: &str) -> Vec<Value> {
    let running = "--all-namespaces --field-selector status.phase=Running";
    kubectl(site, &format!("get pods {running} --selector {selector}")).try_items().unwrap_or_default()
}
