//! Population searches over lists of whole numbers. They know nothing of workflows.
//!
//! Candidates are drawn on one thread and scored on many, so the thread count changes no result.

pub mod genetic;
pub mod immune;
pub mod pareto;
pub mod swarm;

use std::cmp::Ordering;

use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::Settings;
use crate::planner::Progress;

/// One of the choices for one decision, counted from 0.
pub type Gene = u32;

/// Lower is better. Each term only settles ties in those before it.
pub type Score = [f64; 4];

pub trait Fitness: Fn(&[Gene]) -> Score + Sync {}

impl<F: Fn(&[Gene]) -> Score + Sync> Fitness for F {}

#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    pub genes: Vec<Gene>,
    pub score: Score,
}

impl Candidate {
    fn rank(&self, other: &Self) -> Ordering {
        self.score.partial_cmp(&other.score).unwrap_or(Ordering::Equal)
    }
}

/// Scores `genomes`. As a population converges, many are copies of their `parents`, whose scores are known.
fn evaluate(genomes: Vec<Vec<Gene>>, parents: &[Candidate], fitness: &impl Fitness) -> Vec<Candidate> {
    let known: FxHashMap<_, _> = parents.iter().map(|parent| (&parent.genes, parent.score)).collect();
    let score = |genes: &Vec<Gene>| known.get(genes).copied().unwrap_or_else(|| fitness(genes));
    genomes.into_par_iter().map(|genes| Candidate { score: score(&genes), genes }).collect()
}

/// The space that is searched, and the source of every random choice.
pub struct Search {
    /// How many values each gene can take: at least one.
    choices: Vec<Gene>,
    rng: Pcg64Mcg,
    progress: Option<Progress>,
}

impl Search {
    pub fn new(choices: impl IntoIterator<Item = usize>, settings: &Settings) -> Self {
        Self {
            choices: choices.into_iter().map(|count| count as Gene).collect(),
            rng: settings.rng(0),
            progress: settings.options.progress.clone(),
        }
    }

    fn random_genes(&mut self) -> Vec<Gene> {
        self.choices.iter().map(|&count| self.rng.random_range(0..count)).collect()
    }

    fn redraw(&mut self, genes: &mut [Gene], index: usize) {
        genes[index] = self.rng.random_range(0..self.choices[index]);
    }

    /// Counts `rounds` rounds, and reports each as it begins.
    fn rounds(&self, rounds: usize) -> impl Iterator<Item = usize> + use<> {
        let progress = self.progress.clone();
        (0..rounds)
            .inspect(move |&round| progress.iter().for_each(|report| report(round as f64 / rounds as f64)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;

    type Method = fn(&mut Search, usize, &(dyn Fn(&[Gene]) -> Score + Sync)) -> Candidate;

    const MOTION: swarm::Motion = swarm::Motion { inertia: (0.5, 0.5), own_pull: 2.0, swarm_pull: 2.0 };
    const BREEDING: genetic::Breeding =
        genetic::Breeding { cuts: 1, crossover: 0.5, mutation: 0.5, stride: 1 };
    const METHODS: [Method; 3] = [
        |search, rounds, fitness| swarm::fly(search, 20, rounds, MOTION, &fitness),
        |search, rounds, fitness| immune::fly(search, 20, rounds, MOTION, &fitness),
        |search, rounds, fitness| genetic::evolve(search, 20, rounds, BREEDING, &fitness),
    ];

    fn search() -> Search {
        Search::new([12; 12], &Settings { strategy: &super::super::ALL[0], options: &Default::default() })
    }

    fn distance(genes: &[Gene]) -> Score {
        [0.0, 0.0, 0.0, genes.iter().zip(0..).map(|(gene, target)| f64::from(gene.abs_diff(target))).sum()]
    }

    #[test]
    fn a_search_returns_the_best_that_it_ever_evaluated() {
        for method in METHODS {
            let best = Mutex::new([f64::INFINITY; 4]);
            let found = method(&mut search(), 10, &|genes| {
                let mut best = best.lock().unwrap();
                *best = if distance(genes) < *best { distance(genes) } else { *best };
                distance(genes)
            });
            assert_eq!([found.score, distance(&found.genes)], [*best.lock().unwrap(); 2]);
        }
    }

    #[test]
    fn the_best_candidate_never_worsens_between_iterations() {
        for method in METHODS {
            let best = |rounds| method(&mut search(), rounds, &distance).score[3];
            let history: Vec<_> = (0..30).map(best).collect();
            assert!(history.is_sorted_by(|before, after| after <= before), "{history:?}");
            assert!(history[29] < history[0] / 2.0, "{history:?}");
        }
    }
}
