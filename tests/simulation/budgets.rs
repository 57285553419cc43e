//! A run stays within its own budget and its namespace's, keeps its work, and goes on after a raise.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rayon::prelude::*;
use serde_json::json;
use stowage::api::Phase;
use stowage::model::Pool;
use stowage::run::REACTION;
use stowage::run::sim::{Conditions, Fault, Faults, Simulation};

use crate::scenario::{Scenario, chains};

const BUDGETS: [fn(f64) -> Fault; 2] = [Fault::Budget, Fault::MonthlyBudget];
/// Long after any run here has ended or stopped.
const LATER: f64 = 1e6;

fn faults(schedule: &[(f64, Fault)]) -> Faults {
    Faults { latency: 2.0, pod_start: 3.0, schedule: schedule.to_vec(), ..Faults::default() }
}

fn slower(slowdown: f64) -> Conditions {
    Conditions { slowdown, ..Conditions::default() }
}

/// A run that takes longer than planned, with a budget that its plan fits. Storage is free, since a suspended run
/// goes on paying for the work that it keeps.
fn overrun(seed: u64) -> (Simulation, Conditions, fn(f64) -> Fault, f64) {
    let mut rng = Pcg64::seed_from_u64(seed);
    let simulation = std::iter::repeat_with(|| Scenario::random(rng.random())).find_map(|mut scenario| {
        scenario.provider["storagePricePerGiBMonth"] = json!(0);
        scenario.simulation("auto").ok().filter(|simulation| simulation.plan().makespan <= 1000.0)
    });
    let simulation = simulation.unwrap();
    let budget = simulation.plan().cost.total() * rng.random_range(1.0..1.5);
    (
        simulation,
        Conditions { noise: 2.0, ..slower(rng.random_range(1.0..6.0)) },
        BUDGETS[seed as usize % 2],
        budget,
    )
}

/// One task of `runtime` on an instance that is billed by the hour, at 0.1.
fn hourly(runtime: &str) -> Simulation {
    let mut scenario = Scenario::plain();
    scenario.provider["billing"] = json!({"increment": "1h"});
    scenario.spec = json!({"tasks": [{"name": "t", "runtime": runtime}]});
    scenario.simulation("auto").unwrap()
}

/// The run is cancelled long after it has stopped, so a pod that stayed would show in the cost.
#[test]
fn spending_passes_a_budget_by_no_more_than_its_instances_are_billed_for_the_reaction_time() {
    let stopped = (0..120).into_par_iter().filter(|&seed| {
        let (simulation, conditions, set, budget) = overrun(seed);
        let trial =
            simulation.history(conditions, &faults(&[(0.0, set(budget)), (LATER, Fault::Cancel)]), seed);
        let pools = simulation.plan().leases.iter().map(|lease| &simulation.problem().pools[lease.pool]);
        let billed =
            |pool: &Pool| (REACTION / pool.increment).ceil() * pool.increment * pool.price_per_hour / 3600.0;
        let allowed = budget + pools.map(billed).sum::<f64>();
        assert!(trial.cost.total() <= allowed && trial.violations.is_empty(), "{seed}: {budget}, {trial:?}");
        trial.phase == Phase::Cancelled && trial.cost.total() > 0.0
    });
    assert!(stopped.count() > 60);
}

/// The audit finds any finished task that ran again.
#[test]
fn a_raise_resumes_a_run_with_its_work_kept_even_if_the_hub_crashes() {
    let resumed = (0..60).into_par_iter().filter(|&seed| {
        let (simulation, conditions, set, budget) = overrun(seed);
        let faults = Faults { crash: 0.02, ..faults(&[(0.0, set(budget)), (LATER, set(budget * 100.0))]) };
        let trial = simulation.history(conditions, &faults, seed);
        let refused = trial.cost.total() == 0.0 && trial.message.starts_with("goal.budget");
        assert!(
            (trial.phase == Phase::Succeeded || refused) && trial.violations.is_empty(),
            "{seed}: {trial:?}"
        );
        trial.makespan > LATER
    });
    assert!(resumed.count() > 30);
}

#[test]
fn a_run_that_keeps_to_its_plan_needs_no_margin() {
    for set in BUDGETS {
        let trial = hourly("59m50s").history(slower(1.0), &faults(&[(0.0, set(0.1))]), 0);
        assert_eq!((trial.phase, trial.replans, trial.cost.total()), (Phase::Succeeded, 0, 0.1));
    }
}

#[test]
fn a_few_slow_tasks_do_not_stop_a_run_that_fits() {
    let simulation = chains(2, 12, json!({})).simulation("auto").unwrap();
    let conditions = Conditions { noise: 2.0, ..Conditions::default() };
    let stopped = (0..40).into_par_iter().filter(|&seed| {
        let needed = simulation.history(conditions, &faults(&[]), seed).cost.total();
        let budget = Fault::Budget(needed.max(simulation.plan().cost.total()) * 1.1);
        simulation.history(conditions, &faults(&[(0.0, budget)]), seed).phase != Phase::Succeeded
    });
    let stopped = stopped.count();
    assert!(stopped <= 2, "{stopped} of 40");
}

#[test]
fn an_hour_that_the_budget_cannot_pay_for_is_not_begun() {
    for set in BUDGETS {
        let trial = hourly("10m").history(slower(20.0), &faults(&[(0.0, set(0.19))]), 0);
        assert_eq!((trial.phase, trial.cost.total()), (Phase::Cancelled, 0.1));
        assert!(trial.makespan > 3500.0, "the hour that was paid for is used: {trial:?}");
    }
}

#[test]
fn a_task_that_fits_is_let_finish_when_the_budget_is_lowered() {
    let mut scenario = Scenario::plain();
    scenario.spec = json!({"tasks": [
        {"name": "first", "runtime": "6m"},
        {"name": "second", "runtime": "6m", "after": ["first"]},
    ]});
    let simulation = scenario.simulation("auto").unwrap();
    for set in BUDGETS {
        let trial = simulation.history(slower(1.0), &faults(&[(100.0, set(0.0102)), (LATER, set(1.0))]), 0);
        assert!(trial.phase == Phase::Succeeded && trial.makespan > LATER, "{trial:?}");
        assert!(trial.cost.total() < 0.021, "no task ran twice: {trial:?}");
    }
}

#[test]
fn a_plan_that_the_month_cannot_pay_for_spends_nothing() {
    let trial = hourly("90m").history(slower(1.0), &faults(&[(0.0, Fault::MonthlyBudget(0.15))]), 0);
    assert_eq!((trial.phase, trial.cost.total()), (Phase::Cancelled, 0.0));
}
