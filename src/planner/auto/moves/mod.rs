//! The changes that annealing tries.

mod data;
mod edit;
mod pack;
mod polish;

use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

pub use self::data::insure;
use self::edit::Edit;
pub use self::polish::split_at_pauses;
use super::aim::{Aim, Score};
use super::draft::Draft;
use super::guide::Guide;
use super::packer::Offers;
use crate::model::SiteId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Changes fleets, sites and priorities, and lets the packer place the tasks of those sites afresh.
    Pack,
    /// Moves a few tasks between given instances, and leaves all others where they are.
    Polish,
}

/// Changes a draft, or gives `None` if it does not apply. A change need not be possible: the packer mends it.
type Move = fn(&mut Edit) -> Option<()>;

/// Draws moves for one walk.
pub struct Mover<'a> {
    guide: &'a Guide<'a>,
    offers: &'a Offers,
    aim: Aim,
    phase: Phase,
    only: Option<SiteId>,
    /// Each move as many times as its weight.
    moves: Vec<Move>,
    /// Where each task is among the steps of the current draft.
    positions: Vec<usize>,
    marks: Vec<bool>,
}

impl<'a> Mover<'a> {
    pub fn new(
        guide: &'a Guide<'a>,
        offers: &'a Offers,
        aim: Aim,
        phase: Phase,
        only: Option<SiteId>,
    ) -> Self {
        let own = match phase {
            Phase::Pack => pack::moves(aim.minimize),
            Phase::Polish => polish::moves(aim.minimize),
        };
        let weighted = own.into_iter().chain(data::moves(guide.cx, &aim));
        let moves = weighted.flat_map(|(change, weight)| std::iter::repeat_n(change, weight)).collect();
        let tasks = guide.cx.jobs.len();
        Self { guide, offers, aim, phase, only, moves, positions: vec![0; tasks], marks: vec![false; tasks] }
    }

    /// Makes `draft` the one that later changes start from.
    pub fn adopt(&mut self, draft: &mut Draft) {
        if self.phase == Phase::Polish {
            draft.sort_by_start();
        }
        draft.steps.iter().enumerate().for_each(|(index, step)| self.positions[step.task()] = index);
    }

    /// Makes one random change to a copy of the adopted draft.
    pub fn change(&mut self, draft: &mut Draft, score: &Score, rng: &mut Pcg64Mcg) -> Option<()> {
        let &change = self.moves.choose(rng)?;
        let Self { guide, offers, aim, phase, only, positions, marks, .. } = self;
        change(&mut Edit {
            cx: guide.cx,
            guide,
            offers,
            aim,
            phase: *phase,
            only: *only,
            positions,
            marks,
            draft,
            score,
            rng,
        })
    }
}
