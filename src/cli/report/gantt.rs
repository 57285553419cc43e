//! The Gantt chart. Positions are percentages, so that a style sheet alone can zoom it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};

use indicatif::HumanBytes;
use itertools::Itertools;

use super::page::section;
use super::{Report, percent, text, time_step};
use crate::model::words::{count, money, time};
use crate::model::{Problem, Standing, Stint, Timeline};

/// As many as the style sheet has colours for. Further steps share one.
pub const STEPS: usize = 8;
const ZOOMS: [u32; 3] = [1, 4, 16];
/// In pixels: what all lanes together aim for, and the bounds on one.
const HEIGHT: f64 = 620.0;
const THINNEST: f64 = 0.2;
const THICKEST: f64 = 20.0;
/// A lower bar has no room for its name.
const LEGIBLE: f64 = 14.0;
/// About how many letters fit across the chart.
const LETTERS: f64 = 130.0;
/// With more bars, gaps between them would wash out their colours, and hide thin ones, until the chart is zoomed.
const CROWD: usize = 1500;
/// Further copies at once over one link are drawn on top of each other.
const COPY_LANES: usize = 3;

pub struct Gantt<'a> {
    report: &'a Report,
    /// The steps that take the most time, in the order of the Workflow.
    pub steps: Vec<&'a str>,
    /// For each task, an index into `steps`, or `STEPS`.
    pub step_of: Vec<usize>,
    /// The seconds that the chart's width stands for.
    span: f64,
}

/// A name up to its first number: `align` for `align-17`, and `mProject` for `mProject_ID0001`.
fn stem(name: &str) -> &str {
    let Some((head, _)) = name.split_once(|c: char| c.is_ascii_digit()) else { return name };
    Some(head.trim_end_matches("_ID").trim_end_matches(['-', '_', '.', ' ']))
        .filter(|it| !it.is_empty())
        .unwrap_or(name)
}

/// The stints of one place, each in the first lane that is free.
struct Track<'a> {
    stints: Vec<(usize, &'a Stint)>,
    lanes: usize,
}

fn tracks(stints: &[Stint], places: usize, most_lanes: usize) -> Vec<Track<'_>> {
    let mut by_place = stints.iter().into_group_map_by(|stint| stint.place);
    let track = |place| {
        let (mut busy, mut free, mut lanes) = (BinaryHeap::new(), BTreeSet::new(), 0);
        let in_order = by_place
            .remove(&place)
            .unwrap_or_default()
            .into_iter()
            .sorted_by(|a, b| a.start.total_cmp(&b.start));
        let millis = |seconds: f64| (seconds * 1e3).round() as i64;
        let stints = in_order.map(|stint| {
            while let Some(&Reverse((_, lane))) =
                busy.peek().filter(|Reverse((end, _))| *end <= millis(stint.start))
            {
                busy.pop();
                free.insert(lane);
            }
            let lane = free.pop_first().unwrap_or(lanes);
            lanes = lanes.max(lane + 1);
            busy.push(Reverse((millis(stint.end), lane)));
            (lane % most_lanes, stint)
        });
        Track { stints: stints.collect(), lanes: lanes.clamp(1, most_lanes) }
    };
    (0..places).map(track).collect()
}

impl<'a> Gantt<'a> {
    pub fn new(report: &'a Report) -> Self {
        let Problem { tasks, order, goal, .. } = &report.problem;
        let seconds = tasks.iter().map(|task| (stem(&task.name), task.runtime)).into_grouping_map().sum();
        let longest = seconds
            .iter()
            .sorted_by(|a, b| b.1.total_cmp(a.1).then(a.0.cmp(b.0)))
            .take(STEPS)
            .map(|it| *it.0)
            .collect_vec();
        let steps = order
            .iter()
            .map(|&task| stem(&tasks[task].name))
            .filter(|it| longest.contains(it))
            .unique()
            .collect_vec();
        let step_of =
            tasks.iter().map(|task| steps.iter().position(|&step| step == stem(&task.name)).unwrap_or(STEPS));

        let timelines = || [report.timeline()].into_iter().chain(report.run().map(|run| &run.planned));
        let ends = timelines()
            .flat_map(|it| it.runs.iter().chain(&it.copies).map(|stint| stint.end).chain([it.makespan]));
        let end = ends.fold(1e-3, f64::max);
        let near_deadline = goal.deadline.map(|it| it.seconds()).filter(|&deadline| deadline < end * 1.3);
        Self { report, step_of: step_of.collect(), steps, span: end.max(near_deadline.unwrap_or(0.0)) * 1.02 }
    }

    pub fn section(&self) -> String {
        let choice = |group: &str, id: &str, title: &str, first: bool| {
            format!(
                "<input type=radio name={group} id={id}{}><label for={id}>{title}</label>",
                if first { " checked" } else { "" }
            )
        };
        let mut body =
            ZOOMS.map(|zoom| choice("zoom", &format!("zoom{zoom}"), &format!("{zoom}×"), zoom == 1)).concat();
        let mut charts = self.chart("first", self.report.timeline());
        if let Some(run) = self.report.run() {
            body +=
                &(choice("view", "actual", "Actual", true) + &choice("view", "planned", "Planned", false));
            charts += &self.chart("second", &run.planned);
        }
        let has_failures = self.report.timeline().runs.iter().any(|run| run.standing == Standing::Failed);
        let failed = if has_failures { "<li><i class=failed></i>failed" } else { "" };
        let others = self.step_of.contains(&STEPS).then_some((STEPS, &"other tasks"));
        let keys = self
            .steps
            .iter()
            .enumerate()
            .chain(others)
            .map(|(step, name)| format!("<li><i class=s{step}></i>{}", text(name)));
        body += &format!(
            "<ul class=legend>{}{failed}<li><i class=copy></i>copy<li><i class=held></i>instance</ul>{charts}",
            keys.format("")
        );
        section(
            "gantt",
            "Schedule",
            "By DataCenter, pool and instance. Point at a bar for its name and times.",
            &body,
        )
    }

    fn chart(&self, class: &str, timeline: &Timeline) -> String {
        let machines = tracks(&timeline.runs, timeline.machines.len(), usize::MAX);
        let flows = tracks(&timeline.copies, timeline.flows.len(), COPY_LANES);
        let lane = (HEIGHT / machines.iter().map(|track| track.lanes).sum::<usize>() as f64)
            .clamp(THINNEST, THICKEST);
        let crowded = if timeline.runs.len() > CROWD { " crowded" } else { "" };
        let mut rows = HashMap::<&str, String>::new();
        for (flow, track) in timeline.flows.iter().zip(&flows).sorted_by_key(|(flow, _)| &flow.from) {
            let note = format!("{} · {}", HumanBytes(flow.bytes), money(flow.cost));
            let bars = self.bars(track, (0.0, 1.0), false, |item| {
                ("copy".into(), &self.report.problem.datasets[item].name)
            });
            *rows.entry(&flow.to).or_default() +=
                &row(&format!("from {}", text(&flow.from)), &note, 12.0, "", &bars);
        }
        let pools =
            timeline.machines.iter().zip(&machines).into_group_map_by(|(it, _)| (&it.data_center, &it.pool));
        for ((site, pool), members) in pools.into_iter().sorted_by_key(|(names, _)| *names) {
            let gap = (lane / 2.0).clamp(1.0, 5.0).min(HEIGHT / machines.len() as f64);
            let height = members.iter().map(|(_, track)| track.lanes as f64 * lane + gap).sum::<f64>() - gap;
            let (mut top, mut bars) = (0.0, String::new());
            for (number, (machine, track)) in members.iter().enumerate() {
                let band = (top / height, track.lanes as f64 * lane / height);
                let title = format!(
                    "{} {}: {}, {}",
                    text(pool),
                    number + 1,
                    count(track.stints.len(), "task"),
                    money(machine.cost)
                );
                bars.extend(machine.held.iter().map(|&times| {
                    format!("<rect class=held {}><title>{title}</title></rect>", self.place(times, band))
                }));
                let tasks = &self.report.problem.tasks;
                bars += &self.bars(track, band, lane >= LEGIBLE, |item| {
                    (format!("s{}", self.step_of[item]), &tasks[item].name)
                });
                top += track.lanes as f64 * lane + gap;
            }
            let cost: f64 = members.iter().map(|(machine, _)| machine.cost).sum();
            let note = format!("{} · {}", count(members.len(), "instance"), money(cost));
            *rows.entry(site).or_default() +=
                &row(&text(pool), &note, height, if lane >= 4.0 { "roomy" } else { "" }, &bars);
        }

        let deadline =
            self.report.problem.goal.deadline.map(|it| it.seconds()).filter(|&deadline| deadline < self.span);
        let deadline = deadline.map(|at| {
            format!(
                "<div class=deadline style=\"left:{}\"><span>deadline</span></div>",
                percent(at, self.span)
            )
        });
        let sites = rows.iter().sorted().map(|(site, rows)| {
            let cost = money(timeline.costs.get(*site).map_or(0.0, |cost| cost.total()));
            format!("<h4><span>{} <small>{cost}</small></span></h4>{rows}", text(site))
        });
        format!(
            "<div class=\"chart {class}{crowded}\"><div class=sheet><div class=axis>{}{}</div>{}</div></div>",
            self.axis(),
            deadline.unwrap_or_default(),
            sites.format("")
        )
    }

    fn axis(&self) -> String {
        let ticks = |zoom: u32| {
            let step = time_step(self.span, f64::from(zoom) * 10.0);
            let times = (0..)
                .map(|tick| f64::from(tick) * step)
                .take_while(|&at| at < self.span * (1.0 - 0.04 / f64::from(zoom)));
            times
                .map(|at| {
                    format!("<i class=z{zoom} style=\"left:{}\">{}</i>", percent(at, self.span), time(at))
                })
                .join("")
        };
        ZOOMS.map(ticks).concat()
    }

    /// The attributes of a box. `band` is its top and its height, as shares of the row.
    fn place(&self, (start, end): (f64, f64), (top, height): (f64, f64)) -> String {
        let width = (end.min(self.span) - start).max(self.span / 3000.0);
        let [x, width] = [start, width].map(|seconds| percent(seconds, self.span));
        format!("x={x} width={width} y={} height={}", percent(top, 1.0), percent(height, 1.0))
    }

    fn bars(
        &self,
        track: &Track,
        (top, height): (f64, f64),
        named: bool,
        of: impl Fn(usize) -> (String, &'a String),
    ) -> String {
        let height = height / track.lanes as f64;
        let bar = |&(lane, stint): &(usize, &Stint)| {
            let (class, name) = of(stint.item);
            let (name, place) =
                (text(name), self.place((stint.start, stint.end), (top + lane as f64 * height, height)));
            let (class, when) = match stint.standing {
                Standing::Failed => ("failed".into(), "failed; drawn at its planned time".into()),
                Standing::Running => {
                    (format!("\"{class} running\""), "under way; drawn from its planned start".into())
                }
                _ => (
                    class,
                    format!(
                        "{} to {} ({})",
                        time(stint.start),
                        time(stint.end),
                        time(stint.end - stint.start)
                    ),
                ),
            };
            let fits = named
                && (stint.end - stint.start) / self.span * LETTERS > name.chars().count().min(12) as f64;
            let label = if fits {
                format!("<svg {place}><text x=5 y=50%>{name}</text></svg>")
            } else {
                String::new()
            };
            format!("<rect class={class} {place}><title>{name}\n{when}</title></rect>{label}")
        };
        track.stints.iter().map(bar).collect()
    }
}

fn row(title: &str, note: &str, height: f64, class: &str, bars: &str) -> String {
    format!(
        "<div class=\"row {class}\"><p><b>{title}</b> <small>{note}</small></p><svg style=\"--height:{height:.1}px\">{bars}</svg></div>\n"
    )
}
