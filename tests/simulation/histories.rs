//! Runs in which anything may break, each audited against what the sites saw.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use stowage::api::Phase;
use stowage::run::sim::{Conditions, Fault, Faults, Sabotage, Trial};

use crate::scenario::{SITES, Scenario};

pub fn faults(rng: &mut Pcg64, tasks: usize, makespan: f64) -> Faults {
    let fault = |rng: &mut Pcg64| {
        let (site, length) = (rng.random_range(0..SITES), rng.random_range(5.0..600.0));
        let fault = match rng.random_range(0..20) {
            0..7 => Fault::Partition(site, length),
            7..9 => Fault::Evict(site),
            9..13 => Fault::Damage,
            13..15 => Fault::Delete,
            15..17 => Fault::Drain(site, length),
            17..19 => Fault::Suspend(length),
            _ => Fault::Cancel,
        };
        (rng.random_range(0.0..1.5 * makespan), fault)
    };
    Faults {
        crash: [0.0, 0.02, 0.15][rng.random_range(0..3)],
        loss: [0.0, 0.2][rng.random_range(0..2)],
        latency: [0.1, 2.0, 15.0][rng.random_range(0..3)],
        pod_start: 3.0,
        keep_failed: 600.0,
        failing: rng.random_bool(0.2).then(|| rng.random_range(0..tasks)).into_iter().collect(),
        schedule: (0..rng.random_range(0..5)).map(|_| fault(rng)).collect(),
        ..Faults::default()
    }
}

/// A scenario that has no plan gives way to another.
fn history(seed: u64, sabotage: Option<Sabotage>) -> (Faults, Trial) {
    let mut rng = Pcg64::seed_from_u64(seed);
    let strategy = ["auto", "heft"][rng.random_range(0..2)];
    let simulation = std::iter::repeat_with(|| Scenario::random(rng.random()))
        .find_map(|it| it.simulation(strategy).ok())
        .unwrap();
    let faults =
        Faults { sabotage, ..faults(&mut rng, simulation.problem().tasks.len(), simulation.plan().makespan) };
    let trial = simulation.history(
        Conditions { noise: rng.random_range(1.0..2.0), ..Conditions::default() },
        &faults,
        seed,
    );
    (faults, trial)
}

/// What survives a loss can fill a store so that the rest does not fit, and the run then fails and says so.
fn ran_out_of_room(trial: &Trial) -> bool {
    trial.message.contains("no plan was found within the storage.capacity")
}

#[test]
fn every_run_ends_well_whatever_breaks() {
    let number = |name: &str| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("SEED").map_or(0..number("HISTORIES").unwrap_or(1000), |seed| seed..seed + 1);
    let histories: Vec<_> = seeds.into_par_iter().map(|seed| (seed, history(seed, None))).collect();
    let broken = histories.iter().filter(|(_, (faults, trial))| {
        let cancelled = faults.schedule.iter().any(|(_, fault)| *fault == Fault::Cancel)
            && (trial.phase == Phase::Cancelled || !faults.failing.is_empty());
        // A fault can hold the first plan up until the deadline is out of reach.
        let refused = trial.cost.total() == 0.0 && trial.message.starts_with("goal.deadline");
        !trial.violations.is_empty()
            || !(trial.phase == Phase::Succeeded || cancelled || refused || ran_out_of_room(trial))
    });
    let broken = broken
        .map(|(seed, (faults, trial))| format!("SEED={seed}: {trial:?} after {faults:?}"))
        .collect_vec();
    assert!(broken.is_empty(), "{} histories broke:\n{}", broken.len(), broken.iter().take(12).join("\n\n"));
    let full = histories.iter().filter(|(_, (_, trial))| ran_out_of_room(trial)).count();
    println!("{full} of {} histories ran out of room", histories.len());
    assert!(full <= histories.len() / 200 + 1);
    assert!(histories.len() == 1 || histories.iter().any(|(_, (_, trial))| trial.replans > 1));
}

#[test]
fn the_audit_notices_a_broken_rule() {
    let cases = [
        (Sabotage::IgnoreHolds, "ran too early"),
        (Sabotage::IgnoreReleases, "data was left behind"),
        (Sabotage::HideTransfers, "the ledger says"),
        (Sabotage::IgnoreGenerations, "an attempt that did not win"),
    ];
    for (sabotage, violation) in cases {
        let noticed =
            |seed| history(seed, Some(sabotage)).1.violations.iter().any(|found| found.contains(violation));
        assert!((0..1000).into_par_iter().any(noticed), "{sabotage:?} went unnoticed");
    }
}
