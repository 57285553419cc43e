//! What a simulation says of a plan, and how a run answers particular faults.

use itertools::Itertools;
use rayon::prelude::*;
use serde_json::{Value, json};
use stowage::api::Phase;
use stowage::run::sim::{Conditions, Fault, Faults, Simulation, Trial};

use crate::scenario::{Scenario, chains};

#[track_caller]
fn clean(trial: Trial) -> Trial {
    assert!(trial.violations.is_empty(), "{trial:?}");
    trial
}

fn after(simulation: &Simulation, schedule: &[(f64, Fault)]) -> Trial {
    let trial = clean(simulation.history(
        Conditions::default(),
        &Faults { schedule: schedule.to_vec(), ..Faults::default() },
        0,
    ));
    assert_eq!(trial.phase, Phase::Succeeded, "{trial:?}");
    trial
}

#[test]
fn with_no_noise_a_run_keeps_to_its_plan() {
    let mut strays = Vec::new();
    for (seed, strategy) in (0..100).cartesian_product(["auto", "heft"]) {
        let mut scenario = Scenario::random(seed);
        scenario.provider["storagePricePerGiBMonth"] = json!(0.023);
        scenario.sites.iter_mut().for_each(|site| site["storage"]["capacity"] = Value::Null);
        for pool in scenario.sites.iter_mut().flat_map(|site| site["pools"].as_array_mut().unwrap()) {
            pool["failures"] = Value::Null;
        }
        let Ok(simulation) = scenario.simulation(strategy) else { continue };
        let (plan, trial) = (simulation.plan(), clean(simulation.trial(Conditions::default(), 0)));
        if trial.makespan > plan.makespan + 0.01
            || trial.cost.total() > plan.cost.total() * 1.01
            || trial.replans > 0
        {
            strays.push(format!(
                "{seed} {strategy}: planned {} s and {:?}, but {trial:?}",
                plan.makespan, plan.cost
            ));
        }
    }
    assert!(strays.is_empty(), "{}", strays.join("\n"));
}

#[test]
fn without_retries_runs_succeed_as_often_as_the_plan_says() {
    for (strategy, goal) in [("heft", json!({})), ("rnsga2", json!({"reliability": 0.9}))] {
        let mut scenario = chains(2, 3, goal);
        for kind in scenario.provider["instanceTypes"].as_array_mut().unwrap() {
            kind["failures"] = json!({"scale": "15m", "shape": 1});
        }
        let simulation = scenario.simulation(strategy).unwrap();
        let conditions = Conditions { retries: false, replan: false, ..Conditions::default() };
        let succeeded = (0..2000)
            .into_par_iter()
            .filter(|&seed| clean(simulation.trial(conditions, seed)).phase == Phase::Succeeded);
        let (rate, planned) = (succeeded.count() as f64 / 2000.0, simulation.plan().reliability);
        assert!(planned < 0.99 && (rate - planned).abs() < 0.035, "{strategy}: {rate}, not {planned}");
    }
}

#[test]
fn a_short_outage_moves_nothing_and_a_long_one_moves_the_work_and_pays_for_both() {
    let simulation = chains(1, 6, json!({})).simulation("auto").unwrap();
    let planned = simulation.plan().cost.total();
    let short = after(&simulation, &[(150.0, Fault::Partition(0, 60.0))]);
    assert!(short.replans == 0 && short.cost.total() < planned * 1.01, "{short:?}");
    let long = after(&simulation, &[(150.0, Fault::Partition(0, 5000.0))]);
    assert!(
        long.replans == 1
            && long.makespan < 1000.0
            && long.cost.compute > 2.5 * simulation.plan().cost.compute,
        "{long:?}"
    );
}

#[test]
fn lost_data_is_made_again() {
    let mut scenario = chains(1, 3, json!({}));
    scenario.spec["tasks"][2]["inputs"] = json!(["d0-0", "d0-1"]);
    let trial = after(&scenario.simulation("auto").unwrap(), &[(150.0, Fault::Damage)]);
    // The first task is not deterministic, so the second is run again on its new output.
    assert_eq!((trial.replans, trial.makespan.round()), (1, 500.0));
}

#[test]
fn a_drained_site_finishes_what_runs_and_gives_up_the_rest() {
    let simulation = chains(1, 6, json!({})).simulation("auto").unwrap();
    let trial = after(&simulation, &[(150.0, Fault::Drain(0, 5000.0))]);
    assert!(trial.replans == 1 && trial.cost.transfer > 0.0 && trial.makespan < 610.0, "{trial:?}");
}

#[test]
fn a_suspended_run_pays_for_no_instance() {
    let simulation = chains(1, 6, json!({})).simulation("auto").unwrap();
    let trial = after(&simulation, &[(150.0, Fault::Suspend(1000.0))]);
    assert!(
        trial.makespan > 1500.0 && trial.cost.compute < simulation.plan().cost.compute * 1.01,
        "{trial:?}"
    );
}

#[test]
fn adapting_halves_the_missed_deadlines() {
    let simulation = chains(6, 8, json!({"deadline": "15m"})).simulation("auto").unwrap();
    let missed = |replan| {
        let conditions = Conditions { noise: 2.0, replan, ..Conditions::default() };
        (0..40)
            .into_par_iter()
            .filter(|&seed| clean(simulation.trial(conditions, seed)).makespan > 900.0)
            .count()
    };
    let (rigid, adaptive) = (missed(false), missed(true));
    assert!(rigid >= 10 && 2 * adaptive <= rigid, "{adaptive} against {rigid}");
}

#[test]
fn a_run_that_cannot_keep_its_deadline_goes_on() {
    let simulation = chains(2, 4, json!({"deadline": "7m"})).simulation("auto").unwrap();
    let trial = clean(simulation.trial(Conditions { slowdown: 5.0, ..Conditions::default() }, 0));
    assert!(trial.phase == Phase::Succeeded && trial.replans > 0 && trial.makespan < 1500.0, "{trial:?}");
}

#[test]
fn a_result_that_is_damaged_before_its_delivery_is_made_again() {
    let mut scenario = chains(1, 1, json!({}));
    scenario.spec["datasets"][0]["destination"] = json!({"dataCenter": "s0", "path": "out"});
    // The suspension holds the delivery back.
    let trial = after(
        &scenario.simulation("auto").unwrap(),
        &[(50.0, Fault::Suspend(100.0)), (120.0, Fault::Damage)],
    );
    assert_eq!((trial.replans, trial.makespan.round()), (1, 250.0));
}
