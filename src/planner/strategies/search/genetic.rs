//! Selection, crossover and mutation, and the genetic algorithm with one objective.

use rand::RngExt;

use super::{Candidate, Fitness, Gene, Search, evaluate};

#[derive(Clone, Copy)]
pub struct Breeding {
    /// The number of points at which a crossover cuts.
    pub cuts: usize,
    /// The chance that two parents are crossed, and not copied.
    pub crossover: f64,
    /// The chance of a mutation. Each algorithm says of what.
    pub mutation: f64,
    /// The genes come in records of this many, which no cut parts.
    pub stride: usize,
}

/// The genes of `count` children of `ranked`, which has the best candidate first.
pub(super) fn breed(
    search: &mut Search,
    ranked: &[Candidate],
    count: usize,
    breeding: Breeding,
) -> Vec<Vec<Gene>> {
    let records = search.choices.len() / breeding.stride;
    let rng = &mut search.rng;
    let mut children = Vec::new();
    while children.len() < count {
        let mut tournament = || rng.random_range(0..ranked.len()).min(rng.random_range(0..ranked.len()));
        let [mut first, mut second] = [tournament(), tournament()].map(|winner| ranked[winner].genes.clone());
        if records > 1 && rng.random_bool(breeding.crossover) {
            for _ in 0..breeding.cuts {
                let cut = rng.random_range(1..records) * breeding.stride;
                first[cut..].swap_with_slice(&mut second[cut..]);
            }
        }
        children.extend([first, second]);
    }
    children.truncate(count);
    children
}

/// Carries the best over to each generation. A mutation redraws one field of one record, and each field
/// has its own chance of one.
pub fn evolve(
    search: &mut Search,
    size: usize,
    rounds: usize,
    breeding: Breeding,
    fitness: &impl Fitness,
) -> Candidate {
    let records = search.choices.len() / breeding.stride;
    let mut population = evaluate((0..size).map(|_| search.random_genes()).collect(), &[], fitness);
    population.sort_by(Candidate::rank);
    for _ in search.rounds(rounds) {
        let mut children = breed(search, &population, size - 1, breeding);
        for child in &mut children {
            for field in 0..breeding.stride {
                if records > 0 && search.rng.random_bool(breeding.mutation) {
                    let record = search.rng.random_range(0..records);
                    search.redraw(child, record * breeding.stride + field);
                }
            }
        }
        let children = evaluate(children, &population, fitness);
        population.splice(1.., children);
        population.sort_by(Candidate::rank);
    }
    population.swap_remove(0)
}
