//! Particle swarm optimisation. A coordinate in `[0, choices]` stands for the gene that is its floor.

use itertools::izip;
use rand::RngExt;
use rayon::prelude::*;

use super::{Candidate, Fitness, Gene, Score, Search};

#[derive(Clone, Copy)]
pub struct Motion {
    /// ω in the first iteration and in the last. It changes linearly.
    pub inertia: (f64, f64),
    /// c1, towards the particle's own best position.
    pub own_pull: f64,
    /// c2, towards the swarm's.
    pub swarm_pull: f64,
}

/// A position, and the candidate that it stands for.
#[derive(Clone)]
pub(super) struct Point {
    pub position: Vec<f32>,
    pub candidate: Candidate,
}

impl Point {
    fn new(position: Vec<f32>, choices: &[Gene], fitness: &impl Fitness) -> Self {
        let genes: Vec<_> =
            position.iter().zip(choices).map(|(&x, &count)| (x as Gene).min(count - 1)).collect();
        Self { position, candidate: Candidate { score: fitness(&genes), genes } }
    }

    pub fn score(&self) -> Score {
        self.candidate.score
    }
}

pub(super) struct Particle {
    pub now: Point,
    velocity: Vec<f32>,
    /// Its best point, once it has left it.
    best: Option<Point>,
}

pub(super) struct Swarm {
    pub particles: Vec<Particle>,
    pub best: Point,
}

pub(super) fn random_position(search: &mut Search) -> Vec<f32> {
    search.choices.iter().map(|&count| search.rng.random::<f32>() * count as f32).collect()
}

impl Swarm {
    pub fn new(search: &mut Search, size: usize, fitness: &impl Fitness) -> Self {
        let best = Point::new(random_position(search), &search.choices, fitness);
        let first = Particle::at_rest(best.clone());
        let mut swarm = Self { particles: vec![first], best };
        swarm.add((1..size).map(|_| random_position(search)).collect(), search, fitness);
        swarm
    }

    /// Adds particles that are at rest, each its own best.
    pub fn add(&mut self, positions: Vec<Vec<f32>>, search: &Search, fitness: &impl Fitness) {
        let points = positions.into_par_iter().map(|position| Point::new(position, &search.choices, fitness));
        self.particles.par_extend(points.map(Particle::at_rest));
        self.note_best();
    }

    /// Moves every particle once, in iteration `round` of `rounds`.
    pub fn step(
        &mut self,
        search: &mut Search,
        motion: Motion,
        round: usize,
        rounds: usize,
        fitness: &impl Fitness,
    ) {
        let (first, last) = motion.inertia;
        let inertia = (first + (last - first) * round as f64 / (rounds - 1).max(1) as f64) as f32;
        let moved =
            self.particles.iter_mut().map(|particle| particle.advance(search, motion, inertia, &self.best));
        let positions: Vec<_> = moved.collect();
        self.particles.par_iter_mut().zip(positions).for_each(|(particle, position)| {
            let left = std::mem::replace(&mut particle.now, Point::new(position, &search.choices, fitness));
            particle.best = Some(particle.best.take().unwrap_or(left))
                .filter(|best| best.score() <= particle.now.score());
        });
        self.note_best();
    }

    fn note_best(&mut self) {
        for particle in &self.particles {
            if particle.now.score() < self.best.score() {
                self.best = particle.now.clone();
            }
        }
    }
}

impl Particle {
    fn at_rest(now: Point) -> Self {
        Self { velocity: vec![0.0; now.position.len()], now, best: None }
    }

    /// Updates the velocity, and returns the position that it leads to.
    fn advance(&mut self, search: &mut Search, motion: Motion, inertia: f32, leader: &Point) -> Vec<f32> {
        let own = self.best.as_ref().unwrap_or(&self.now);
        let coordinates =
            izip!(&self.now.position, &mut self.velocity, &own.position, &leader.position, &search.choices);
        let advance = |(x, velocity, own, leader, count): (&f32, &mut f32, &f32, &f32, &Gene)| {
            let pull = motion.own_pull as f32 * search.rng.random::<f32>() * (own - x)
                + motion.swarm_pull as f32 * search.rng.random::<f32>() * (leader - x);
            let range = *count as f32;
            *velocity = (inertia * *velocity + pull).clamp(-range / 2.0, range / 2.0);
            (x + *velocity).clamp(0.0, range)
        };
        coordinates.map(advance).collect()
    }
}

pub fn fly(
    search: &mut Search,
    size: usize,
    rounds: usize,
    motion: Motion,
    fitness: &impl Fitness,
) -> Candidate {
    let mut swarm = Swarm::new(search, size, fitness);
    for round in search.rounds(rounds) {
        swarm.step(search, motion, round, rounds, fitness);
    }
    swarm.best.candidate
}
