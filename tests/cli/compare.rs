use itertools::Itertools;
use serde_json::Value;
use stowage::planner::strategies::ALL;

use crate::stowage;

const EXAMPLE: &str = include_str!("../../examples/papers/critical-path.yaml");

fn with_deadline(deadline: &str) -> String {
    EXAMPLE.replace("minimize: Time", &format!("minimize: Time, deadline: {deadline}"))
}

#[test]
fn every_strategy_is_listed_best_first_and_misses_are_marked() {
    let rows: Vec<Value> =
        serde_json::from_str(stowage("compare -f - -o json", with_deadline("800s")).success()).unwrap();
    let makespans = rows.iter().map(|row| row["makespanSeconds"].as_f64().unwrap().round()).collect_vec();
    assert_eq!((rows.len(), makespans[0]), (ALL.len(), 750.0));
    assert!(makespans.is_sorted() && makespans[rows.len() - 1] > 800.0);
    for (row, makespan) in rows.iter().zip(makespans) {
        assert_eq!([row["meetsGoal"] == true, row["refusal"].is_null()], [makespan <= 800.0; 2]);
    }
}

#[test]
fn the_table_and_the_csv_show_the_chosen_strategies() {
    let compare =
        |format| stowage(&format!("compare -f - --strategies myopic,dcp -o {format}"), with_deadline("800s"));
    let table =
        compare("table").success().lines().map(|line| line.split_whitespace().join(" ")).collect_vec();
    assert!(table[1].starts_with("dcp 0.00 0.00 0.00 0.00 12m30s 1.000000 1.86 GiB "), "{table:?}");
    assert!(table[2].starts_with("myopic") && table[2].ends_with("MISSES deadline"), "{table:?}");
    let csv = compare("csv");
    let starts = csv.success().lines().map(|line| line.split(',').take(3).join(",")).collect_vec();
    assert_eq!(starts, ["strategy,meetsGoal,cost", "dcp,true,0.0", "myopic,false,0.0"]);
}

#[test]
fn it_fails_when_no_strategy_meets_the_goal_or_one_is_unknown() {
    let late = stowage("compare -f - --strategies myopic,dcp", with_deadline("1m"));
    assert_eq!((late.code, late.stdout.lines().count()), (Some(1), 3));
    assert!(late.stderr.contains("dcp: goal.deadline of 1m cannot be met"), "{}", late.stderr);
    stowage("compare -f - --strategies dcp,hfet", EXAMPLE).assert_refused("there is no strategy \"hfet\"");
}

#[test]
fn one_of_several_workflows_must_be_chosen() {
    let second = EXAMPLE.rsplit("---").next().unwrap().replace("critical-path", "other");
    let both = format!("{EXAMPLE}---{second}");
    stowage("compare -f -", &both).assert_refused("--workflow: the files hold critical-path, other");
    stowage("compare -f - --workflow other --strategies dcp", &both).success();
}

#[test]
fn the_manual_gives_each_parameter_of_each_strategy_with_its_default() {
    let manual = include_str!("../../docs/strategies.md");
    for strategy in ALL.iter().filter(|strategy| strategy.name != "auto") {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{}`", strategy.name))).unwrap();
        for parameter in strategy.parameters {
            assert!(row.contains(&format!("`{}` {}", parameter.name, parameter.default)), "{row}");
        }
    }
}
