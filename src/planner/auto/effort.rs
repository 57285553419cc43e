//! How much `auto` searches. Work is counted in steps of the builder, never in seconds, so that a plan can
//! be reproduced on any machine.

use super::guide::Guide;

/// The work of each lane that takes about a second.
const USUAL_WORK: f64 = 1.2e8;
/// Workflows with fewer tasks than this have so few plans that they get far less.
const FULL_SIZE: f64 = 25.0;
/// Workflows that could be over in fewer seconds than this get less, as planning would hold them up.
const FULL_SPAN: f64 = 40.0;
/// However large a workflow is, each lane can pack it about this many times.
const LEAST_PACKINGS: f64 = 70.0;
/// However small it is, each lane has this much work for each of its first few tasks.
const LEAST_WORK: f64 = 1.0e5;
const FEW_TASKS: f64 = 6.0;

/// The work of each lane.
pub fn budget(guide: &Guide, effort: f64) -> u64 {
    let (cx, tasks) = (guide.cx, guide.cx.tasks.len() as f64);
    let by_size =
        (USUAL_WORK * (tasks / FULL_SIZE).powi(7).min(1.0)).max(LEAST_PACKINGS * guide.packing_work as f64);
    // Polishing a plan whose runtimes are guesses gains nothing real.
    let known = cx.tasks.iter().filter(|&&task| !cx.problem.tasks[task].guessed).count() as f64 / tasks;
    let worth = known.min(guide.shortest / FULL_SPAN).clamp(0.01, 1.0);
    let is_under_way = cx.tasks.len() < cx.problem.tasks.len() || !cx.start.leases.is_empty();
    let work = by_size * worth * if is_under_way { 0.5 } else { 1.0 };
    (work.max(LEAST_WORK * tasks.min(FEW_TASKS)) * effort) as u64
}

/// The most work of each lane in a further search for a goal that was missed.
pub fn ceiling(effort: f64) -> u64 {
    (0.5 * USUAL_WORK * effort.sqrt()) as u64
}
