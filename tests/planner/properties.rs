//! What holds for every strategy, on random problems that use all the rules at once.

use itertools::Itertools;
use stowage::api::{Duration, Goal, Objective};
use stowage::formats::generate::{Shape, generate};
use stowage::formats::{adapt, manifests};
use stowage::model::{Lease, Origin, Plan, Problem, Replica, Weibull};
use stowage::planner::slots::{Board, Gaps, Slots};
use stowage::planner::{self, Context, Missed, OpenLease, Options, Refusal, Running, Start, strategies};

use crate::check::{check, check_rules};
use crate::random;

/// `STOWAGE_TEST_SCALE=10` tries ten times as many problems.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("STOWAGE_TEST_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

fn quick() -> Options {
    Options { effort: 0.02, ..Options::default() }
}

/// Each strategy, with its search cut short.
fn all_strategies() -> impl Iterator<Item = Options> {
    strategies::ALL.iter().map(|strategy| {
        let counts = strategy
            .parameters
            .iter()
            .filter(|parameter| parameter.default >= 20.0 && parameter.default <= 1000.0);
        let parameters =
            counts.map(|parameter| (parameter.name.to_owned(), parameter.min.max(4.0))).collect();
        Options { strategy: strategy.name.into(), parameters, ..quick() }
    })
}

/// The plan, even if it misses the goal.
fn nearest(problem: &Problem, start: &Start, options: &Options) -> Result<Plan, Refusal> {
    match planner::plan(problem, start, options) {
        Err(Refusal::GoalMissed { nearest, .. }) => Ok(*nearest),
        other => other,
    }
}

#[test]
fn auto_solves_every_problem_that_has_a_witness() {
    let mut failures = seeds(300).filter_map(|seed| {
        let case = random::case(seed);
        let problem = case.problem();
        assert_eq!(check(&problem, &case.witness), Ok(()), "the witness of seed {seed}");
        let plan =
            planner::plan(&problem, &Start::default(), &quick()).map_err(|refusal| refusal.to_string());
        plan.and_then(|plan| check(&problem, &plan)).err().map(|fault| format!("seed {seed}: {fault}"))
    });
    assert_eq!(failures.join("\n"), "");
}

#[test]
fn every_strategy_obeys_every_rule_and_stays_above_the_lower_bound() {
    let mut planned = 0;
    for seed in seeds(96) {
        let problem = random::case(seed).problem();
        for options in all_strategies() {
            let Ok(plan) = nearest(&problem, &Start::default(), &options) else { continue };
            let context = format!("seed {seed}, {}", options.strategy);
            assert_eq!(check_rules(&problem, &Start::default(), &plan), Ok(()), "{context}");
            if Missed::by(&plan, &problem, 0.0).is_none() {
                assert!(
                    plan.lower_bound <= plan.value(&problem),
                    "{context}: the bound is {}",
                    plan.lower_bound
                );
                planned += 1;
            }
        }
    }
    assert!(planned > 500, "only {planned} plans met their goals");
}

#[test]
fn auto_is_within_a_percent_of_the_best_other_strategy() {
    let mut failures = seeds(96).filter_map(|seed| {
        let mut problem = random::case(seed).problem();
        // With no deadline or with failures, `auto` pays a little more on purpose.
        problem.goal.deadline.get_or_insert(Duration::from_secs(1_000_000));
        problem.pools.iter_mut().for_each(|pool| pool.failures = None);
        let value = |options: Options| {
            planner::plan(&problem, &Start::default(), &options).ok().map(|plan| plan.value(&problem))
        };
        let others = all_strategies().skip(1).filter_map(value).fold(f64::INFINITY, f64::min);
        let auto = value(Options {
            effort: if problem.tasks.len() > 14 { 0.05 } else { 1.0 },
            ..Options::default()
        })
        .unwrap();
        (auto > others * 1.01).then(|| format!("seed {seed}: {auto} against {others}"))
    });
    assert_eq!(failures.join("\n"), "");
}

/// The best value over every order of the tasks and every slot for each.
fn exhaustive(problem: &Problem) -> f64 {
    let start = Start::default();
    let cx = Context::new(problem, &start).unwrap();
    let slots = Slots::new(&cx);
    let (mut board, mut best) = (Board::new(&slots, Gaps::Skip), f64::INFINITY);
    let is_sorted = |order: &Vec<usize>| {
        (0..order.len()).all(|index| cx.parents(order[index]).all(|parent| order[..index].contains(&parent)))
    };
    for order in cx.tasks.iter().copied().permutations(cx.tasks.len()).filter(is_sorted) {
        for choice in order.iter().map(|&task| slots.eligible(task).iter().copied()).multi_cartesian_product()
        {
            board.replay(order.iter().copied().zip(choice));
            if let Some(plan) = board.finish().ok().filter(|plan| Missed::by(plan, problem, 0.0).is_none()) {
                best = best.min(plan.value(problem));
            }
        }
    }
    best
}

#[test]
fn auto_matches_exhaustive_search_on_tiny_problems() {
    let ratios = seeds(100).map(|seed| {
        let mut problem = random::sized(seed, 3 + seed as usize % 3, 2).problem();
        problem.goal = Goal {
            budget: None,
            deadline: problem.goal.deadline.or(Some(Duration::from_secs(1_000_000))),
            ..problem.goal
        };
        problem.pools.iter_mut().for_each(|pool| pool.failures = None);
        let auto = planner::plan(&problem, &Start::default(), &Options::default()).unwrap().value(&problem);
        (seed, auto / exhaustive(&problem))
    });
    // Annealing may leave a rare problem a hair short.
    let misses = ratios.filter(|&(_, ratio)| ratio > 1.001).collect_vec();
    assert!(misses.len() <= seeds(1).count() && misses.iter().all(|&(_, ratio)| ratio < 1.005), "{misses:?}");
}

/// Where a run that follows `plan` stands at `now`. As in the hub, copies under way count as made.
fn state_at(problem: &Problem, plan: &Plan, now: f64) -> Start {
    let finished = plan.runs.iter().filter(|run| run.end <= now).map(|run| run.task).unique().collect_vec();
    let open = plan.leases.iter().positions(|lease| lease.start <= now && now < lease.end).collect_vec();
    let running = plan
        .runs
        .iter()
        .filter(|run| run.start <= now && !finished.contains(&run.task))
        .unique_by(|run| run.task);
    let running = running.map(|run| Running {
        task: run.task,
        lease: open.binary_search(&run.lease).unwrap(),
        end: run.end,
    });
    let is_there = |replica: &&Replica| replica.start <= now && replica.origin != Origin::Written;
    let copied = plan.replicas.iter().filter(is_there).map(|replica| (replica.dataset, replica.site));
    let written = plan.runs.iter().filter(|run| run.end <= now).flat_map(|run| {
        problem.tasks[run.task].outputs.iter().map(|&output| (output, plan.site_of(problem, run)))
    });
    Start {
        now,
        running: running.collect(),
        replicas: copied.chain(written).unique().collect(),
        leases: open
            .iter()
            .map(|&lease| OpenLease { pool: plan.leases[lease].pool, start: plan.leases[lease].start })
            .collect(),
        finished: finished.clone(),
        previous: Some(plan.clone().into()),
        ..Start::default()
    }
}

#[test]
fn every_strategy_plans_the_rest_of_a_run() {
    let mut continued = 0;
    for seed in seeds(96) {
        let mut problem = random::case(seed).problem();
        problem.sites.iter_mut().for_each(|site| site.capacity = None);
        let first = planner::plan(&problem, &Start::default(), &quick()).unwrap();
        let mut start = state_at(&problem, &first, first.makespan * [0.1, 0.5, 0.9][seed as usize % 3]);
        let waiting = (0..problem.tasks.len()).rfind(|task| {
            !start.finished.contains(task) && start.running.iter().all(|run| run.task != *task)
        });
        // The earlier plan is only a hint, so that of another problem must do no harm.
        if seed % 5 == 0 {
            start.previous = Some(random::case(seed + 37).witness.into());
        }
        start.abandoned.extend(waiting.filter(|_| seed % 4 == 0));
        for options in all_strategies() {
            let context = format!("seed {seed}, {}", options.strategy);
            let plan = match nearest(&problem, &start, &options) {
                Err(refusal) if options.strategy == "auto" => panic!("{context}: {refusal}"),
                Err(_) => continue,
                Ok(plan) => plan,
            };
            assert_eq!(check_rules(&problem, &start, &plan), Ok(()), "{context}");
            assert!(
                Missed::by(&plan, &problem, 0.0).is_some() || plan.lower_bound <= plan.value(&problem),
                "{context}"
            );
            assert_eq!(serde_json::from_str::<Plan>(&serde_json::to_string(&plan).unwrap()).unwrap(), plan);
            continued += plan.leases.iter().filter(|lease| lease.continues.is_some()).count();
        }
    }
    assert!(continued > 100);
}

/// What `plan` still has to pay at `now`, but for storage.
fn unpaid(problem: &Problem, plan: &Plan, now: f64) -> f64 {
    let leases = plan.leases.iter().filter(|lease| lease.end > now).map(|lease| {
        let continues = (lease.start <= now).then_some(0);
        problem.lease_price_after(&Lease { continues, ..*lease }, now)
    });
    let copies = plan.replicas.iter().filter(|replica| replica.start > now);
    leases.chain(copies.map(|replica| problem.replica_cost(replica).transfer)).sum()
}

/// A generated workflow on the example sites, with `slack` times the makespan of `heft` as its deadline.
fn generated(shape: Shape, tasks: usize, slack: f64) -> Problem {
    let (files, mut spec) =
        (manifests::load(&["examples/sites"]).unwrap(), generate(shape, tasks, None, 1).unwrap().spec);
    adapt::spread(&mut spec, &["us-east", "us-west"].map(String::from), "in");
    let mut problem = Problem::new(&files.providers, &files.data_centers, &spec, "team", "test").unwrap();
    let fast = nearest(&problem, &Start::default(), &Options { strategy: "heft".into(), ..quick() }).unwrap();
    problem.goal.deadline = Some(Duration::rounded(slack * fast.makespan));
    problem
}

#[test]
fn planning_again_halfway_is_as_good_as_the_first_plan() {
    let options = Options { effort: 0.1, ..Options::default() };
    for shape in [Shape::Montage, Shape::Cybershake, Shape::Epigenomics] {
        let problem = generated(shape, 120, 2.0);
        let first = planner::plan(&problem, &Start::default(), &options).unwrap();
        let start = state_at(&problem, &first, first.makespan / 2.0);
        let again = planner::plan(&problem, &start, &options).unwrap();
        assert_eq!(check_rules(&problem, &start, &again), Ok(()));
        let extra = again.cost.compute + again.cost.transfer - unpaid(&problem, &first, start.now);
        assert!(extra < 0.01 * first.cost.total(), "{shape:?}: {extra} more, of {}", first.cost.total());
    }
}

#[test]
fn auto_is_cheaper_than_rnsga2_at_the_same_reliability_and_deadline() {
    for (shape, reliability) in [(Shape::Epigenomics, 0.99), (Shape::ForkJoin, 0.9), (Shape::Montage, 0.999)]
    {
        let mut problem = generated(shape, 40, 2.5);
        // The smaller an instance, the sooner it fails.
        for pool in &mut problem.pools {
            pool.failures = Some(Weibull { scale: 10.0 * pool.cpu as f64, shape: 1.2 });
        }
        problem.goal.reliability = Some(reliability);
        let [auto, rnsga2] = ["auto", "rnsga2"].map(|strategy| {
            let options = Options { strategy: strategy.into(), effort: 0.1, ..Options::default() };
            let plan = planner::plan(&problem, &Start::default(), &options).unwrap();
            assert_eq!(check(&problem, &plan), Ok(()));
            plan.cost.total()
        });
        assert!(auto < rnsga2, "{shape:?}: {auto} against {rnsga2}");
    }
}

#[test]
fn the_same_seed_gives_the_same_plan_while_other_threads_compete() {
    let mut problem = random::sized(7, 60, 4).problem();
    problem.goal = Goal { minimize: Objective::Time, ..Goal::default() };
    let plan = |seed| {
        planner::plan(&problem, &Start::default(), &Options { seed, effort: 0.03, ..Options::default() })
            .unwrap()
    };
    let alone = plan(1);
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(plan(1), alone))));
    assert_ne!(plan(2), alone);
}

#[test]
fn the_checker_notices_each_kind_of_damage() {
    let case = random::sized(3, 20, 4);
    let copy = case
        .witness
        .replicas
        .iter()
        .position(|replica| matches!(replica.origin, Origin::Copy(_)) && replica.ready > replica.start + 1.0)
        .unwrap();
    let damages: [&dyn Fn(&mut Plan); 6] = [
        &|plan| _ = plan.runs.pop(),
        &|plan| plan.runs.iter_mut().for_each(|run| run.start = run.end),
        &|plan| plan.leases[0].end -= 100.0,
        &|plan| plan.replicas[copy].ready = plan.replicas[copy].start,
        &|plan| plan.cost.compute *= 0.99,
        &|plan| plan.makespan *= 0.9,
    ];
    for (index, damage) in damages.iter().enumerate() {
        let mut plan = case.witness.clone();
        damage(&mut plan);
        assert!(check(&case.problem(), &plan).is_err(), "damage {index}");
    }
}
