use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use jiff::ToSpan;
use jiff::civil::Date;
use kube::core::{Selector, SelectorExt};
use serde::Serialize;

use super::connection::{Connection, workflow_name};
use super::output::{self, TableFormat};
use super::selector;
use crate::api::{CostSummary, Topic};
use crate::hub::statement::{Line, Statement, day_of};
use crate::model::Cost;
use crate::model::words::money;
use crate::service::now_ms;

/// Add up what runs have cost. Deleted Workflows still count.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sum: Sum,
    /// Count every namespace. This needs the right to make Queries in the hub's own.
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// With -A: where the chart is installed in the hub.
    #[arg(long, value_name = "NAMESPACE", default_value = "stowage")]
    hub_namespace: String,
    /// How to print the sums.
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: TableFormat,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Args, Default)]
struct Sum {
    /// Count only the runs of this Workflow.
    #[arg(value_name = "WORKFLOW", value_parser = workflow_name)]
    workflow: Option<String>,
    /// One row for each: workflow, tenant, datacenter, provider, day, month or label=KEY.
    #[arg(long, value_name = "KEY,...", value_delimiter = ',', default_value = "workflow", value_parser = Key::parse)]
    by: Vec<Key>,
    /// The first day that counts, in UTC: a date such as 2027-01-31, or 7d for that many days ago.
    #[arg(long, value_name = "DAY", value_parser = day)]
    since: Option<Date>,
    /// The last day that counts.
    #[arg(long, value_name = "DAY", value_parser = day)]
    until: Option<Date>,
    /// Count only Workflows with these labels, such as team=genomics.
    #[arg(short = 'l', long, value_parser = selector::parse)]
    selector: Option<Selector>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Workflow,
    Tenant,
    DataCenter,
    Provider,
    Day,
    Month,
    Label(String),
}

impl Key {
    fn parse(text: &str) -> anyhow::Result<Self> {
        Ok(match (text.split_once('='), &*text.to_lowercase()) {
            (Some(("label", key)), _) if !key.is_empty() => Self::Label(key.to_owned()),
            (_, "workflow") => Self::Workflow,
            (_, "tenant" | "namespace") => Self::Tenant,
            (_, "datacenter") => Self::DataCenter,
            (_, "provider") => Self::Provider,
            (_, "day") => Self::Day,
            (_, "month") => Self::Month,
            _ => bail!("expected workflow, tenant, datacenter, provider, day, month or label=KEY"),
        })
    }

    fn name(&self) -> String {
        match self {
            Self::Workflow => "workflow".into(),
            Self::Tenant => "tenant".into(),
            Self::DataCenter => "dataCenter".into(),
            Self::Provider => "provider".into(),
            Self::Day => "day".into(),
            Self::Month => "month".into(),
            Self::Label(key) => format!("label:{key}"),
        }
    }

    fn of(&self, statement: &Statement, line: &Line) -> String {
        match self {
            Self::Workflow if statement.identity.name.is_empty() => "(older runs)".into(),
            Self::Workflow => statement.identity.name.clone(),
            Self::Tenant => statement.identity.namespace.clone(),
            Self::DataCenter => line.data_center.clone(),
            Self::Provider => line.provider.clone(),
            Self::Day => line.day.to_string(),
            Self::Month => line.day.strftime("%Y-%m").to_string(),
            Self::Label(key) => statement.labels.get(key).cloned().unwrap_or_default(),
        }
    }
}

fn day(text: &str) -> anyhow::Result<Date> {
    match text.strip_suffix('d').and_then(|days| days.parse::<u16>().ok()) {
        Some(days) => Ok(day_of(now_ms()).checked_sub(i32::from(days).days())?),
        None => Date::strptime("%Y-%m-%d", text)
            .ok()
            .context("expected a date such as 2027-01-31, or days ago such as 7d"),
    }
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    keys: BTreeMap<String, String>,
    runs: usize,
    #[serde(flatten)]
    cost: CostSummary,
}

impl Sum {
    /// The dearest first, or by time if that is the first key.
    fn rows(&self, by: &[Key], statements: &[Statement]) -> Vec<Row> {
        let wanted = |statement: &&Statement| {
            self.workflow.as_ref().is_none_or(|name| *name == statement.identity.name)
                && self.selector.as_ref().is_none_or(|selector| selector.matches(&statement.labels))
        };
        let period = self.since.unwrap_or(Date::MIN)..=self.until.unwrap_or(Date::MAX);
        let mut sums = BTreeMap::<Vec<String>, (BTreeSet<&str>, Cost)>::new();
        for statement in statements.iter().filter(wanted) {
            for line in statement.lines.iter().filter(|line| period.contains(&line.day)) {
                let (runs, cost) =
                    sums.entry(by.iter().map(|key| key.of(statement, line)).collect()).or_default();
                runs.insert(&statement.identity.run);
                *cost += line.cost;
            }
        }
        let rows = sums.into_iter().map(|(values, (runs, cost))| Row {
            keys: by.iter().map(Key::name).zip(values).collect(),
            runs: runs.len(),
            cost: cost.into(),
        });
        let mut rows = rows.collect_vec();
        if !matches!(by.first(), Some(Key::Day | Key::Month)) {
            rows.sort_by(|a, b| b.cost.total.total_cmp(&a.cost.total));
        }
        rows
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        if let (Some(since), Some(until)) = (self.sum.since, self.sum.until) {
            ensure!(since <= until, "--since {since} is after --until {until}");
        }
        let statements: Vec<Statement> = self.connection.run(None, async |hub| {
            let mut hub = hub.clone();
            if self.all_namespaces {
                hub.namespace.clone_from(&self.hub_namespace);
            }
            hub.read(if self.all_namespaces { Topic::AllCosts } else { Topic::Costs }, "").await
        })?;
        // Workflows of different tenants may share a name.
        let tenant =
            (self.all_namespaces && self.sum.by.first() == Some(&Key::Workflow)).then_some(Key::Tenant);
        let by = tenant.into_iter().chain(self.sum.by.iter().cloned()).unique().collect_vec();
        let (rows, total) = (self.sum.rows(&by, &statements), self.sum.rows(&[], &statements).pop());
        let total = total.unwrap_or(Row { keys: BTreeMap::new(), runs: 0, cost: CostSummary::default() });
        match self.output {
            TableFormat::Json => output::json(&serde_json::json!({"items": rows, "total": total})),
            TableFormat::Csv => output::csv(|out| csv(out, &by, &rows)),
            TableFormat::Table => output::table(|out| {
                writeln!(out, "{}", header(&by).join("\t").to_uppercase())?;
                let shown = |text: &str| if text.is_empty() { "<none>".into() } else { output::tame(text) };
                rows.iter()
                    .try_for_each(|row| writeln!(out, "{}", row.cells(&by, shown, money).join("\t")))?;
                writeln!(out, "TOTAL{}{}", "\t".repeat(by.len()), total.cells(&[], shown, money).join("\t"))
            }),
        }
    }
}

fn header(by: &[Key]) -> Vec<String> {
    by.iter()
        .map(Key::name)
        .chain(["runs", "compute", "transfer", "storage", "total"].map(String::from))
        .collect()
}

impl Row {
    fn cells(&self, by: &[Key], text: fn(&str) -> String, amount: fn(f64) -> String) -> Vec<String> {
        let CostSummary { compute, transfer, storage, total } = self.cost;
        let keys = by.iter().map(|key| text(&self.keys[&key.name()]));
        keys.chain([self.runs.to_string()]).chain([compute, transfer, storage, total].map(amount)).collect()
    }
}

fn csv(out: &mut csv::Writer<Vec<u8>>, by: &[Key], rows: &[Row]) -> csv::Result<()> {
    // A spreadsheet would run such a cell as a formula.
    let text = |text: &str| {
        if text.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{text}") } else { text.into() }
    };
    out.write_record(header(by))?;
    rows.iter().try_for_each(|row| out.write_record(row.cells(by, text, |amount| amount.to_string())))
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;
    use crate::run::Identity;

    fn statement(name: &str, team: &str, days: &[(i8, &str, f64)]) -> Statement {
        let mut statement =
            Statement::new(Identity { run: name.into(), name: name.into(), ..Identity::default() });
        statement.labels.insert("team".into(), team.into());
        statement.lines.extend(days.iter().map(|&(day, site, compute)| Line {
            day: date(2027, 1, day),
            data_center: site.into(),
            provider: "p".into(),
            cost: Cost { compute, ..Cost::default() },
        }));
        statement
    }

    #[test]
    fn sums_follow_the_period_the_selector_and_the_keys() {
        let statements = [
            statement("a", "red", &[(1, "east", 1.0), (2, "east", 2.0), (2, "west", 4.0), (3, "west", 8.0)]),
            statement("b", "=1+1", &[(2, "east", 16.0)]),
        ];
        let print = |sum: Sum, key| {
            let by = [Key::parse(key).unwrap()];
            let mut out = csv::Writer::from_writer(Vec::new());
            csv(&mut out, &by, &sum.rows(&by, &statements)).unwrap();
            String::from_utf8(out.into_inner().unwrap()).unwrap().lines().skip(1).join(" ")
        };
        let second = Sum { since: day("2027-01-02").ok(), until: day("2027-01-02").ok(), ..Sum::default() };
        assert_eq!(print(second, "datacenter"), "east,2,18,0,0,18 west,1,4,0,0,4");
        let others = Sum { selector: selector::parse("team!=red").ok(), ..Sum::default() };
        assert_eq!(print(others, "workflow"), "b,1,16,0,0,16");
        assert_eq!(print(Sum::default(), "label=team"), "'=1+1,1,16,0,0,16 red,1,15,0,0,15");
        assert_eq!(print(Sum::default(), "month"), "2027-01,2,31,0,0,31");
    }
}
