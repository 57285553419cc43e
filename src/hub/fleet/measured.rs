//! Smooths what runs measure at a site into what its status shows.

use crate::api::{Duration, Measured};

/// How far one run moves a figure towards its own.
const WEIGHT: f64 = 0.3;
/// One run counts as at most this many times slower than those before, so that no tenant spoils the others' plans.
const MOST_SLOWDOWN: f64 = 2.0;
/// A new status wakes every run, so a figure is shown anew only once it has moved by this share.
const NOTABLE: f64 = 0.1;
/// Differences of fewer seconds are noise.
const RESOLUTION: f64 = 0.002;

pub fn blend(known: &mut Measured, new: &Measured) {
    let time = |known: &mut Option<Duration>, new: Option<Duration>| {
        let Some(new) = new.map(Duration::seconds) else { return };
        let blended = known.map_or(new, |old| towards(old.seconds().max(RESOLUTION), new));
        *known = Some(Duration::rounded(blended));
    };
    time(&mut known.pod_start, new.pod_start);
    time(&mut known.task_overhead, new.task_overhead);
    for (origin, &mbps) in &new.inbound_mbps {
        let blended =
            known.inbound_mbps.get(origin).map_or(mbps, |old| towards(old.recip(), mbps.recip()).recip());
        known.inbound_mbps.insert(origin.clone(), (blended * 10.0).ceil() / 10.0);
    }
}

fn towards(old: f64, new: f64) -> f64 {
    old + WEIGHT * (new.min(old * MOST_SLOWDOWN) - old)
}

pub fn is_news(shown: &Measured, known: &Measured) -> bool {
    let moved = |shown: Option<f64>, known: f64| {
        shown.is_none_or(|shown| (known - shown).abs() > RESOLUTION.max(shown * NOTABLE))
    };
    let time = |shown: Option<Duration>, known: Option<Duration>| {
        known.is_some_and(|known| moved(shown.map(Duration::seconds), known.seconds()))
    };
    time(shown.pod_start, known.pod_start)
        || time(shown.task_overhead, known.task_overhead)
        || known
            .inbound_mbps
            .iter()
            .any(|(origin, &mbps)| moved(shown.inbound_mbps.get(origin).copied(), mbps))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(pod_start: f64, mbps: f64) -> Measured {
        let (pod_start, inbound_mbps) = (Some(Duration::rounded(pod_start)), [("east".into(), mbps)].into());
        Measured { pod_start, inbound_mbps, task_overhead: None }
    }

    #[test]
    fn one_slow_run_moves_a_figure_little_and_many_move_it_all_the_way() {
        let mut known = run(2.0, 1300.0);
        blend(&mut known, &run(600.0, 1.0));
        assert!(!is_news(&run(2.6, 1000.0), &known) && is_news(&run(2.0, 1300.0), &known), "{known:?}");
        (0..40).for_each(|_| blend(&mut known, &run(60.0, 100.0)));
        assert!(!is_news(&run(60.0, 100.0), &known), "{known:?}");
    }

    #[test]
    fn a_run_that_measured_nothing_changes_nothing() {
        let mut known = run(2.0, 1000.0);
        blend(&mut known, &Measured::default());
        assert_eq!(known, run(2.0, 1000.0));
    }
}
