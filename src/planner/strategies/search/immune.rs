//! The immune particle swarm (IMPSO): after each move, good candidates are remembered, cloned and mutated.

use itertools::Itertools;
use rand::RngExt;
use rand::seq::index::sample;

use super::swarm::{Motion, Point, Swarm, random_position};
use super::{Candidate, Fitness, Search};

pub fn fly(
    search: &mut Search,
    size: usize,
    rounds: usize,
    motion: Motion,
    fitness: &impl Fitness,
) -> Candidate {
    let mut swarm = Swarm::new(search, size, fitness);
    let mut memory: Vec<Point> = Vec::new();
    for round in search.rounds(rounds) {
        swarm.step(search, motion, round, rounds, fitness);

        let known = memory.iter().chain(swarm.particles.iter().map(|particle| &particle.now));
        let ranked = known.sorted_by(|a, b| a.candidate.rank(&b.candidate));
        memory = ranked.unique_by(|point| &point.candidate.genes).take(size.div_ceil(2)).cloned().collect();

        swarm.add(clones(search, &memory, &swarm.best.candidate, 2 * size), search, fitness);
        swarm.particles.sort_by(|a, b| a.now.candidate.rank(&b.now.candidate));
        swarm.particles.truncate(size - size / 10);
        swarm.add((0..size / 10).map(|_| random_position(search)).collect(), search, fitness);
    }
    swarm.best.candidate
}

/// About `total` clones. The nearer a candidate is to the best, the more it gets, and the less they change.
fn clones(search: &mut Search, memory: &[Point], best: &Candidate, total: usize) -> Vec<Vec<f32>> {
    let length = best.genes.len();
    let affinity = |point: &Point| {
        let differing = point.candidate.genes.iter().zip(&best.genes).filter(|(a, b)| a != b).count();
        1.0 / (1.0 + differing as f64 / length.max(1) as f64)
    };
    let affinities = memory.iter().map(affinity).collect_vec();
    let sum: f64 = affinities.iter().sum();
    let mut clones = Vec::new();
    for (point, affinity) in memory.iter().zip(affinities) {
        let changes = (1 + ((1.0 - affinity) * length as f64 / 5.0) as usize).min(length);
        for _ in 0..(total as f64 * affinity / sum).round() as usize {
            let mut position = point.position.clone();
            for index in sample(&mut search.rng, length, changes) {
                position[index] = search.rng.random::<f32>() * search.choices[index] as f32;
            }
            clones.push(position);
        }
    }
    clones
}
