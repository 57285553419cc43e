//! The genetic algorithm that Liu et al. compare with. Each task has a slot and a priority.

use std::cmp::Reverse;

use super::mapping::{Boards, Genome};
use super::parameters::{MUTATION, crossover, iterations, population};
use super::search::genetic::{Breeding, evolve};
use super::search::{Gene, Search};
use super::walk::Waiting;
use super::{Parameter, Settings, Strategy};
use crate::model::Plan;
use crate::planner::slots::{Board, Gaps, Slots};
use crate::planner::{Context, Refusal};

pub const STRATEGY: Strategy = Strategy {
    name: "ga",
    aliases: &[],
    summary: "A genetic algorithm over instance and order, for makespan",
    parameters: &[POPULATION, ITERATIONS, CROSSOVER, MUTATION],
    plan,
};

const POPULATION: Parameter = population(60.0);
const ITERATIONS: Parameter = iterations(100.0);
const CROSSOVER: Parameter = crossover(0.7);
const PRIORITIES: usize = Gene::MAX as usize;

fn plan(cx: &Context, settings: &Settings) -> Result<Plan, Refusal> {
    let slots = Slots::new(cx);
    let (genome, boards) = (Genome::new(&slots, &Genome::singles(cx)), Boards::new(&slots, Gaps::Skip));
    let waiting = Waiting::new(cx);
    let decode = |genes: &[Gene], board: &mut Board| {
        let (records, _) = genes.as_chunks::<2>();
        let order = waiting.clone().by_key(|task| Reverse(records[genome.group_of(task)][1]));
        board.replay(order.map(|task| {
            let group = genome.group_of(task);
            (task, genome.slot(group, records[group][0]))
        }));
    };
    let fitness = |genes: &[Gene]| {
        boards.with(|board| {
            decode(genes, board);
            [board.schedule().faults(), 0.0, 0.0, board.schedule().makespan()]
        })
    };
    let mut search = Search::new(genome.choices().flat_map(|slots| [slots, PRIORITIES]), settings);
    let breeding = Breeding {
        cuts: 2,
        crossover: settings.get(&CROSSOVER),
        mutation: settings.get(&MUTATION),
        stride: 2,
    };
    let best =
        evolve(&mut search, settings.count(&POPULATION), settings.count(&ITERATIONS), breeding, &fitness);
    boards.with(|board| {
        decode(&best.genes, board);
        board.finish()
    })
}
