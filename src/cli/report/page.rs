//! The page's frame: its head, its headline figures and the order of its sections.

use indicatif::HumanBytes;
use itertools::Itertools;

use super::charts::comparison;
use super::gantt::Gantt;
use super::{Report, Subject, percent, text};
use crate::api::Objective;
use crate::model::words::{count, money, time};

const STYLE: &str = include_str!("page.css");

pub fn section(class: &str, title: &str, note: &str, body: &str) -> String {
    format!("<section class=\"{class}\"><h2>{title}</h2><p class=note>{note}</p>{body}</section>\n")
}

/// `limit` is how much of one is used, and how much there is.
fn figure(title: &str, value: &str, note: &str, limit: Option<(f64, f64)>) -> String {
    let gauge = limit.map(|(used, limit)| {
        let class = if used > limit { "gauge over" } else { "gauge" };
        format!("<div class=\"{class}\"><i style=\"width:{}\"></i></div>", percent(used.min(limit), limit))
    });
    format!("<div><h3>{title}</h3><b>{value}</b>{}<p>{note}</p></div>", gauge.unwrap_or_default())
}

impl Report {
    pub fn page(&self) -> String {
        let (name, namespace) = (text(&self.problem.name), text(&self.problem.namespace));
        let (badge, when) = match self.run() {
            None => ("Plan".into(), String::new()),
            Some(run) => {
                let began = jiff::Timestamp::from_millisecond(run.identity.admitted_at).unwrap_or_default();
                (format!("{:?}", run.phase), began.strftime(" · started %Y-%m-%d %H:%M UTC").to_string())
            }
        };
        let message = self.run().filter(|run| !run.message.is_empty());
        let message = message.map(|run| format!(" · {}", text(&run.message))).unwrap_or_default();
        let aim = if self.problem.goal.minimize == Objective::Cost { "cost" } else { "time" };
        let gantt = Gantt::new(self);
        let panels = [
            self.breakdown(),
            self.flows(),
            self.run().map_or_else(|| self.steps(&gantt), |run| comparison(run, &gantt)),
            self.frontier(),
        ]
        .concat();
        format!(
            "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=viewport content=\"width=device-width, initial-scale=1\">\n\
             <title>{name} · Stowage</title>\n<style>\n{STYLE}</style>\n\
             <header><h1>{name}</h1><span class=\"badge {badge}\">{badge}</span>\
             <p>Namespace {namespace} · goal: the least {aim} · planned by {}{when}{message}</p></header>\n\
             <main><div class=figures>{}</div>\n{}<div class=panels>{panels}</div></main>\n\
             <footer>Made by Stowage {}. Amounts are in the currency of the CloudProviders' price lists.</footer></html>\n",
            text(&self.strategy),
            self.figures(),
            gantt.section(),
            env!("CARGO_PKG_VERSION"),
        )
    }

    fn figures(&self) -> String {
        let (problem, goal, timeline) = (&self.problem, self.problem.goal, self.timeline());
        let (cost, makespan) = (timeline.cost().total(), timeline.makespan);
        let planned =
            self.run().map(|run| ((run.spent_before + run.planned.cost()).total(), run.planned.makespan));
        let notes = |notes: [Option<String>; 2], otherwise: &str| {
            notes.into_iter().flatten().reduce(|a, b| format!("{a} · {b}")).unwrap_or(otherwise.into())
        };
        let budget = [
            planned.map(|it| format!("planned {}", money(it.0))),
            goal.budget.map(|it| format!("budget {}", money(it))),
        ];
        let deadline = [
            planned.map(|it| format!("planned {}", time(it.1))),
            goal.deadline.map(|it| format!("deadline {it}")),
        ];
        let bytes = timeline.flows.iter().fold(0, |sum: u64, flow| sum.saturating_add(flow.bytes));
        let sites = timeline.machines.iter().map(|machine| &machine.data_center).unique().count();
        let mut figures = vec![
            figure(
                if planned.is_some() { "Metered cost" } else { "Planned cost" },
                &money(cost),
                &notes(budget, "no budget"),
                goal.budget.map(|budget| (cost, budget)),
            ),
            figure(
                "Time",
                &time(makespan).to_string(),
                &notes(deadline, "no deadline"),
                goal.deadline.map(|deadline| (makespan, deadline.seconds())),
            ),
            figure(
                "Tasks",
                &indicatif::HumanCount(problem.tasks.len() as u64).to_string(),
                &format!("{} in {}", count(timeline.machines.len(), "instance"), count(sites, "DataCenter")),
                None,
            ),
            figure(
                "Data moved",
                &HumanBytes(bytes).to_string(),
                &format!(
                    "costs {}, over {}",
                    money(timeline.cost().transfer),
                    count(timeline.flows.len(), "link")
                ),
                None,
            ),
        ];
        if let Subject::Plan(planned) = &self.subject
            && let Some(single) = planned.0.best_single_site.filter(|single| single.cost > cost * 1.01)
        {
            let note =
                format!("against {} in {} alone", money(single.cost), text(&problem.sites[single.site].name));
            figures.push(figure(
                "Saving",
                &format!("{:.0}%", (1.0 - cost / single.cost) * 100.0),
                &note,
                None,
            ));
        }
        figures.concat()
    }
}
