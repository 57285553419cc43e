//! Shares a namespace's monthly budget between its runs.
//!
//! A plan starts only if its whole cost can be set aside, so that a budget finishes some runs and does not begin
//! them all. A run that turns out dearer may use what no other has set aside, and is stopped at the end of that.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::{Run, Shortfall};
use crate::model::words::money;

/// A namespace's budget, or why it cannot be read. Then nothing may be spent.
pub type MonthlyBudget = Result<f64, String>;

#[derive(Default)]
pub struct Purse {
    /// In this month.
    spent: f64,
    /// For each run, the cost that has been counted, in this month or before.
    counted: HashMap<String, f64>,
    shares: BTreeMap<String, Share>,
}

struct Share {
    set_aside: f64,
    /// What the run waits for.
    needs: Option<f64>,
    turn: (Reverse<i32>, i64),
}

impl Purse {
    pub fn spent(&self) -> f64 {
        self.spent
    }

    pub fn begin_month(&mut self) {
        self.spent = 0.0;
    }

    /// Takes in what was spent before this purse existed.
    pub fn carry_over(&mut self, this_month: f64, live: Option<(&str, f64)>) {
        self.spent += this_month;
        self.counted.extend(live.map(|(run, total)| (run.to_owned(), total)));
    }

    /// Counts what a run has cost beyond what was counted before.
    pub fn count(&mut self, run: &str, total: f64) {
        let counted = self.counted.entry(run.to_owned()).or_default();
        self.spent += (total - *counted).max(0.0);
        *counted = counted.max(total);
    }

    /// Forgets a run. What it spent stays spent.
    pub fn close(&mut self, run: &str) {
        self.counted.remove(run);
        self.shares.remove(run);
    }

    /// Sets money aside for a run, or says why it must not go on.
    pub fn fund(&mut self, run: &Run, budget: Option<&MonthlyBudget>) -> Option<Shortfall> {
        let (record, metered) = (&run.record, run.record.ledger.total().total());
        self.count(&record.identity.run, metered);
        self.shares.remove(&record.identity.run);
        let budget = budget.filter(|_| record.outcome.is_none())?;

        let left = self.left(budget);
        let committed = run.owed().total() - metered + run.committed();
        let would_pass = run.would_pass(metered + left);
        let is_paused = record.wishes.suspend || record.over_budget.is_some();
        let needs = match &record.shortfall {
            _ if is_paused => committed,
            Some(shortfall) => shortfall.needs,
            None if would_pass => committed.max(run.expected_cost().total() - metered),
            None => run.expected_cost().total() - metered,
        };
        let is_short = would_pass || (run.awaits_funds() && !is_paused && needs > left);
        let share = Share {
            set_aside: if is_short { committed } else { needs.max(committed) }.min(left),
            needs: is_short.then_some(needs),
            turn: (Reverse(record.wishes.priority), record.identity.admitted_at),
        };
        self.shares.insert(record.identity.run.clone(), share);
        // Only once nothing new starts does it show whether the work under way fits.
        let at_once = would_pass && run.is_suspended();
        is_short.then(|| Shortfall { needs, at_once, message: describe(budget, needs) })
    }

    /// The first waiting run that could now go on.
    pub fn next_in_turn(&self, budget: &MonthlyBudget) -> Option<&String> {
        let left = self.left(budget);
        let fitting = self.shares.iter().filter(|(_, it)| it.needs.is_some_and(|needs| needs <= left));
        fitting.min_by_key(|(_, share)| share.turn).map(|(run, _)| run)
    }

    fn left(&self, budget: &MonthlyBudget) -> f64 {
        let set_aside: f64 = self.shares.values().map(|share| share.set_aside).sum();
        (budget.as_ref().unwrap_or(&0.0) - self.spent - set_aside).max(0.0)
    }
}

fn describe(budget: &MonthlyBudget, needs: f64) -> String {
    match budget {
        Ok(budget) => format!(
            "suspended, as it needs {} more, and its namespace's monthly budget of {budget} has less left; \
             it goes on when other runs leave enough, the budget is raised or the next month begins",
            money(needs)
        ),
        Err(fault) => format!("suspended, as its namespace's monthly budget cannot be read: {fault}"),
    }
}

impl Run {
    /// Whether the run has a plan that has not been let start.
    pub fn awaits_funds(&self) -> bool {
        self.record.shortfall.is_some() || self.record.plan.as_ref().is_some_and(|adopted| !adopted.granted)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Phase;
    use crate::formats::manifests;
    use crate::run::{Action, Arbiter, Cloud, Event, Identity, Policy};

    /// Each run of this costs 1.
    const MANIFESTS: &str = "
apiVersion: stowage.dev/v1alpha1
kind: CloudProvider
metadata: {name: p}
spec: {instanceTypes: [{name: i, cpu: 1, memory: 1Gi, pricePerHour: 1}]}
---
apiVersion: stowage.dev/v1alpha1
kind: DataCenter
metadata: {name: d}
spec: {provider: p, storage: {url: 's3://d'}, pools: [{instanceType: i, maxInstances: 9}]}
---
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: w}
spec: {tasks: [{name: t, runtime: 1h}]}
";

    fn admit(name: &str, priority: i32) -> Run {
        let mut all = manifests::parse(MANIFESTS).unwrap();
        let identity =
            Identity { run: name.into(), namespace: "n".into(), name: name.into(), admitted_at: 0 };
        let spec = crate::api::WorkflowSpec { priority, ..all.workflows.remove(0).spec };
        Run::admit(identity, spec, Cloud::new(all.providers, all.data_centers), Policy::default()).unwrap()
    }

    fn step(run: &mut Run, purse: &mut Purse, budget: &MonthlyBudget) -> Phase {
        let mut arbiter = Arbiter::default();
        let actions = run.step(0.0, |run| {
            arbiter.claim("", run.claim());
            let mut grant = arbiter.grant("");
            grant.shortfall = purse.fund(run, Some(budget));
            grant
        });
        for action in actions {
            if let Action::Plan(request) = action {
                run.observe(0.0, Event::Planned(request.solve()));
                return step(run, purse, budget);
            }
        }
        run.summary().phase
    }

    #[test]
    fn runs_start_as_far_as_the_month_pays_and_the_others_follow_by_priority() {
        let (mut purse, budget) = (Purse::default(), Ok(3.5));
        purse.carry_over(1.0, None);
        let mut runs = [admit("a", 0), admit("b", 0), admit("c", 0), admit("d", 1)];
        let phases = runs.each_mut().map(|run| step(run, &mut purse, &budget));
        assert_eq!(phases, [Phase::Running, Phase::Running, Phase::Suspended, Phase::Suspended]);
        assert_eq!(runs[0].summary().message, "waiting for task \"t\" to start on pool i in d");
        assert!(runs[2].summary().message.contains("needs 1.00 more"));
        assert_eq!(purse.next_in_turn(&budget), None);

        purse.count("a", 0.25);
        purse.close("a");
        assert_eq!((purse.spent(), purse.next_in_turn(&budget)), (1.25, Some(&"d".into())));
        assert_eq!(
            [3, 2].map(|run| step(&mut runs[run], &mut purse, &budget)),
            [Phase::Running, Phase::Suspended]
        );

        purse.begin_month();
        assert_eq!(step(&mut runs[2], &mut purse, &budget), Phase::Running);
    }

    #[test]
    fn a_budget_that_cannot_be_read_lets_nothing_start() {
        let mut run = admit("a", 0);
        assert_eq!(step(&mut run, &mut Purse::default(), &Err("a typo".into())), Phase::Suspended);
        assert!(run.summary().message.ends_with("a typo"));
    }
}
