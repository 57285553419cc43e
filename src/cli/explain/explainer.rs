//! Says where a task, a dataset or a Workflow is, and tries it elsewhere.

use std::collections::BTreeSet;

use anyhow::Context;
use indicatif::HumanBytes;
use itertools::Itertools;

use super::explanation::{Alternative, Explanation};
use super::trials::{Trial, Trials};
use crate::api::Objective;
use crate::model::words::{count, money, time};
use crate::model::{DatasetId, Problem, SiteId, Standing, Stint, TaskId, Timeline};

pub struct Explainer<'a> {
    pub problem: &'a Problem,
    /// What happened comes before what is planned.
    pub timelines: Vec<Timeline>,
    /// Whether what is still planned will never happen.
    pub has_ended: bool,
    pub trials: Trials<'a>,
}

impl Explainer<'_> {
    fn run_of(&self, task: TaskId) -> Option<(&Timeline, &Stint)> {
        self.timelines.iter().find_map(|timeline| {
            Some((
                timeline,
                timeline.runs.iter().filter(|run| run.item == task).max_by_key(|run| run.standing)?,
            ))
        })
    }

    fn home_of(&self, task: TaskId) -> Option<&str> {
        self.run_of(task).map(|(timeline, run)| &*timeline.machines[run.place].data_center)
    }

    /// The target of each, and a few words on it.
    fn copies_of(&self, dataset: DatasetId) -> Vec<(&str, String)> {
        let copies = self.timelines.iter().flat_map(|timeline| {
            timeline.copies.iter().filter(|copy| copy.item == dataset).map(|copy| &timeline.flows[copy.place])
        });
        let described = copies.unique_by(|flow| &flow.to).map(|flow| {
            let ends = self.problem.site_named(&flow.from).zip(self.problem.site_named(&flow.to));
            let price =
                ends.map(|(from, to)| self.problem.copy_price(from, to, self.problem.datasets[dataset].size));
            let price = price.map(|price| format!(" for {}", money(price))).unwrap_or_default();
            (&*flow.to, format!("copied from {} to {}{price}", flow.from, flow.to))
        });
        described.collect()
    }

    fn label(&self, dataset: DatasetId) -> String {
        let data = &self.problem.datasets[dataset];
        format!("{:?} ({}{})", data.name, HumanBytes(data.size), if data.guessed { ", guessed" } else { "" })
    }

    fn alternatives(
        &self,
        sites: impl IntoIterator<Item = SiteId>,
        trial: impl Fn(SiteId) -> Trial,
    ) -> Vec<Alternative> {
        let value = |it: &Alternative| it.trial.value(self.problem.goal.minimize).unwrap_or(f64::INFINITY);
        let tried = sites.into_iter().map(|site| Alternative {
            data_center: self.problem.sites[site].name.clone(),
            trial: trial(site),
        });
        tried.sorted_by(|a, b| value(a).total_cmp(&value(b))).collect()
    }

    pub fn task(&self, id: TaskId) -> anyhow::Result<Explanation> {
        const SHOWN: usize = 8;
        let (problem, task) = (self.problem, &self.problem.tasks[id]);
        let (timeline, run) = self
            .run_of(id)
            .with_context(|| format!("task {:?} has not run, and no plan in force has it", task.name))?;
        let machine = &timeline.machines[run.place];
        let (home, span) = (&*machine.data_center, format!("from {} to {}", time(run.start), time(run.end)));
        let (verb, span) = match run.standing {
            Standing::Planned if self.has_ended => ("never ran. It was planned", span),
            Standing::Planned => ("is planned", span),
            Standing::Done => ("ran", span),
            Standing::Running => ("runs", "now".into()),
            Standing::Failed => ("ran", "and failed".into()),
        };
        let mut facts =
            vec![format!("Task {:?} {verb} in {home}, on pool {}, {span}.", task.name, machine.pool)];
        let largest = |datasets: &[DatasetId]| {
            datasets.iter().copied().sorted_by_key(|&it| !problem.datasets[it].size).take(SHOWN).collect_vec()
        };
        for input in largest(&task.inputs) {
            let copy = self.copies_of(input).into_iter().find(|(to, _)| *to == home);
            facts.push(format!(
                "It reads {}, which is {}.",
                self.label(input),
                copy.map_or("there already".into(), |it| it.1)
            ));
        }
        for output in largest(&task.outputs) {
            let copies =
                self.copies_of(output).into_iter().map(|it| it.1).reduce(|a, b| format!("{a}, and {b}"));
            facts.push(format!(
                "It writes {}, which is {}.",
                self.label(output),
                copies.unwrap_or("needed nowhere else".into())
            ));
        }

        let unnamed = task.inputs.len().saturating_sub(SHOWN) + task.outputs.len().saturating_sub(SHOWN);
        facts.extend((unnamed > 0).then(|| format!("Smaller datasets of it, not named here: {unnamed}.")));

        let open = (0..problem.sites.len()).filter(|&site| problem.sites[site].open);
        let mut alternatives = self.alternatives(open, |site| self.trials.task_at(id, site));
        let chosen = alternatives.extract_if(.., |it| it.data_center == home).next();
        let baseline = chosen.map_or_else(|| self.trials.base.clone(), |chosen| chosen.trial);
        let objective = problem.goal.minimize;
        facts.push(match alternatives.first().and_then(|next| Some((next, next.trial.value(objective)?))) {
            None => "No plan that meets the goal has it in another DataCenter.".into(),
            Some((next, value)) => {
                let gap = baseline
                    .value(objective)
                    .map(|base| format!(": {}", difference(objective, value - base)));
                format!("The next best place is {}{}.", next.data_center, gap.unwrap_or_default())
            }
        });
        Ok(Explanation {
            facts,
            change: "with the task in",
            baseline,
            alternatives,
            ..Explanation::default()
        })
    }

    pub fn dataset(&self, id: DatasetId) -> Explanation {
        let (problem, data) = (self.problem, &self.problem.datasets[id]);
        let name = |site: SiteId| &*problem.sites[site].name;
        let origin = data.source_site().map(name).or_else(|| self.home_of(data.producer?));
        let mut facts = vec![match (data.producer, origin) {
            (Some(task), Some(site)) => format!(
                "Dataset {} is written in {site}, by task {:?}.",
                self.label(id),
                problem.tasks[task].name
            ),
            (None, Some(site)) => format!("Dataset {} has its source in {site}.", self.label(id)),
            (_, None) => format!("Dataset {} has no place of its own.", self.label(id)),
        }];
        if data.sites.iter().count() < problem.sites.iter().filter(|site| site.open).count() {
            facts.push(format!("A pin or residency keeps it in {}.", problem.site_names(&data.sites)));
        }
        let homes = self.homes();
        let copies = self.copies_of(id);
        for (to, copy) in &copies {
            let readers = data.readers.iter().filter(|&&task| homes[task] == Some(to)).collect_vec();
            let purpose = match readers[..] {
                [] if data.destination_site().map(name) == Some(to) => "its destination".into(),
                [] => "on its way elsewhere".into(),
                [&task] => format!("where task {:?} reads it", problem.tasks[task].name),
                [&task, ..] => {
                    format!("where {} tasks read it, such as {:?}", readers.len(), problem.tasks[task].name)
                }
            };
            facts.push(format!("It is {copy}, {purpose}."));
        }
        facts.extend(copies.is_empty().then(|| "It is copied nowhere.".into()));
        let holders = origin
            .into_iter()
            .chain(copies.iter().map(|it| it.0))
            .unique()
            .filter_map(|site| problem.site_named(site));
        let alternatives = self.alternatives(holders, |site| self.trials.dataset_not_at(id, site));
        Explanation {
            facts,
            change: "with it kept out of",
            baseline: self.trials.base.clone(),
            alternatives,
            ..Explanation::default()
        }
    }

    /// The DataCenter of every task.
    fn homes(&self) -> Vec<Option<&str>> {
        let mut homes = vec![None; self.problem.tasks.len()];
        for timeline in self.timelines.iter().rev() {
            for run in timeline.runs.iter().sorted_by_key(|run| run.standing) {
                homes[run.item] = Some(&*timeline.machines[run.place].data_center);
            }
        }
        homes
    }

    pub fn workflow(&self) -> Explanation {
        let (problem, plan, homes) = (self.problem, &self.trials.plan, self.homes());
        let counts = homes.iter().flatten().counts();
        let shares = counts.iter().sorted().map(|(site, count)| format!("{count} in {site}")).join(", ");
        let mut facts =
            vec![format!("Workflow {} has {}: {shares}.", problem.name, count(homes.len(), "task"))];
        facts.push(match problem.goal.minimize {
            Objective::Cost => format!("No plan can cost less than {}.", money(plan.lower_bound)),
            Objective::Time => format!("No plan can take less than {}.", time(plan.lower_bound)),
        });
        facts.extend(plan.best_single_site.map(|single| {
            let site = &problem.sites[single.site].name;
            format!(
                "In one DataCenter it would at best cost {} and take {}, in {site}.",
                money(single.cost),
                time(single.makespan)
            )
        }));
        let used: BTreeSet<_> = counts.keys().filter_map(|site| problem.site_named(site)).collect();
        let alternatives = self.alternatives(used, |site| self.trials.no_task_at(site));
        Explanation {
            facts,
            change: "with no task in",
            baseline: self.trials.base.clone(),
            alternatives,
            ..Explanation::default()
        }
    }
}

fn difference(objective: Objective, gap: f64) -> String {
    match (objective, gap >= 0.0) {
        (Objective::Cost, true) => format!("the plan would cost {} more", money(gap)),
        (Objective::Cost, false) => format!("a new search found a plan that costs {} less", money(-gap)),
        (Objective::Time, true) => format!("the plan would take {} longer", time(gap)),
        (Objective::Time, false) => format!("a new search found a plan that ends {} sooner", time(-gap)),
    }
}
