//! NSGA-II. A score is two violations of constraints, then two objectives.

use itertools::Itertools;
use rand::RngExt;

use super::genetic::{Breeding, breed};
use super::{Candidate, Fitness, Gene, Score, Search, evaluate};

/// Starts from `seeds` and random candidates, and returns the last population. Each gene of a child has
/// the chance `breeding.mutation` of being redrawn.
pub fn evolve(
    search: &mut Search,
    mut seeds: Vec<Vec<Gene>>,
    size: usize,
    rounds: usize,
    breeding: Breeding,
    fitness: &impl Fitness,
) -> Vec<Candidate> {
    seeds.extend((seeds.len()..size).map(|_| search.random_genes()));
    let mut population = select(evaluate(seeds, &[], fitness), size);
    for _ in search.rounds(rounds) {
        let mut children = breed(search, &population, size, breeding);
        for child in &mut children {
            for index in 0..child.len() {
                if search.rng.random_bool(breeding.mutation) {
                    search.redraw(child, index);
                }
            }
        }
        population.extend(evaluate(children, &population, fitness));
        population = select(population, size);
    }
    population
}

fn dominates(x: &Score, y: &Score) -> bool {
    x[..2] < y[..2] || (x[..2] == [0.0; 2] && x[2] <= y[2] && x[3] <= y[3] && x != y)
}

/// The candidates that none dominates, then those that none of the rest does, and so on.
pub fn fronts(mut candidates: Vec<Candidate>) -> Vec<Vec<Candidate>> {
    // In this order, whatever dominates a candidate comes before it, and is last in its own front.
    candidates.sort_by(Candidate::rank);
    let mut fronts: Vec<Vec<Candidate>> = Vec::new();
    for candidate in candidates {
        let beaten = |front: &Vec<Candidate>| {
            front.last().is_some_and(|last| dominates(&last.score, &candidate.score))
        };
        match fronts.iter_mut().find(|front| !beaten(front)) {
            Some(front) => front.push(candidate),
            None => fronts.push(vec![candidate]),
        }
    }
    fronts
}

/// How far each member of a front is from its neighbours.
fn crowding(front: &[Candidate]) -> Vec<f64> {
    let mut distances = vec![0.0; front.len()];
    for objective in [2, 3] {
        let value = |index: usize| front[index].score[objective];
        let order = (0..front.len()).sorted_by(|&a, &b| value(a).total_cmp(&value(b))).collect_vec();
        let (first, last) = (order[0], order[order.len() - 1]);
        let range = value(last) - value(first);
        for (&before, &index, &after) in order.iter().tuple_windows().filter(|_| range > 0.0) {
            distances[index] += (value(after) - value(before)) / range;
        }
        (distances[first], distances[last]) = (f64::INFINITY, f64::INFINITY);
    }
    distances
}

/// The best `size`, by front and then by crowding distance.
fn select(candidates: Vec<Candidate>, size: usize) -> Vec<Candidate> {
    let spread =
        |front: Vec<Candidate>| crowding(&front).into_iter().zip(front).sorted_by(|a, b| b.0.total_cmp(&a.0));
    fronts(candidates).into_iter().flat_map(spread).take(size).map(|(_, candidate)| candidate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates(scores: &[[f64; 3]]) -> Vec<Candidate> {
        scores.iter().map(|&[late, x, y]| Candidate { genes: Vec::new(), score: [0.0, late, x, y] }).collect()
    }

    #[test]
    fn sorts_the_worked_example_into_fronts() {
        let scores = [[0.0, 10.0, -0.90], [0.0, 12.0, -0.95], [0.0, 20.0, -0.99], [0.0, 15.0, -0.93]];
        let fronts = fronts(candidates(&scores));
        assert_eq!(fronts, [candidates(&scores[..3]), candidates(&scores[3..])]);
        assert_eq!(crowding(&fronts[0]), [f64::INFINITY, 2.0, f64::INFINITY]);
    }

    #[test]
    fn a_smaller_violation_wins_whatever_the_objectives() {
        let scores = [[0.0, 9.0, 9.0], [1.0, 1.0, 1.0], [1.0, 2.0, 2.0], [2.0, 0.0, 0.0]];
        let expected = [&scores[..1], &scores[1..3], &scores[3..]].map(candidates);
        assert_eq!(fronts(candidates(&scores)), expected);
    }
}
