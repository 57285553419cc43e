//! RNSGA-II: NSGA-II on cost and reliability under a deadline, then backups for the riskiest tasks.

use itertools::Itertools;

use super::mapping::{Boards, Genome, lateness};
use super::parameters::{crossover, iterations, population, share};
use super::search::genetic::Breeding;
use super::search::{Candidate, Gene, Search, pareto};
use super::{Parameter, Settings, Strategy, heft};
use crate::model::{Plan, TaskId};
use crate::planner::slots::{self, Board, Gaps, SlotId, Slots};
use crate::planner::{Context, Missed, Refusal};

pub const STRATEGY: Strategy = Strategy {
    name: "rnsga2",
    aliases: &[],
    summary: "NSGA-II on cost and reliability under the deadline, then backups for risky tasks",
    parameters: &[POPULATION, ITERATIONS, CROSSOVER, MUTATIONS, COST_WEIGHT, MAX_RISK],
    plan,
};

const POPULATION: Parameter = population(100.0);
const ITERATIONS: Parameter = iterations(100.0);
const CROSSOVER: Parameter = crossover(0.9);
const MUTATIONS: Parameter = Parameter {
    name: "mutations",
    default: 1.0,
    min: 0.0,
    max: 1e3,
    summary: "Genes redrawn in a child, on average",
};
const COST_WEIGHT: Parameter = share("costWeight", 0.6, "The weight of cost, with the rest on reliability");
const MAX_RISK: Parameter = share("maxRisk", 0.01, "With no goal.reliability, a riskier task gets a backup");

fn plan(cx: &Context, settings: &Settings) -> Result<Plan, Refusal> {
    let slots = Slots::new(cx);
    let (genome, order) = (Genome::new(&slots, &Genome::singles(cx)), heft::order(&slots));
    let population = search(&slots, &genome, &order, settings);
    let mut misses = Vec::new();
    let mut board = Board::new(&slots, Gaps::Fill);
    for (_, candidate) in shortlist(population, settings.get(&COST_WEIGHT)) {
        genome.decode(&candidate.genes, &order, &mut board);
        add_backups(&mut board, settings.get(&MAX_RISK));
        let plan = board.finish()?;
        if Missed::by(&plan, cx.problem, cx.start.spent).is_none() {
            return Ok(plan);
        }
        let shortfall = (cx.problem.goal.reliability.unwrap_or(0.0) - plan.reliability).max(0.0);
        misses.push(([lateness(cx, plan.makespan), shortfall, plan.cost.total()], plan));
        misses.sort_by(|a, b| a.0.partial_cmp(&b.0).unwrap_or(std::cmp::Ordering::Equal));
        misses.truncate(1);
    }
    misses.pop().map_or_else(|| board.finish(), |(_, nearest)| Ok(nearest))
}

/// The last population. Its scores are faults, lateness, the cost of compute, and minus the reliability.
fn search<'a>(
    slots: &'a Slots<'a>,
    genome: &Genome,
    order: &[TaskId],
    settings: &Settings,
) -> Vec<Candidate> {
    let mut greedy = Board::new(slots, Gaps::Fill);
    for &task in order {
        greedy.place(task, cheapest_first(&greedy, task, None)[0].1.slot);
    }
    let seeds = vec![genome.encode(&greedy), genome.encode(&heft::schedule(slots))];
    let boards = Boards::new(slots, Gaps::Fill);
    let fitness = |genes: &[Gene]| {
        boards.with(|board| {
            genome.decode(genes, order, board);
            let schedule = board.schedule();
            [
                schedule.faults(),
                lateness(slots.cx, schedule.makespan()),
                schedule.compute_cost(),
                -schedule.reliability(),
            ]
        })
    };
    let mutation = (settings.get(&MUTATIONS) / order.len() as f64).min(1.0);
    let breeding = Breeding { cuts: 2, crossover: settings.get(&CROSSOVER), mutation, stride: 1 };
    let (size, rounds) = (settings.count(&POPULATION), settings.count(&ITERATIONS));
    pareto::evolve(&mut Search::new(genome.choices(), settings), seeds, size, rounds, breeding, &fitness)
}

/// The first front with each member's f, the greatest first.
fn shortlist(population: Vec<Candidate>, cost_weight: f64) -> Vec<(f64, Candidate)> {
    let (least, most) =
        population.iter().map(|candidate| candidate.score[2]).minmax().into_option().unwrap_or_default();
    let merit = |candidate: Candidate| {
        let saving = if most > least { (most - candidate.score[2]) / (most - least) } else { 1.0 };
        (cost_weight * saving - (1.0 - cost_weight) * candidate.score[3], candidate)
    };
    let front = pareto::fronts(population).into_iter().take(1).flatten().dedup();
    front.map(merit).sorted_by(|a, b| b.0.total_cmp(&a.0)).collect()
}

/// The slots for `task` with what each adds to the bill, by that and then by finish.
fn cheapest_first(board: &Board, task: TaskId, site: Option<usize>) -> Vec<(f64, slots::Candidate)> {
    let mut priced = Vec::new();
    board.candidates(task, site, |candidate| {
        priced.push((board.added_price(candidate.slot, candidate.timing), candidate))
    });
    // Prices that differ only by rounding tie.
    let rounded = |price: f64| (price * 1e9).round();
    priced.sort_by(|a, b| {
        rounded(a.0).total_cmp(&rounded(b.0)).then(a.1.timing.end.total_cmp(&b.1.timing.end))
    });
    priced
}

/// The chance that all the runs of each task fail.
fn risks(board: &Board) -> Vec<f64> {
    let (cx, schedule) = (board.slots.cx, board.schedule());
    let mut risks =
        cx.problem.tasks.iter().enumerate().map(|(task, _)| f64::from(cx.is_pending(task))).collect_vec();
    for run in schedule.runs() {
        risks[run.task] *= cx.problem.risk(&schedule.instances()[run.lease].lease(cx), run);
    }
    risks
}

fn add_backups(board: &mut Board, max_risk: f64) {
    let cx = board.slots.cx;
    let goal = cx.problem.goal.reliability;
    let (most_runs, safe) = if goal.is_some() { (3, 0.0) } else { (2, max_risk) };
    let mut used = vec![Vec::new(); cx.problem.tasks.len()];
    board.schedule().runs().iter().for_each(|run| used[run.task].push(board.slot_of(run.lease)));
    let (mut open, mut risk) = (cx.tasks.iter().copied().sorted().collect_vec(), risks(board));
    let reliability = |risk: &[f64]| risk.iter().map(|risk| (-risk).ln_1p()).sum::<f64>().exp();
    while goal.is_none_or(|goal| reliability(&risk) < goal) {
        let riskiest = open.iter().position_min_by(|&&a, &&b| risk[b].total_cmp(&risk[a]));
        let Some(index) = riskiest.filter(|&index| risk[open[index]] > safe) else { return };
        let task = open[index];
        let backup = back_up(board, task, &used[task]);
        used[task].extend(backup);
        if backup.is_none() || used[task].len() == most_runs {
            open.remove(index);
        }
        let schedule = board.schedule();
        if let Some(run) = schedule.runs().last().filter(|_| backup.is_some()) {
            let instance = &schedule.instances()[run.lease];
            risk[task] *= cx.problem.risk(&instance.lease(cx), run);
            // A lease that now starts earlier is older during its other runs.
            if instance.runs > 1 && instance.first == run.start {
                risk = risks(board);
            }
        }
    }
}

/// Adds a run of `task` in the site of those on `used`, on the cheapest slot that keeps within the limits.
fn back_up(board: &mut Board, task: TaskId, used: &[SlotId]) -> Option<SlotId> {
    let cx = board.slots.cx;
    let allowance = cx.problem.goal.budget.map(|budget| budget - cx.start.spent);
    let left = allowance.map_or(f64::INFINITY, |allowance| allowance - board.outcome().cost.total());
    let candidates = cheapest_first(board, task, Some(board.slots.site(used[0]))).into_iter();
    let within = |(price, candidate): &(f64, slots::Candidate)| {
        *price <= left && lateness(cx, candidate.timing.end) == 0.0 && !used.contains(&candidate.slot)
    };
    // A backup also holds its inputs longer, which takes money and room.
    let holds = |&slot: &SlotId| {
        (allowance.is_none() && cx.capacities.iter().all(Option::is_none)) || {
            let mut trial = board.clone();
            trial.place(task, slot);
            let outcome = trial.outcome();
            outcome.faults == 0.0 && allowance.is_none_or(|allowance| outcome.cost.total() <= allowance)
        }
    };
    let slot = candidates.filter(within).map(|(_, candidate)| candidate.slot).find(holds)?;
    board.place(task, slot);
    Some(slot)
}

#[cfg(test)]
mod tests {
    use super::super::examples::{self, assert_near};
    use super::*;
    use crate::api::Duration;
    use crate::formats::generate::Shape;
    use crate::model::{Lease, Problem, Run};
    use crate::planner::{Options, Start};

    const HOUR: f64 = 3600.0;

    fn planned(problem: &Problem) -> Result<Plan, Refusal> {
        crate::planner::plan(
            problem,
            &Start::default(),
            &Options { strategy: "rnsga2".into(), ..Options::default() },
        )
    }

    #[test]
    fn reliability_follows_the_age_of_the_instance() {
        let leases = [0.0, HOUR].map(|start| Lease { pool: 0, start, end: 2.0 * HOUR, continues: None });
        let [first, second, backup] = [(0, 0, 0.0), (1, 0, HOUR), (1, 1, HOUR)]
            .map(|(task, lease, start)| Run { task, lease, start, end: start + HOUR });
        let of = |shape, runs: &[Run]| examples::two_hours(Some(shape)).reliability(&leases, runs);
        assert_near([of(2.0, &[first]), of(2.0, &[second])], [0.990050, 0.970446]);
        assert_near([of(2.0, &[first, second]), of(2.0, &[first, second, backup])], [0.960789, 0.989759]);
        assert_near([of(1.0, &[first]), of(1.0, &[second])], [0.904837; 2]);
    }

    #[test]
    fn a_lease_is_billed_by_its_providers_unit() {
        let mut pool = examples::two_hours(None).pools.remove(0);
        let prices = [HOUR, 60.0].map(|increment| {
            pool.increment = increment;
            pool.price(61.0 * 60.0)
        });
        assert_near(prices, [1.20, 0.61]);
    }

    #[test]
    fn the_first_front_is_ranked_by_f() {
        let points = [(15.0, 0.93), (20.0, 0.99), (12.0, 0.95), (10.0, 0.90)];
        let population = points
            .map(|(cost, sure): (f64, f64)| Candidate { genes: vec![], score: [0.0, 0.0, cost, -sure] });
        let merits = shortlist(population.into(), 0.6).into_iter().map(|(merit, _)| merit).collect_array();
        assert_near(merits.unwrap(), [0.96, 0.86, 0.396]);
    }

    #[test]
    fn only_tasks_that_can_fail_get_backups() {
        let safe = planned(&examples::two_hours(None)).unwrap();
        assert_eq!((safe.reliability, safe.runs.len()), (1.0, 2));
        let risky = planned(&examples::two_hours(Some(1.0))).unwrap();
        assert_eq!(risky.runs.iter().map(|run| (run.task, run.lease)).unique().count(), 4);
        assert_near([risky.reliability], [(1.0 - (1.0 - 0.904837418f64).powi(2)).powi(2)]);
    }

    #[test]
    fn backups_stop_at_the_goal_the_budget_and_two_for_each_task() {
        let runs = |reliability, budget| {
            let mut problem = examples::two_hours(Some(1.0));
            (problem.goal.reliability, problem.goal.budget) = (Some(reliability), budget);
            match planned(&problem) {
                Err(Refusal::GoalMissed { nearest, .. }) => Err(nearest.runs.len()),
                other => Ok(other.unwrap().runs.len()),
            }
        };
        assert_eq!(
            [0.8, 0.85, 0.98, 0.998, 0.9999].map(|goal| runs(goal, None)),
            [Ok(2), Ok(3), Ok(4), Ok(6), Err(6)]
        );
        assert_eq!(runs(0.98, Some(2.0)), Err(3));
    }

    #[test]
    fn a_backup_that_ends_first_writes_the_output() {
        let (mut problem, start) = (examples::generated(Shape::Random, 1, 0), Start::default());
        (problem.pools[1].site, problem.sites[0].pools, problem.sites[1].pools) = (0, 0..2, 2..2);
        let cx = Context::new(&problem, &start).unwrap();
        let slots = Slots::new(&cx);
        let mut board = Board::new(&slots, Gaps::Fill);
        let [slow, fast] = [0, 1].map(|pool| board.place(0, slots.of_pool(pool).start));
        let plan = board.finish().unwrap();
        assert!(fast.end < slow.end);
        assert_eq!(plan.replicas.iter().map(|replica| replica.ready).collect_vec(), [fast.end]);
    }

    #[test]
    fn the_last_front_keeps_a_deadline_that_heft_keeps() {
        let (mut problem, start, options) =
            (examples::generated(Shape::Random, 40, 2), Start::default(), Options::default());
        let fast = (heft::STRATEGY.plan)(
            &Context::new(&problem, &start).unwrap(),
            &Settings { strategy: &STRATEGY, options: &options },
        );
        problem.goal.deadline = Duration::new(fast.unwrap().makespan).ok();
        let cx = Context::new(&problem, &start).unwrap();
        let slots = Slots::new(&cx);
        let (genome, settings) =
            (Genome::new(&slots, &Genome::singles(&cx)), Settings { strategy: &STRATEGY, options: &options });
        let front = pareto::fronts(search(&slots, &genome, &heft::order(&slots), &settings)).remove(0);
        assert!(front.iter().all(|candidate| candidate.score[..2] == [0.0; 2]));
    }
}
