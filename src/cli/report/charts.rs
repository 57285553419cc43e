//! Where the money goes: by DataCenter, by link, and against the plan.

use std::collections::BTreeMap;

use indicatif::HumanBytes;
use itertools::Itertools;

use super::gantt::{Gantt, STEPS};
use super::page::section;
use super::{Report, percent, text};
use crate::model::words::{count, money, time};
use crate::model::{Cost, Flow, GIB, Standing, Stint, Timeline};
use crate::run::Chronicle;

/// The links that the diagram has room for. The table has all.
const DRAWN_LINKS: usize = 12;

fn kinds(cost: Cost) -> [(&'static str, f64); 3] {
    [("compute", cost.compute), ("transfer", cost.transfer), ("storage", cost.storage)]
}

fn bar(class: &str, part: f64, whole: f64) -> String {
    format!("<i class={class} style=\"width:{}\"></i>", percent(part, whole))
}

fn table(head: &str, rows: impl Iterator<Item = String>) -> String {
    format!("<div class=scroll><table><thead><tr>{head}<tbody>{}</table></div>", rows.format(""))
}

impl Report {
    pub fn breakdown(&self) -> String {
        let timeline = self.timeline();
        let dearest =
            timeline.costs.iter().sorted_by(|a, b| b.1.total().total_cmp(&a.1.total())).collect_vec();
        let (most, total) = (dearest.first().map_or(0.0, |it| it.1.total()), timeline.cost());
        let stack =
            |cost: Cost, whole: f64| kinds(cost).map(|(kind, amount)| bar(kind, amount, whole)).concat();
        let amounts = |cost: Cost| {
            format!(
                "{}<td><b>{}</b>",
                kinds(cost).map(|it| format!("<td>{}", money(it.1))).concat(),
                money(cost.total())
            )
        };
        let rows = dearest.iter().map(|&(site, &cost)| {
            format!("<tr><th>{}<td class=plot><div>{}</div>{}", text(site), stack(cost, most), amounts(cost))
        });
        let keys = kinds(total).map(|(kind, amount)| {
            format!(
                "<li><i class={kind}></i>{kind} <b>{:.0}%</b>",
                amount / total.total().max(f64::MIN_POSITIVE) * 100.0
            )
        });
        let body = format!(
            "<div class=stack>{}</div><ul class=legend>{}</ul>{}",
            stack(total, total.total()),
            keys.concat(),
            table(
                "<th>DataCenter<td><td>Compute<td>Transfer<td>Storage<td>Total",
                rows.chain([format!("<tr class=sum><th>All<td>{}", amounts(total))])
            )
        );
        section("", "Cost breakdown", "A copy is charged to the DataCenter that sends it.", &body)
    }

    pub fn flows(&self) -> String {
        let timeline = self.timeline();
        if timeline.flows.is_empty() {
            return section("", "Data flows", "No data is copied between DataCenters.", "");
        }
        let copies = timeline.copies.iter().counts_by(|copy| copy.place);
        let dearest = timeline
            .flows
            .iter()
            .enumerate()
            .sorted_by(|(_, a), (_, b)| b.cost.total_cmp(&a.cost).then(b.bytes.cmp(&a.bytes)))
            .collect_vec();
        let rows = dearest.iter().map(|(index, flow)| {
            let price = money(flow.cost / (flow.bytes.max(1) as f64 / GIB));
            let (from, to, datasets) = (text(&flow.from), text(&flow.to), copies.get(index).unwrap_or(&0));
            format!(
                "<tr><th>{from} → {to}<td>{datasets}<td>{}<td>{price}<td><b>{}</b>",
                HumanBytes(flow.bytes),
                money(flow.cost)
            )
        });
        let body = ribbons(&dearest.iter().take(DRAWN_LINKS).map(|it| it.1).collect_vec())
            + &table("<th>Link<td>Datasets<td>Size<td>Per GiB<td>Cost", rows);
        let some =
            (dearest.len() > DRAWN_LINKS).then(|| format!(" The {DRAWN_LINKS} dearest links are drawn."));
        section(
            "",
            "Data flows",
            &format!("From left to right, as wide as their bytes.{}", some.unwrap_or_default()),
            &body,
        )
    }

    /// What a plan's instances spend their time on.
    pub fn steps(&self, gantt: &Gantt) -> String {
        let (timeline, tasks) = (self.timeline(), &self.problem.tasks);
        let work = |run: &Stint| (run.end - run.start) * tasks[run.item].cpu as f64;
        let all: f64 = timeline.runs.iter().map(work).sum();
        let by_step = timeline.runs.iter().into_group_map_by(|run| gantt.step_of[run.item]);
        let rows = by_step.iter().sorted_by_key(|(step, _)| **step).map(|(&step, runs)| {
            let share = bar(&format!("s{step}"), runs.iter().copied().map(work).sum(), all);
            let mean = time(runs.iter().map(|run| run.end - run.start).sum::<f64>() / runs.len() as f64);
            let sites =
                runs.iter().map(|run| &timeline.machines[run.place].data_center).unique().collect_vec();
            let sites = if let [site] = sites[..] { text(site) } else { count(sites.len(), "DataCenter") };
            let name = text(gantt.steps.get(step).unwrap_or(&"other tasks"));
            format!("<tr><th>{name}<td class=plot><div>{share}</div><td>{}<td>{mean}<td>{sites}", runs.len())
        });
        let body = table("<th>Step<td><td>Tasks<td>Mean time<td>Where", rows);
        section("", "Steps", "Tasks by name, and each step's share of the CPU time.", &body)
    }
}

pub fn comparison(run: &Chronicle, gantt: &Gantt) -> String {
    let row = |title: &str, planned: f64, actual: f64, show: fn(f64) -> String| {
        let bars = [("before", planned), ("after", actual)]
            .map(|(class, it)| format!("<div>{}</div>", bar(class, it, planned.max(actual))));
        let change = crate::cli::output::change(planned, actual).unwrap_or_default();
        format!(
            "<tr><th>{title}<td class=\"plot pair\">{}<td>{}<td><b>{}</b><td>{change}",
            bars.concat(),
            show(planned),
            show(actual)
        )
    };
    let seconds = |seconds| time(seconds).to_string();
    let (planned, actual) = (run.spent_before + run.planned.cost(), run.actual.cost());
    let mut rows = vec![
        row("Time", run.planned.makespan, run.actual.makespan, seconds),
        row("Cost", planned.total(), actual.total(), money),
    ];
    rows.extend(
        kinds(planned)
            .iter()
            .zip(kinds(actual))
            .map(|(planned, actual)| row(&format!("<span>{}</span>", actual.0), planned.1, actual.1, money)),
    );

    let lengths = |timeline: &Timeline, standing| -> BTreeMap<_, _> {
        timeline
            .runs
            .iter()
            .filter(|run| run.standing == standing)
            .map(|run| (run.item, run.end - run.start))
            .collect()
    };
    let (planned, mut sums) = (lengths(&run.planned, Standing::Planned), [(0, 0.0, 0.0); STEPS + 1]);
    for (task, actual) in lengths(&run.actual, Standing::Done) {
        let sum = &mut sums[gantt.step_of[task]];
        planned.get(&task).inspect(|&planned| *sum = (sum.0 + 1, sum.1 + planned, sum.2 + actual));
    }
    for (step, (tasks, planned, actual)) in gantt.steps.iter().zip(sums).filter(|(_, sum)| sum.0 > 0) {
        rows.push(row(
            &format!("{} <small>{}</small>", text(step), count(tasks, "task")),
            planned / tasks as f64,
            actual / tasks as f64,
            seconds,
        ));
    }
    let mut note = "Steps show the mean time of a task, staging included.".to_owned();
    note.extend((run.replans > 0).then(|| {
        format!(" The plan is the last of {}, and holds only the work that then remained.", run.replans + 1)
    }));
    note.extend((!run.phase.is_final()).then_some(" The run has not ended."));
    section(
        "",
        "Planned against actual",
        &note,
        &table("<th><td><td>Planned<td>Actual<td>Change", rows.into_iter()),
    )
}

/// Senders on the left, receivers on the right, and a ribbon for each flow.
fn ribbons(flows: &[&Flow]) -> String {
    const LEFT: f64 = 120.0;
    const RIGHT: f64 = 440.0;
    const GAP: f64 = 16.0;
    let bytes: f64 = flows.iter().map(|flow| flow.bytes as f64).sum();
    let width = |flow: &Flow| (flow.bytes as f64 / bytes.max(1.0) * 90.0).max(2.0);
    let senders = flows.iter().map(|flow| &flow.from).sorted().dedup().collect_vec();
    let (mut shapes, mut middles, mut height) = (String::new(), vec![[0.0; 2]; flows.len()], 0.0_f64);
    for (side, (x, anchor)) in [(LEFT - 8.0, "end"), (RIGHT + 8.0, "start")].into_iter().enumerate() {
        let end = |index: usize, side: usize| [&flows[index].from, &flows[index].to][side];
        let mut y = GAP / 2.0;
        let in_order = (0..flows.len()).sorted_by_key(|&index| (end(index, side), end(index, 1 - side)));
        for (site, group) in &in_order.chunk_by(|&index| end(index, side)) {
            let top = y;
            for index in group {
                middles[index][side] = y + width(flows[index]) / 2.0;
                y += width(flows[index]);
            }
            let (edge, name) = (if side == 0 { LEFT - 4.0 } else { RIGHT }, text(site));
            shapes += &format!(
                "<rect class=node x={edge} y={top:.1} width=4 height={:.1} /><text x={x} y={:.1} text-anchor={anchor}>{name}</text>",
                y - top,
                (top + y) / 2.0
            );
            y += GAP;
        }
        height = height.max(y - GAP / 2.0);
    }
    for (flow, [from, to]) in flows.iter().zip(middles) {
        let (colour, middle) =
            (senders.iter().position(|&it| *it == flow.from).unwrap_or(0) % STEPS, (LEFT + RIGHT) / 2.0);
        shapes += &format!(
            "<path class=\"ribbon s{colour}\" stroke-width={:.1} d=\"M{LEFT} {from:.1}C{middle} {from:.1} {middle} {to:.1} {RIGHT} {to:.1}\"><title>{} → {}\n{} for {}</title></path>",
            width(flow),
            text(&flow.from),
            text(&flow.to),
            HumanBytes(flow.bytes),
            money(flow.cost)
        );
    }
    format!(
        "<svg class=drawing role=img aria-label=\"Data flows\" viewBox=\"0 0 560 {height:.0}\">{shapes}</svg>"
    )
}
