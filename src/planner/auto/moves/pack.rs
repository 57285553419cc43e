//! Moves that change what the packer is given, and have it pack the sites concerned afresh.

use rand::RngExt;
use rand::seq::IndexedRandom;

use super::{Edit, Move};
use crate::api::Objective;
use crate::model::SiteId;
use crate::planner::auto::draft::{Berth, Step};
use crate::planner::auto::seeds::THRIFTS;

/// Each move with its weight, which differs between the search for cost and that for time.
pub(super) fn moves(minimize: Objective) -> Vec<(Move, usize)> {
    let weighted: [(Move, usize, usize); 15] = [
        (add, 4, 3),
        (remove, 8, 2),
        (replace, 8, 3),
        (close, 10, 0),
        (open, 6, 0),
        (reorder, 13, 30),
        (exchange, 7, 10),
        (reprioritise, 5, 2),
        (rethink, 2, 2),
        (migrate, 14, 14),
        (roam, 0, 30),
        (disperse, 6, 0),
        (resize, 6, 2),
        (|edit| add(edit).and_then(|()| remove(edit)), 6, 2),
        (unclose, 2, 0),
    ];
    weighted
        .map(|(change, cost, time)| (change, if minimize == Objective::Cost { cost } else { time }))
        .into()
}

fn busy_site(edit: &mut Edit) -> SiteId {
    let index = edit.pressing_step();
    edit.draft.steps[index].site()
}

fn add(edit: &mut Edit) -> Option<()> {
    let site = busy_site(edit);
    let pool = edit.spare_pool(site)?;
    let model = edit.berth_at(site).filter(|_| edit.chance(0.5)).map(|berth| edit.draft.fleet[berth]);
    edit.draft.fleet.push(Berth { pool, ..model.unwrap_or(Berth::new(pool)) });
    edit.repack(site)
}

fn remove(edit: &mut Edit) -> Option<()> {
    let berth = edit.own_berth()?;
    let site = edit.site_of(berth);
    edit.draft.retain_berths(edit.cx, |other| other != berth);
    if edit.chance(0.5) {
        clear_closings(edit, site);
    }
    edit.repack(site)
}

fn clear_closings(edit: &mut Edit, site: SiteId) {
    let berths = edit.draft.fleet.iter_mut().filter(|berth| edit.cx.machines[berth.pool].site == site);
    berths.for_each(|berth| berth.closes = f64::INFINITY);
}

fn unclose(edit: &mut Edit) -> Option<()> {
    let berth = edit.below(edit.draft.fleet.len());
    edit.draft.fleet[berth].closes.is_finite().then(|| edit.draft.fleet[berth].closes = f64::INFINITY)?;
    edit.repack(edit.site_of(berth))
}

/// Puts instances of another pool, of about the same power together, in place of one or several.
fn replace(edit: &mut Edit) -> Option<()> {
    let berth = edit.own_berth()?;
    let (old, site) = (edit.draft.fleet[berth], edit.site_of(berth));
    let pool = edit.spare_pool(site).filter(|&pool| pool != old.pool)?;
    let ratio = edit.guide.power(pool) / edit.guide.power(old.pool);
    let count = |edit: &mut Edit, exact: f64| match edit.chance(0.5) {
        true => (exact + edit.rng.random::<f64>()) as usize,
        false => 1 + edit.below(exact.ceil() as usize),
    };
    let (mut fewer, more) = if ratio > 1.0 { (count(edit, ratio), 1) } else { (1, count(edit, 1.0 / ratio)) };
    let pools: Vec<_> = edit.draft.fleet.iter().map(|berth| berth.pool).collect();
    fewer -= 1;
    edit.draft.retain_berths(edit.cx, |other| {
        let also = other != berth && pools[other] == old.pool && fewer > 0;
        fewer -= usize::from(also);
        other != berth && !also
    });
    let left = edit.cx.limits[pool].saturating_sub(pools.iter().filter(|&&other| other == pool).count());
    edit.draft.fleet.extend(std::iter::repeat_n(Berth { pool, ..old }, more.min(left)));
    edit.repack(site)
}

/// Gives a site a new fleet of about the same power, taking pools in order of preference.
fn resize(edit: &mut Edit) -> Option<()> {
    let site = busy_site(edit);
    let (guide, cx, pools) = (edit.guide, edit.cx, edit.offers.at(site).choose(edit.rng)?);
    let stays: Vec<_> = (0..edit.draft.fleet.len()).map(|berth| edit.site_of(berth) != site).collect();
    let total = |fleet: &[Berth]| fleet.iter().map(|berth| guide.power(berth.pool)).sum::<f64>();
    let before = total(&edit.draft.fleet);
    edit.draft.retain_berths(cx, |berth| stays[berth]);
    let mut power =
        (before - total(&edit.draft.fleet)) * (1.0 + 0.7 * edit.rng.random_range(-1.0..1.0_f64).powi(3));
    for &pool in pools {
        let left =
            cx.limits[pool].saturating_sub(cx.start.leases.iter().filter(|lease| lease.pool == pool).count());
        let count = ((power / guide.power(pool) + edit.rng.random::<f64>()).max(0.0) as usize).min(left);
        edit.draft.fleet.extend(std::iter::repeat_n(Berth::new(pool), count));
        power -= count as f64 * guide.power(pool);
    }
    edit.repack(site)
}

fn close(edit: &mut Edit) -> Option<()> {
    let berth = edit.below(edit.draft.fleet.len());
    edit.close_earlier(berth)?;
    spread(edit, berth, |other, model| other.closes = model.closes)
}

fn open(edit: &mut Edit) -> Option<()> {
    let berth = edit.own_berth()?;
    edit.reopen(berth)?;
    spread(edit, berth, |other, model| other.opens = model.opens)
}

/// Sometimes gives the change to `berth` to the later ones of its site too.
fn spread(edit: &mut Edit, berth: usize, copy: fn(&mut Berth, Berth)) -> Option<()> {
    let (site, model) = (edit.site_of(berth), edit.draft.fleet[berth]);
    let count = if edit.chance(0.3) { edit.draft.fleet.len() } else { 0 };
    let others =
        edit.draft.fleet[berth..].iter_mut().filter(|other| edit.cx.machines[other.pool].site == site);
    others.take(count).for_each(|other| copy(other, model));
    edit.repack(site)
}

fn reorder(edit: &mut Edit) -> Option<()> {
    let from = edit.pressing_step();
    let (site, to) = (edit.draft.steps[from].site(), edit.near(from));
    edit.shift(from, to);
    edit.repack(site)
}

fn exchange(edit: &mut Edit) -> Option<()> {
    let first = edit.pressing_step();
    let (second, site) = (edit.near(first), edit.draft.steps[first].site());
    let within = |(low, high), index| (low..=high).contains(&index);
    let is_free = within(edit.leeway(first), second) && within(edit.leeway(second), first);
    (is_free && first != second && edit.draft.steps[second].site() == site)
        .then(|| edit.draft.steps.swap(first, second))?;
    edit.repack(site)
}

/// Starts again from another blend of urgency and depth.
fn reprioritise(edit: &mut Edit) -> Option<()> {
    if edit.chance(0.3) {
        edit.draft.sort_by_start();
    } else {
        let order = edit.guide.order(10_f64.powf(edit.rng.random_range(-2.0..1.0)));
        edit.draft.steps = order.into_iter().map(|task| edit.draft.steps[edit.positions[task]]).collect();
    }
    edit.draft.runs_mut().for_each(Step::release);
    Some(())
}

fn rethink(edit: &mut Edit) -> Option<()> {
    edit.draft.thrift = THRIFTS.choose(edit.rng)? * edit.rng.random_range(0.5..2.0);
    let site = busy_site(edit);
    edit.repack(site)
}

/// Sends a cluster to another site, and perhaps some of the fleet with it.
fn migrate(edit: &mut Edit) -> Option<()> {
    let cluster = edit.cluster();
    let member = edit.draft.steps[*cluster.choose(edit.rng)?];
    let (from, to) = (member.site(), edit.other_site(member.task())?);
    let mut work = 0.0;
    for index in cluster {
        let step = &mut edit.draft.steps[index];
        if edit.cx.sites_for(step.task()).contains(to) {
            work += edit.guide.work(step.task());
            step.send(Some(to));
        }
    }
    let (span, share) = (edit.score.span, edit.rng.random::<f64>());
    let output = |edit: &Edit, pool| edit.guide.power(pool) * edit.guide.window(pool, span);
    let mut gained = work * 2.0 * share;
    while let Some(pool) = edit.spare_pool(to).filter(|&pool| gained > output(edit, pool) * 0.5) {
        gained -= output(edit, pool);
        edit.add_berth(pool);
    }
    let mut lost = work * 2.0 * edit.rng.random::<f64>();
    let outputs: Vec<_> = (0..edit.draft.fleet.len())
        .map(|berth| (edit.site_of(berth), output(edit, edit.draft.fleet[berth].pool)))
        .collect();
    edit.draft.retain_berths(edit.cx, |berth| {
        let goes = outputs[berth].0 == from && lost > outputs[berth].1 * 0.5;
        lost -= if goes { outputs[berth].1 } else { 0.0 };
        !goes
    });
    edit.repack(from).and(edit.repack(to))
}

/// Lets the later tasks of one instance go wherever they add least, such as into time that is paid for.
pub(super) fn disperse(edit: &mut Edit) -> Option<()> {
    let (berth, only) = (edit.own_berth()?, edit.only);
    let from = if edit.chance(0.3) {
        f64::NEG_INFINITY
    } else {
        edit.close_earlier(berth).map(|()| edit.draft.fleet[berth].closes)?
    };
    edit.draft.runs_mut().filter(|run| run.berth() == berth && run.end > from).for_each(|run| run.send(only));
    edit.draft.retain_berths(edit.cx, |other| other != berth || from.is_finite());
    Some(())
}

/// Moves a task in the order, and lets those from there on go to any site.
fn roam(edit: &mut Edit) -> Option<()> {
    let from = edit.pressing_step();
    let (to, only) = (edit.near(from), edit.only);
    edit.shift(from, to);
    let count = if edit.chance(0.5) { usize::MAX } else { 2 + edit.small(edit.draft.steps.len()) };
    edit.draft.steps[from.min(to)..].iter_mut().take(count).for_each(|step| step.send(only));
    Some(())
}
