//! The chart of the least cost at each deadline.

use itertools::Itertools;

use super::page::section;
use super::{Report, Subject, round_times, time_step};
use crate::model::words::{money, time};

const LEFT: f64 = 58.0;
const RIGHT: f64 = 540.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = 220.0;
/// Times that differ by more than this factor get a logarithmic axis.
const WIDE: f64 = 12.0;

impl Report {
    pub fn frontier(&self) -> String {
        if self.frontier.is_empty() {
            return String::new();
        }
        // The search is a heuristic, so the page's own plan may beat one of the frontier's.
        let planned = if let Subject::Plan(planned) = &self.subject { Some(&planned.0) } else { None };
        let points = self.frontier.iter().chain(planned).map(|plan| (plan.makespan, plan.cost.total()));
        let mut points = points.sorted_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))).collect_vec();
        points.dedup_by(|slower, kept| slower.1 >= kept.1);
        let (fastest, cheapest) = (points[0], points[points.len() - 1]);
        let has_ended = self.run().is_none_or(|run| run.phase == crate::api::Phase::Succeeded);
        let own = has_ended.then(|| (self.timeline().makespan, self.timeline().cost().total()));
        let all = || points.iter().chain(&own);
        let (first, last) =
            all().fold((f64::INFINITY, 1e-3_f64), |(low, high), it| (low.min(it.0), high.max(it.0)));
        let dearest = all().map(|point| point.1).fold(1e-9, f64::max);

        let is_wide = first > 0.0 && last > first * WIDE;
        let (first, last) = if is_wide { (first / 1.3, last * 1.3) } else { (0.0, last * 1.15) };
        let x = |seconds: f64| {
            LEFT + (RIGHT - LEFT) * if is_wide { (seconds / first).log(last / first) } else { seconds / last }
        };
        let unit = 10f64.powf((dearest / 4.0).log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|it| it * unit)
            .find(|step| step * 4.0 >= dearest)
            .unwrap_or(unit * 10.0);
        let steps = (dearest * 1.05 / step).ceil();
        let y = |cost: f64| BOTTOM - (BOTTOM - TOP) * cost / (step * steps);

        let mut shapes = String::new();
        for cost in (0..=steps as u32).map(|tick| f64::from(tick) * step) {
            let (y, decimals) = (y(cost), (-step.log10().floor()).max(0.0) as usize);
            shapes += &format!(
                "<path class=grid d=\"M{LEFT} {y:.1}H{RIGHT}\"/><text x={} y={y:.1} text-anchor=end>{cost:.decimals$}</text>",
                LEFT - 8.0
            );
        }
        let mut ticks = match is_wide {
            true => round_times().skip_while(|&at| at < first).take_while(|&at| at <= last).collect_vec(),
            false => (0..)
                .map(|tick| f64::from(tick) * time_step(last, 7.0))
                .take_while(|&at| at <= last)
                .collect(),
        };
        ticks.dedup_by(|next, kept| x(*next) - x(*kept) < 44.0);
        shapes.extend(ticks.iter().map(|&at| {
            format!("<text x={:.1} y={} text-anchor=middle>{}</text>", x(at), BOTTOM + 16.0, time(at))
        }));
        if let Some(at) =
            self.problem.goal.deadline.map(|it| it.seconds()).filter(|at| (first..last).contains(at))
        {
            shapes += &format!(
                "<path class=limit d=\"M{0:.1} {TOP}V{BOTTOM}\"/><text class=limit x={0:.1} y=10 text-anchor=middle>deadline</text>",
                x(at)
            );
        }
        // Between two points, only the faster plan is known to meet the deadline.
        let stairs =
            points.iter().map(|&(seconds, cost)| format!("H{:.1}V{:.1}", x(seconds), y(cost))).join("");
        let (start, line) =
            (x(fastest.0), format!("M{:.1} {:.1}{stairs}H{RIGHT}", x(fastest.0), y(fastest.1)));
        shapes +=
            &format!("<path class=area d=\"{line}V{BOTTOM}H{start:.1}z\"/><path class=curve d=\"{line}\"/>");
        let dot = |class: &str, radius: u8, (seconds, cost): (f64, f64)| {
            format!(
                "<circle class={class} r={radius} cx={:.1} cy={:.1}><title>{} in {}</title></circle>",
                x(seconds),
                y(cost),
                money(cost),
                time(seconds)
            )
        };
        shapes.extend(points.iter().map(|&point| dot("point", 4, point)));
        if let Some(own) = own {
            let title = if self.run().is_some() { "this run" } else { "this plan" };
            shapes += &format!(
                "{}<text class=own x={:.1} y={:.1} text-anchor=middle>{title}</text>",
                dot("own", 6, own),
                x(own.0),
                y(own.1) + 18.0
            );
        }

        let [fast, cheap] =
            [fastest, cheapest].map(|(seconds, cost)| format!("{} in {}", money(cost), time(seconds)));
        let note = match points.len() {
            1 => format!("The fastest plan found is also the cheapest: {fast}."),
            _ => format!("The fastest plan found costs {fast}, and the cheapest {cheap}."),
        };
        let drawing = format!(
            "<svg class=drawing role=img aria-label=\"{note}\" viewBox=\"0 0 560 246\">{shapes}</svg>"
        );
        section("frontier", "Cost against deadline", &note, &drawing)
    }
}
