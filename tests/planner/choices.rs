//! Small problems whose best plan is known, each for one thing that `auto` must think of.

use itertools::Itertools;
use stowage::model::{Origin, Plan, Problem};
use stowage::planner::{self, Options, Start};

use crate::check::check_rules;
use crate::scenario::{plan, problem};

fn solve(overrides: &str, workflow: &str) -> (Problem, Plan) {
    let problem = problem(overrides, workflow).unwrap();
    let plan = plan(&problem).unwrap();
    (problem, plan)
}

/// `count` tasks that each have `fields`.
fn tasks(count: usize, fields: &str) -> String {
    format!("tasks: [{}]", (0..count).map(|index| format!("{{name: t{index}, {fields}}}")).join(", "))
}

fn copies(plan: &Plan) -> Vec<(usize, usize)> {
    let copies = plan.replicas.iter().filter_map(|replica| match replica.origin {
        Origin::Copy(from) => Some((from, replica.site)),
        _ => None,
    });
    copies.collect()
}

#[track_caller]
fn assert_near(value: f64, expected: f64) {
    assert!((value - expected).abs() < 1e-6, "{value} is not {expected}");
}

#[test]
fn relays_around_a_dear_link_unless_the_deadline_forbids() {
    let sites = "{a: {pools: [], links: [{to: c, pricePerGiB: 1}]}, b: {pools: []}}";
    let workflow = |deadline: &str| {
        let datasets = "datasets: [{name: d, size: 10Gi, source: {dataCenter: a}}]";
        format!("{{goal: {{deadline: {deadline}}}, {datasets}, {}}}", tasks(1, "runtime: 10s, inputs: [d]"))
    };
    let (_, relayed) = solve(sites, &workflow("1h"));
    assert_eq!(copies(&relayed), [(0, 1), (1, 2)]);
    assert_near(relayed.cost.transfer, 2.0);
    assert_eq!(copies(&solve(sites, &workflow("100s")).1), [(0, 2)]);
}

#[test]
fn does_not_relay_through_a_store_that_is_too_small() {
    let sites =
        "{a: {pools: [], links: [{to: c, pricePerGiB: 1}]}, b: {pools: [], storage: {capacity: 1Gi}}}";
    let datasets = "datasets: [{name: d, size: 10Gi, source: {dataCenter: a}}]";
    let (_, plan) = solve(sites, &format!("{{{datasets}, {}}}", tasks(1, "runtime: 10s, inputs: [d]")));
    assert_eq!(copies(&plan), [(0, 2)]);
    assert!(plan.lower_bound > 10.0);
}

#[test]
fn runs_a_cheap_producer_twice_only_if_it_is_deterministic() {
    let workflow = |deterministic: bool| {
        format!(
            "{{datasets: [{{name: big, size: 50Gi}}, {{name: p, size: 1, pinned: true, source: {{dataCenter: a}}}},
                          {{name: q, size: 1, pinned: true, source: {{dataCenter: b}}}}],
               tasks: [{{name: make, runtime: 10s, outputs: [big], deterministic: {deterministic}}},
                       {{name: u, runtime: 10s, inputs: [big, p]}}, {{name: v, runtime: 10s, inputs: [big, q]}}]}}"
        )
    };
    assert_near(solve("{}", &workflow(true)).1.cost.total(), 0.04);
    assert_near(solve("{}", &workflow(false)).1.cost.total(), 5.03);
}

#[test]
fn fills_an_hour_that_is_paid_for_and_reports_the_bound() {
    let (_, plan) = solve(
        "cloud: {billing: {increment: 1h}}",
        &format!("{{goal: {{deadline: 1h}}, {}}}", tasks(6, "runtime: 20m")),
    );
    assert_eq!(plan.leases.len(), 2);
    assert_near(plan.lower_bound, 7.2);
    assert_near(plan.best_single_site.unwrap().cost, 7.2);
}

#[test]
fn with_no_deadline_pays_up_to_two_percent_for_speed() {
    let slow_start = |seconds| {
        format!(
            "{{a: {{pools: [{{instanceType: one, maxInstances: 4, startupTime: {seconds}s}}]}}, b: {{pools: []}}, c: {{pools: []}}}}"
        )
    };
    assert_near(solve(&slow_start(10), &tasks(4, "runtime: 1000s")).1.makespan, 1010.0);
    assert_near(solve(&slow_start(60), &tasks(4, "runtime: 1000s")).1.makespan, 2060.0);
}

#[test]
fn is_as_fast_as_the_budget_allows() {
    let workflow =
        |budget: f64| format!("{{goal: {{minimize: Time, budget: {budget}}}, {}}}", tasks(6, "runtime: 10m"));
    assert_near(solve("cloud: {billing: {increment: 1h}}", &workflow(11.0)).1.makespan, 1200.0);
    assert_near(solve("cloud: {billing: {increment: 1h}}", &workflow(100.0)).1.makespan, 600.0);
}

#[test]
fn with_no_prices_is_as_fast_as_it_can_be() {
    let free = "cloud: {transfer: {interRegionPricePerGiB: 0}, instanceTypes: [{name: one, cpu: 1, memory: 1Gi, pricePerHour: 0}]}";
    let (_, plan) = solve(free, &tasks(1200, "runtime: 0.25s"));
    assert_near(plan.makespan, 25.0);
}

#[test]
fn gives_an_instance_back_during_a_long_wait() {
    let sites = "{a: {pools: [{instanceType: one, maxInstances: 1, startupTime: 30s}]}, b: {pools: [{instanceType: one, maxInstances: 1, pricePerHour: 0}]}}";
    let workflow = "{datasets: [{name: p, size: 1, pinned: true, source: {dataCenter: a}}], tasks: [
        {name: first, runtime: 70s, inputs: [p]}, {name: long, runtime: 1h, after: [first]},
        {name: last, runtime: 70s, inputs: [p], after: [long]}]}";
    assert_near(solve(sites, workflow).1.cost.total(), 0.2);
}

#[test]
fn takes_spot_capacity_for_short_tasks_and_not_for_long_ones() {
    let sites = "a: {pools: [{name: spot, instanceType: one, maxInstances: 1, pricePerHour: 1.8, failures: {scale: 2h, shape: 1}}]}";
    for (runtime, pool) in [("10m", "spot"), ("6h", "one")] {
        let (problem, plan) = solve(sites, &tasks(1, &format!("runtime: {runtime}")));
        assert_eq!(problem.pools[plan.leases[0].pool].name, pool);
    }
}

#[test]
fn backs_up_only_what_the_reliability_needs() {
    let failing = "cloud: {instanceTypes: [{name: one, cpu: 1, memory: 1Gi, pricePerHour: 3.6, failures: {scale: 10h, shape: 1}}]}";
    let (_, plan) = solve(
        failing,
        "{goal: {reliability: 0.98}, tasks: [{name: long, runtime: 1h}, {name: short, runtime: 1m}]}",
    );
    assert_eq!(plan.runs.iter().map(|run| run.task).sorted().collect_vec(), [0, 0, 1]);
}

#[test]
fn replaces_an_instance_before_it_wears_out() {
    let sites = "{a: {pools: [{instanceType: one, maxInstances: 1, startupTime: 1m, failures: {scale: 10h, shape: 2}}]}, b: {pools: []}, c: {pools: []}}";
    // Three hours on one instance have a hazard of 0.09, and an hour on each of three has 0.03.
    let (_, plan) = solve(sites, &format!("{{goal: {{reliability: 0.96}}, {}}}", tasks(3, "runtime: 1h")));
    assert_eq!(plan.leases.len(), 3);
}

#[test]
fn counts_a_shared_input_once_against_the_disk() {
    let sites = "{a: {pools: [{instanceType: one, maxInstances: 1, cpu: 4, disk: 11Gi}]}}";
    let datasets = "datasets: [{name: d, size: 10Gi, pinned: true, source: {dataCenter: a}}]";
    let (_, plan) = solve(sites, &format!("{{{datasets}, {}}}", tasks(4, "runtime: 100s, inputs: [d]")));
    assert_near(plan.makespan, 100.0);
}

#[test]
fn passes_more_data_through_a_store_than_it_holds() {
    let sites = "{a: {pools: []}, b: {storage: {capacity: 10Gi}}, c: {pools: []}}";
    let datasets =
        (0..5).map(|index| format!("{{name: d{index}, size: 8Gi, source: {{dataCenter: a}}}}")).join(", ");
    let tasks =
        (0..5).map(|index| format!("{{name: t{index}, runtime: 10s, inputs: [d{index}]}}")).join(", ");
    assert_eq!(copies(&solve(sites, &format!("{{datasets: [{datasets}], tasks: [{tasks}]}}")).1).len(), 5);
}

#[test]
fn reports_the_share_of_the_cost_that_is_guessed() {
    let (_, plan) = solve("{}", "tasks: [{name: known, runtime: 3m}, {name: unknown}]");
    assert_near(plan.guessed_share, 0.25);
}

#[test]
fn plans_around_a_lost_site_within_what_other_runs_leave() {
    let problem =
        problem("{}", &format!("{{goal: {{minimize: Time}}, {}}}", tasks(6, "runtime: 100s"))).unwrap();
    let start = Start {
        now: 50.0,
        finished: vec![0, 1],
        unusable: vec![0],
        instance_limits: [(1, 1), (2, 1)].into(),
        ..Start::default()
    };
    let plan = planner::plan(&problem, &start, &Options::default()).unwrap();
    assert_eq!(check_rules(&problem, &start, &plan), Ok(()));
    assert_near(plan.makespan, 250.0);
}

#[test]
fn the_frontier_trades_time_for_money() {
    let problem = problem("cloud: {billing: {increment: 1h}}", &tasks(6, "runtime: 10m")).unwrap();
    let plans = planner::frontier(&problem, &Options::default(), 12).unwrap();
    let points = plans.iter().map(|plan| (plan.makespan.round(), plan.leases.len())).collect_vec();
    assert_eq!(points, [(600.0, 6), (1200.0, 3), (1800.0, 2), (3600.0, 1)]);
}

#[test]
fn gpus_are_packed_and_only_their_tasks_pay_for_them() {
    let sites = "{cloud: {instanceTypes: [{name: one, cpu: 1, memory: 4Gi, pricePerHour: 3.6},
        {name: gpu, cpu: 8, memory: 4Gi, pricePerHour: 36, extendedResources: {example.org/gpu: 2}}]},
        a: {pools: [{instanceType: gpu, maxInstances: 1}, {instanceType: one, maxInstances: 1}]}}";
    let on_gpu = |count: u32| format!("runtime: 100s, extendedResources: {{example.org/gpu: {count}}}");
    // Eight CPUs would run all four at once, and two GPUs run two.
    let (_, pairs) = solve(sites, &tasks(4, &on_gpu(1)));
    assert_near(pairs.makespan, 200.0);
    assert_near(pairs.cost.total(), 2.0);
    assert_near(solve(sites, &tasks(4, &on_gpu(2))).1.cost.total(), 4.0);
    assert_near(solve(sites, &tasks(1, "runtime: 100s")).1.cost.total(), 0.1);
    // A task with no GPU fits beside one that has both.
    let mixed = format!("tasks: [{{name: g, {}}}, {{name: c, runtime: 100s}}]", on_gpu(2));
    assert_near(solve(sites, &mixed).1.cost.total(), 1.0);
    let refusal = problem(sites, &tasks(1, &on_gpu(3))).unwrap_err().to_string();
    assert!(refusal.contains("has 3 of example.org/gpu"), "{refusal}");
}
