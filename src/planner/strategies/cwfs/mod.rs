//! Clustering-coefficient workflow slicing (CWFS), of Wang, Lei, Zhao and Zhang, and its baselines.
//!
//! The workflow is cut into fragments, and a search gives each fragment an instance. The `plain` baselines
//! run the same searches on single tasks.

mod clustering;
mod fragments;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rustc_hash::FxHashMap;

use self::clustering::Neighbours;
use self::fragments::{Fragment, Slicer};
use super::mapping::{Boards, Genome, common_pools, lateness};
use super::parameters::{MUTATION, OWN_PULL, SWARM_PULL, crossover, iterations, population, share};
use super::search::genetic::{self, Breeding};
use super::search::swarm::Motion;
use super::search::{Candidate, Gene, Score, Search, immune};
use super::walk::weighted_parents;
use super::{Parameter, Settings, Strategy};
use crate::model::{Plan, TaskId};
use crate::planner::slots::{Board, Gaps, SlotId, Slots};
use crate::planner::{Context, Refusal};

pub const CWFS_IMPSO: Strategy = Strategy {
    name: "cwfs-impso",
    aliases: &["cwfs"],
    summary: "Cuts the workflow into fragments, and an immune particle swarm gives each an instance",
    parameters: &[
        POPULATION,
        ITERATIONS,
        INERTIA,
        OWN_PULL,
        SWARM_PULL,
        COST_WEIGHT,
        MAX_LOAD,
        FRAGMENT_SIZE,
    ],
    plan: |cx, settings| plan(cx, settings, &slice(cx, settings), swarm),
};

pub const CWFS_GA: Strategy = Strategy {
    name: "cwfs-ga",
    aliases: &[],
    summary: "Cuts the workflow into fragments, and a genetic algorithm gives each an instance",
    parameters: &[POPULATION, ITERATIONS, CROSSOVER, MUTATION, COST_WEIGHT, MAX_LOAD, FRAGMENT_SIZE],
    plan: |cx, settings| plan(cx, settings, &slice(cx, settings), breed),
};

pub const PLAIN_IMPSO: Strategy = Strategy {
    name: "plain-impso",
    aliases: &[],
    summary: "The immune particle swarm on single tasks",
    parameters: &[POPULATION, ITERATIONS, INERTIA, OWN_PULL, SWARM_PULL, COST_WEIGHT, MAX_LOAD],
    plan: |cx, settings| plan(cx, settings, &Genome::singles(cx), swarm),
};

pub const PLAIN_GA: Strategy = Strategy {
    name: "plain-ga",
    aliases: &[],
    summary: "The genetic algorithm of cwfs-ga on single tasks",
    parameters: &[POPULATION, ITERATIONS, CROSSOVER, MUTATION, COST_WEIGHT, MAX_LOAD],
    plan: |cx, settings| plan(cx, settings, &Genome::singles(cx), breed),
};

const POPULATION: Parameter = population(100.0);
const ITERATIONS: Parameter = iterations(100.0);
const CROSSOVER: Parameter = crossover(0.5);
const INERTIA: Parameter = share("inertia", 0.5, "The share of its velocity that a particle keeps");
const COST_WEIGHT: Parameter = share("costWeight", 0.5, "The weight of cost, with the rest on makespan");
const MAX_LOAD: Parameter = Parameter {
    name: "maxLoad",
    default: 80_000.0,
    min: 0.0,
    max: 1e12,
    summary: "The seconds of runtime that one instance may carry",
};
const FRAGMENT_SIZE: Parameter = Parameter {
    name: "fragmentSize",
    default: 10.0,
    min: 1.0,
    max: 1e6,
    summary: "Tasks for each k-means centre",
};

/// Each edge's parent, child and bytes.
fn edges(cx: &Context) -> impl Iterator<Item = (TaskId, TaskId, f64)> {
    let into =
        |&child| weighted_parents(cx, child).into_iter().map(move |(parent, bytes)| (parent, child, bytes));
    cx.tasks.iter().flat_map(into)
}

fn load(cx: &Context, tasks: &[TaskId]) -> f64 {
    tasks.iter().map(|&task| cx.problem.tasks[task].runtime).sum()
}

fn slice(cx: &Context, settings: &Settings) -> Vec<Fragment> {
    let slicer = Slicer::new(Neighbours::new(cx.problem.tasks.len(), edges(cx)), &cx.tasks);
    let count = cx.tasks.len().div_ceil(settings.count(&FRAGMENT_SIZE));
    let centres = cx.tasks.sample(&mut settings.rng(1), count).copied().sorted().collect();
    let can_carry =
        |tasks: &[TaskId]| load(cx, tasks) <= settings.get(&MAX_LOAD) && !common_pools(cx, tasks).is_empty();
    fragments::fit(slicer.adjust(slicer.cluster(centres)), |task| load(cx, &[task]), can_carry)
}

type Fitness<'a> = &'a (dyn Fn(&[Gene]) -> Score + Sync);

fn swarm(search: &mut Search, settings: &Settings, fitness: Fitness) -> Candidate {
    let [inertia, own_pull, swarm_pull] =
        [INERTIA, OWN_PULL, SWARM_PULL].map(|parameter| settings.get(&parameter));
    let motion = Motion { inertia: (inertia, inertia), own_pull, swarm_pull };
    immune::fly(search, settings.count(&POPULATION), settings.count(&ITERATIONS), motion, &fitness)
}

fn breed(search: &mut Search, settings: &Settings, fitness: Fitness) -> Candidate {
    let breeding = Breeding {
        cuts: 1,
        crossover: settings.get(&CROSSOVER),
        mutation: settings.get(&MUTATION),
        stride: 1,
    };
    genetic::evolve(search, settings.count(&POPULATION), settings.count(&ITERATIONS), breeding, &fitness)
}

fn plan(
    cx: &Context,
    settings: &Settings,
    fragments: &[Fragment],
    method: fn(&mut Search, &Settings, Fitness) -> Candidate,
) -> Result<Plan, Refusal> {
    let slots = Slots::new(cx);
    let (judge, boards) = (Judge::new(&slots, settings, fragments), Boards::new(&slots, Gaps::Skip));
    let fitness = |genes: &[Gene]| boards.with(|board| judge.score(genes, board));
    let best = method(&mut Search::new(judge.genome.choices(), settings), settings, &fitness);
    boards.with(|board| {
        judge.genome.decode(&best.genes, &cx.tasks, board);
        board.finish()
    })
}

/// Scores a mapping of fragments to slots by the paper's objective.
struct Judge<'a> {
    slots: &'a Slots<'a>,
    genome: Genome,
    /// Each fragment's load and number of tasks. It is empty if one instance could carry them all.
    loads: Vec<(f64, usize)>,
    max_load: f64,
    /// The bytes that one fragment sends another.
    flows: Vec<((usize, usize), f64)>,
    /// Of one byte, by origin and then by destination.
    prices: Vec<Vec<f64>>,
    /// What a unit of cost and a second of makespan add to F.
    weights: [f64; 2],
}

impl<'a> Judge<'a> {
    fn new(slots: &'a Slots<'a>, settings: &Settings, fragments: &[Fragment]) -> Self {
        let (cx, problem, genome) = (slots.cx, slots.cx.problem, Genome::new(slots, fragments));
        let flows = edges(cx)
            .map(|(parent, child, bytes)| ((genome.group_of(parent), genome.group_of(child)), bytes));
        let flows = flows.into_grouping_map().sum().into_iter().sorted_by_key(|&(pair, _)| pair).collect();
        let sites = 0..problem.sites.len();
        let prices =
            sites.clone().map(|from| sites.clone().map(|to| problem.copy_price(from, to, 1)).collect());

        let (total, max_load) = (load(cx, &cx.tasks), settings.get(&MAX_LOAD));
        let loads = fragments.iter().filter(|_| total > max_load).map(|tasks| (load(cx, tasks), tasks.len()));
        let fastest = problem.pools.iter().min_by(|a, b| b.speed.total_cmp(&a.speed));
        let alone = fastest.map_or([0.0; 2], |pool| [pool.price(total / pool.speed), total / pool.speed]);
        let [cost, makespan] = alone.map(|value| if value > 0.0 { value } else { 1.0 });
        let weights = [settings.get(&COST_WEIGHT) / cost, (1.0 - settings.get(&COST_WEIGHT)) / makespan];
        Self { slots, genome, loads: loads.collect(), max_load, flows, prices: prices.collect(), weights }
    }

    fn score(&self, genes: &[Gene], board: &mut Board) -> Score {
        let cx = self.slots.cx;
        self.genome.decode(genes, &cx.tasks, board);
        let slots =
            genes.iter().enumerate().map(|(fragment, &gene)| self.genome.slot(fragment, gene)).collect_vec();
        let sites = slots.iter().map(|&slot| self.slots.site(slot)).collect_vec();
        let transfer: f64 =
            self.flows.iter().map(|&((from, to), bytes)| bytes * self.prices[sites[from]][sites[to]]).sum();
        let (schedule, makespan) = (board.schedule(), board.schedule().makespan());
        let fitness = self.weights[0] * (schedule.compute_cost() + transfer)
            + self.weights[1] * (makespan - cx.start.now);
        [schedule.faults(), self.overload(&slots), lateness(cx, makespan), fitness]
    }

    /// The load past the limit, over the instances that have several tasks.
    fn overload(&self, slots: &[SlotId]) -> f64 {
        let mut carried = FxHashMap::<SlotId, (f64, usize)>::default();
        for (&slot, &(load, tasks)) in slots.iter().zip(&self.loads) {
            let sum = carried.entry(slot).or_default();
            *sum = (sum.0 + load, sum.1 + tasks);
        }
        // Whole seconds add up the same in any order, so that equal overloads tie.
        let shared = carried.values().filter(|&&(_, tasks)| tasks > 1);
        shared.fold(0.0, |sum, (load, _)| sum + (load - self.max_load).max(0.0).ceil())
    }
}

#[cfg(test)]
mod tests {
    use super::super::examples::{self, assert_near};
    use super::*;
    use crate::formats::generate::Shape;
    use crate::planner::{Options, Start};

    #[test]
    fn two_triangles_cost_what_was_worked_by_hand() {
        let (problem, start, options) = (examples::two_triangles(), Start::default(), Options::default());
        let cx = Context::new(&problem, &start).unwrap();
        let (slots, settings) = (Slots::new(&cx), Settings { strategy: &CWFS_GA, options: &options });
        let judge = Judge::new(&slots, &settings, &[vec![0, 1, 2], vec![3, 4, 5]]);
        let score = |genes| judge.score(genes, &mut Board::new(&slots, Gaps::Skip))[3];
        assert_near(judge.weights, [0.5 / 1.00, 0.5 / 600.0]);
        assert_near([score(&[0, 0]), score(&[0, 1])], [1.0, 0.5 * 2.09 + 0.5 * 650.0 / 600.0]);
    }

    #[test]
    fn each_fragment_runs_on_one_instance_and_within_its_load() {
        let (problem, start) = (examples::generated(Shape::Random, 80, 3), Start::default());
        let cx = Context::new(&problem, &start).unwrap();
        let options = Options { parameters: [("maxLoad".into(), 3000.0)].into(), ..Options::default() };
        for strategy in [&CWFS_IMPSO, &CWFS_GA] {
            let settings = Settings { strategy, options: &options };
            let runs = (strategy.plan)(&cx, &settings).unwrap().runs;
            for fragment in slice(&cx, &settings) {
                assert!(load(&cx, &fragment) <= 3000.0);
                assert!(
                    runs.iter().filter(|run| fragment.contains(&run.task)).map(|run| run.lease).all_equal()
                );
            }
        }
    }
}
