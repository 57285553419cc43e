//! The first drafts: a few placements, each with the fleet and order that suit it best, and greedy ones.

use itertools::Itertools;

use super::aim::Score;
use super::draft::{Berth, Draft, Step};
use super::guide::{Guide, Taste};
use super::layout::{Layout, SiteWork};
use super::moves;
use super::packer::Packer;
use crate::api::Objective;
use crate::planner::builder::Way;

/// A draft that has been scored.
#[derive(Clone)]
pub struct Candidate {
    pub draft: Draft,
    pub score: Score,
}

/// The settings from which a draft is made for a layout.
#[derive(Clone, Copy, PartialEq)]
struct Recipe {
    /// With none, the packer grows the fleet.
    size: Option<Size>,
    taste: Taste,
    depth: f64,
    thrift: f64,
    way: Way,
}

/// A fleet that could do `margin` times the work in `span` seconds.
#[derive(Clone, Copy, PartialEq)]
struct Size {
    span: f64,
    margin: f64,
    /// A further margin, in full where a short lease costs little and not at all where it costs as much as a long one.
    boost: f64,
}

/// Whatever the budget, a layout gets about this many packings.
const LEAST_TRIES: u64 = 8;
const MOST_MARGIN: f64 = 50.0;
const DEPTHS: [f64; 5] = [0.0, 0.15, 0.5, 1.5, 100.0];
pub const THRIFTS: [f64; 5] = [0.0, 0.01, 0.05, 0.3, 2.0];

struct Sower<'a, 'p> {
    guide: &'a Guide<'a>,
    packer: &'p mut Packer<'a>,
    layout: &'p Layout,
    limit: u64,
    /// The most promising draft so far, and its recipe.
    best: Option<(Recipe, Candidate)>,
    /// The draft that would be the answer if nothing more were done.
    safest: Option<Candidate>,
    loads: Vec<SiteWork>,
}

/// The most promising and the best draft for `layout` that tuning one setting at a time finds within `budget`.
/// With none, only the size of the fleet is tuned.
pub fn sow<'a>(
    guide: &'a Guide<'a>,
    packer: &mut Packer<'a>,
    layout: &Layout,
    budget: u64,
) -> Vec<Candidate> {
    let way = if packer.aim.minimize == Objective::Time { Way::Fastest } else { Way::Cheapest };
    let mut sower = Sower {
        guide,
        limit: packer.work + budget.max(LEAST_TRIES * guide.packing_work),
        packer,
        layout,
        best: None,
        safest: None,
        loads: layout.loads(guide),
    };
    let recipe = Recipe { size: None, taste: Taste::Cheap, depth: 0.0, thrift: THRIFTS[1], way };
    match *layout {
        Layout::Greedy(thrift) => _ = sower.attempt(Recipe { thrift, ..recipe }),
        Layout::Placed { .. } => sower.size_fleet(recipe),
    }
    if budget > 0 {
        sower.tune();
    }
    sower.best.map(|(_, best)| best).into_iter().chain(sower.safest).collect()
}

impl Sower<'_, '_> {
    fn is_done(&self) -> bool {
        self.safest.as_ref().is_some_and(|best| {
            let grace = if self.packer.aim.miss(&best.score) > 0.0 {
                LEAST_TRIES * self.guide.packing_work
            } else {
                0
            };
            self.packer.work > self.limit + grace || self.packer.aim.is_reached(&best.score)
        })
    }

    fn tune(&mut self) {
        self.vary([Way::Cheapest, Way::Fastest, Way::Direct], |recipe, way| Recipe { way, ..recipe });
        self.vary(DEPTHS, |recipe, depth| Recipe { depth, ..recipe });
        if let Layout::Greedy(_) = self.layout {
            return;
        }
        self.vary(THRIFTS, |recipe, thrift| Recipe { thrift, ..recipe });
        let safe = Some(Taste::Safe).filter(|_| self.guide.cx.can_fail);
        for taste in [Taste::Cheap, Taste::Fast, Taste::Large].into_iter().chain(safe) {
            if let Some((recipe, _)) = self.best.as_ref().filter(|_| !self.is_done()) {
                self.size_fleet(Recipe { taste, ..*recipe });
            }
        }
        for step in [1.25_f64, 1.1, 1.1, 1.04] {
            self.vary(
                [(1.0 / step, 1.0), (step, 1.0), (1.0 / step, step.powi(4)), (1.0, step.powi(2))],
                |recipe, (margin, boost)| {
                    let scaled =
                        |size: Size| Size { margin: size.margin * margin, boost: size.boost * boost, ..size };
                    Recipe { size: recipe.size.map(scaled), ..recipe }
                },
            );
            self.vary([step.powi(-3), step.powi(3)], |recipe, factor| Recipe {
                depth: recipe.depth.max(0.05) * factor,
                ..recipe
            });
        }
        self.vary([0.0, 0.3, 3.0, 100.0], |recipe, thrift| Recipe { thrift, size: None, ..recipe });
    }

    fn vary<T>(&mut self, values: impl IntoIterator<Item = T>, change: impl Fn(Recipe, T) -> Recipe) {
        for value in values {
            if let Some(&(best, _)) = self.best.as_ref().filter(|_| !self.is_done()) {
                let recipe = change(best, value);
                if recipe != best {
                    self.attempt(recipe);
                }
            }
        }
    }

    /// Tries ever larger fleets, for as long as they do better.
    fn size_fleet(&mut self, recipe: Recipe) {
        let (guide, aim) = (self.guide, self.packer.aim);
        let alone =
            self.loads.iter().enumerate().filter(|(_, load)| load.cpu > 0.0).filter_map(|(site, load)| {
                let pool = *guide.ranked(site, recipe.taste, f64::INFINITY).first()?;
                Some(load.work / guide.power(pool) + guide.cx.problem.pools[pool].startup)
            });
        let allowed = (aim.deadline - guide.cx.start.now).max(guide.shortest);
        let unhurried = alone.fold(0.0, f64::max) + guide.shortest;
        let (mut size, mut growth) = (Size { span: unhurried.min(allowed), margin: 1.0, boost: 1.0 }, 1.06);
        let (mut fleet, mut best, mut failures) = (Vec::new(), None::<Score>, 0);
        while failures < 2 && size.margin < MOST_MARGIN && !self.is_done() {
            let larger = self.fleet(recipe.taste, size);
            if larger != fleet || best.is_none() {
                let score = self.attempt(Recipe { size: Some(size), ..recipe });
                let better = best.is_none_or(|best| aim.prefers(&score, &best));
                (best, failures) = if better { (Some(score), 0) } else { (best, failures + 1) };
                growth +=
                    if aim.minimize == Objective::Cost { aim.miss(&score).clamp(0.01, 0.2) } else { 0.1 };
            }
            fleet = larger;
            if size.span > guide.shortest && (size.span < allowed || aim.minimize == Objective::Time) {
                size.span = (size.span * 0.6).max(guide.shortest);
            } else {
                size.margin *= growth;
            }
        }
    }

    /// The open leases, and enough new instances for each site's work.
    fn fleet(&self, taste: Taste, Size { span, margin, boost }: Size) -> Vec<Berth> {
        let (guide, cx) = (self.guide, self.guide.cx);
        let mut fleet = Draft::new(cx, Vec::new(), Way::Direct, 0.0).fleet;
        for (site, load) in self.loads.iter().enumerate().filter(|(_, load)| load.cpu > 0.0) {
            let pools = guide.ranked(site, taste, span);
            let first = &cx.problem.pools[pools[0]];
            let margin = margin
                * boost
                    .powf(1.0 - first.price(first.startup) / first.price(span).max(f64::MIN_POSITIVE))
                    .min(MOST_MARGIN);
            let (mut work, mut cpu) = (margin * load.pressure(guide.window(pools[0], span)), load.cpu);
            let open = cx.start.leases.iter().filter(|lease| cx.machines[lease.pool].site == site);
            work -= open.clone().map(|lease| guide.power(lease.pool) * span).sum::<f64>();
            let mut chosen = Vec::new();
            let output = |pool| guide.power(pool) * guide.window(pool, span);
            for pool in pools {
                let left = cx.limits[pool] - open.clone().filter(|lease| lease.pool == pool).count();
                let count =
                    (work / output(pool)).min(cpu / cx.machines[pool].cpu).ceil().clamp(0.0, left as f64);
                chosen.extend(std::iter::repeat_n(pool, count as usize));
                (work, cpu) = (work - count * output(pool), cpu - count * cx.machines[pool].cpu);
            }
            // A large last instance can make some smaller ones needless.
            chosen.retain(|&pool| {
                let needless = work + output(pool) <= 0.0;
                work += if needless { output(pool) } else { 0.0 };
                !needless
            });
            fleet.extend(chosen.into_iter().rev().map(Berth::new));
        }
        fleet
    }

    fn attempt(&mut self, recipe: Recipe) -> Score {
        let (guide, aim) = (self.guide, self.packer.aim);
        let (sites, twins) = match self.layout {
            Layout::Placed { sites, twins } => (&sites[..], &twins[..]),
            Layout::Greedy(_) => (&[][..], &[][..]),
        };
        let steps = guide
            .order(recipe.depth)
            .into_iter()
            .map(|task| Step::new(task, sites.get(task).copied().flatten()));
        let mut draft = Draft::new(guide.cx, steps.collect(), recipe.way, recipe.thrift);
        draft.spares = twins.iter().map(|&(task, site)| Step::new(task, Some(site))).collect_vec();
        match recipe.size {
            Some(size) => draft.fleet = self.fleet(recipe.taste, size),
            None => draft.grow = true,
        }
        self.packer.work += 10 * draft.steps.len() as u64;
        let fleet = draft.fleet.clone();
        let mut score = self.packer.score(&mut draft);
        for _ in 1..Draft::MOST_RUNS {
            if !moves::insure(guide.cx, self.packer.schedule(), &mut draft, aim.reliability) {
                break;
            }
            draft.fleet.clone_from(&fleet);
            draft.runs_mut().for_each(Step::release);
            score = self.packer.score(&mut draft);
        }
        let mut split = draft.clone();
        if moves::split_at_pauses(guide.cx, &mut split) {
            let other = self.packer.score(&mut split);
            if aim.prefers(&other, &score) {
                (draft, score) = (split, other);
            }
        }
        draft.grow = false;
        if self.safest.as_ref().is_none_or(|safest| aim.prefers(&score, &safest.score)) {
            self.safest = Some(Candidate { draft: draft.clone(), score });
        }
        if self.best.as_ref().is_none_or(|(_, best)| aim.promise(&score) < aim.promise(&best.score)) {
            self.best = Some((recipe, Candidate { draft, score }));
        }
        score
    }
}
