mod stage;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::api::Phase;
use crate::run::Summary;
use stage::{MIB, Stage};

const DAY: f64 = 86400.0;
const ALL: [&str; 4] = ["align[a-1]", "align[b-2]", "call", "report"];

/// Aligns each sample, gathers them, and reports.
fn pipeline(samples: &[&str]) -> Value {
    let secret = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]);
    json!({
        "cacheFor": "7d",
        "lists": {"sample": {"values": samples}},
        "defaults": {"image": "tool:1"},
        "datasets": [{"name": "{{sample}}", "source": {"dataCenter": "east", "path": "{{sample}}"}}],
        "tasks": [
            {"name": "align", "forEach": ["sample"], "inputs": ["{{sample}}"], "outputs": ["{{sample}}.bam"], "script": "a"},
            {"name": "call", "inputs": ["{{sample}}.bam"], "outputs": ["calls"], "script": "c", "env": secret},
            {"name": "report", "inputs": ["calls"], "outputs": ["page"], "script": "r"},
        ],
    })
}

fn two() -> Value {
    pipeline(&["a-1", "b-2"])
}

/// Sets a field of the pipeline, or of one of its entries.
fn with(mut spec: Value, parent: &str, field: &str, value: Value) -> Value {
    spec.pointer_mut(parent).unwrap()[field] = value;
    spec
}

fn edited() -> Value {
    with(two(), "/tasks/2", "script", json!("better"))
}

fn after_one_run() -> Stage {
    let mut stage = Stage::new();
    assert_eq!(ran(&mut stage, "n/first", two()), ALL);
    stage
}

/// The tasks that a run which succeeds has had to run.
#[track_caller]
fn ran(stage: &mut Stage, run: &str, spec: Value) -> Vec<String> {
    let Summary { phase, message, tasks, results, .. } = stage.submit(run, spec);
    assert_eq!((phase, results.len()), (Phase::Succeeded, 1), "{message}");
    assert_eq!(tasks.reused as usize + stage.ran.len(), tasks.total as usize);
    stage.ran.iter().cloned().sorted().collect()
}

#[test]
fn only_what_was_changed_and_what_depends_on_it_runs_again() {
    let cases: [(Value, &[&str]); 8] = [
        (two(), &[]),
        (edited(), &["report"]),
        (with(two(), "/tasks/1", "args", json!(["-v"])), &["call", "report"]),
        (with(two(), "/tasks/1", "cache", json!(false)), &["call", "report"]),
        (with(two(), "/tasks/1", "resources", json!({"requests": {"memory": "1Mi"}})), &[]),
        (pipeline(&["a-1", "b-2", "c-1"]), &["align[c-1]", "call", "report"]),
        (with(two(), "/defaults", "image", json!("tool:2")), &ALL),
        (with(two(), "", "cacheFor", Value::Null), &ALL),
    ];
    for (spec, expected) in cases {
        assert_eq!(ran(&mut after_one_run(), "n/second", spec.clone()), expected, "{spec}");
    }
}

#[test]
fn a_fan_out_over_a_tasks_output_is_reused_like_any_other() {
    let spec = |count: &str, sum: &str| {
        json!({"cacheFor": "1d", "lists": {"shard": {"files": "shards/*"}}, "defaults": {"image": "tool:1"}, "tasks": [
            {"name": "cut", "outputs": ["shards"], "script": "cut"},
            {"name": "count", "forEach": ["shard"], "inputs": ["shards/{{shard}}"], "outputs": ["{{shard}}.n"], "script": count},
            {"name": "sum", "inputs": ["{{shard}}.n"], "outputs": ["total"], "script": sum},
        ]})
    };
    let mut stage = Stage::new();
    assert_eq!(ran(&mut stage, "n/1", spec("a", "a")).len(), 5);
    assert_eq!(ran(&mut stage, "n/2", spec("a", "b")), ["sum"]);
    assert_eq!(ran(&mut stage, "n/3", spec("b", "b")), ["count[x]", "count[y]", "sum"]);
}

#[test]
fn a_changed_source_tag_or_secret_is_never_served_stale() {
    let mut stage = after_one_run();
    stage.changed.insert("b-2".into(), "new".into());
    assert_eq!(ran(&mut stage, "n/source", two()), ["align[b-2]", "call", "report"]);
    stage.secret = "rotated".into();
    assert_eq!(ran(&mut stage, "n/secret", two()), ["call", "report"]);
    stage.digest = "sha256:2".into();
    assert_eq!(ran(&mut stage, "n/tag", two()), ALL);
    assert_eq!(ran(&mut stage, "n/same", two()), [""; 0]);
    stage.digest = String::new();
    assert_eq!(ran(&mut stage, "n/unknown", two()), ALL);
    assert_eq!(stage.bytes_of("n/unknown"), 0, "what no run can use is not kept");
}

#[test]
fn a_tag_is_looked_up_in_a_workflow_with_more_datasets_than_tasks() {
    let only = json!([{"name": "t", "inputs": ["{{sample}}"], "outputs": ["out"], "script": "t"}]);
    let (mut stage, spec) = (Stage::new(), with(two(), "", "tasks", only));
    ran(&mut stage, "n/first", spec.clone());
    assert_eq!(ran(&mut stage, "n/second", spec), [""; 0]);
}

#[test]
fn an_image_that_is_named_by_its_digest_is_not_looked_up() {
    let (mut stage, spec) = (Stage::new(), with(two(), "/defaults", "image", json!("tool@sha256:1")));
    ran(&mut stage, "n/first", spec.clone());
    assert_eq!(ran(&mut stage, "n/second", spec), [""; 0]);
    assert!(stage.run("n/second").record.batches.iter().all(|batch| batch.pods().is_none()));
}

#[test]
fn nothing_crosses_namespaces_or_outlasts_either_runs_time() {
    let mut stage = after_one_run();
    assert_eq!(ran(&mut stage, "other/first", two()), ALL);
    stage.wait(2.0 * DAY);
    assert_eq!(ran(&mut stage, "n/choosy", with(two(), "", "cacheFor", json!("1d"))), ALL);
    stage.wait(6.0 * DAY);
    assert!(stage.run("n/first").is_over() && stage.bytes_of("n/first") == 0);
    assert_eq!(ran(&mut stage, "n/late", two()), ALL);
}

#[test]
fn outputs_of_two_executions_of_a_task_are_never_mixed() {
    let mut stage = after_one_run();
    // This runs `align` anew, and stops short of `call`.
    stage.wait(2.0 * DAY);
    let failing = with(with(two(), "", "cacheFor", json!("1d")), "/tasks/1", "script", json!("false"));
    assert_eq!(stage.submit("n/failed", failing).phase, Phase::Failed);
    assert_eq!(ran(&mut stage, "n/mended", two()), ["call", "report"]);
}

#[test]
fn an_output_that_lies_where_this_workflow_forbids_it_is_not_reused() {
    let (mut stage, mut spec) = (after_one_run(), two());
    stage.west_has_a_pool = true;
    let calls = json!({"name": "calls", "residency": {"matchLabels": {"zone": "west"}}});
    spec["datasets"].as_array_mut().unwrap().push(calls);
    assert_eq!(ran(&mut stage, "n/stricter", spec), ["call", "report"]);
}

#[test]
fn what_is_lent_outlasts_its_expiry_and_a_restart_until_its_reader_is_done() {
    let mut stage = after_one_run();
    stage.stuck = Some("report".into());
    assert_eq!(stage.submit("n/slow", edited()).phase, Phase::Running);
    stage.edit("n/first", with(two(), "", "cacheFor", json!("0s")));
    stage.restart();
    assert_eq!(stage.bytes_of("n/first"), 3 * MIB, "the calls alone");
    assert!(stage.run("n/first").is_keeping());

    stage.stuck = None;
    stage.wait(0.0);
    assert_eq!(
        (stage.run("n/slow").summary().phase, &stage.ran[..]),
        (Phase::Succeeded, &["report".into()][..])
    );
    assert!(stage.bytes_of("n/first") == 0 && !stage.run("n/first").is_keeping());
}

#[test]
fn a_restarted_hub_knows_what_is_kept() {
    let mut stage = after_one_run();
    stage.restart();
    assert_eq!(ran(&mut stage, "n/second", edited()), ["report"]);
}

#[test]
fn what_has_vanished_from_the_store_is_made_again() {
    let mut stage = after_one_run();
    stage.stores.retain(|(run, ..), _| run != "n/first");
    assert_eq!(ran(&mut stage, "n/second", edited()), ALL);
}

#[test]
fn kept_data_is_charged_once_to_the_run_that_keeps_it() {
    let mut stage = after_one_run();
    stage.stuck = Some("report".into());
    stage.submit("n/borrower", edited());
    stage.wait(DAY);
    let storage = |run| stage.run(run).summary().cost.storage;
    let expected = stage.run("n/first").problem.storage_price(0, (9 * MIB) as f64 * DAY);
    assert!((storage("n/first") / expected - 1.0).abs() < 0.01, "{} for {expected}", storage("n/first"));
    assert_eq!(storage("n/borrower"), 0.0);
}

#[test]
fn kept_data_takes_room_and_gives_way_to_a_run_that_needs_it() {
    let mut stage = Stage::new();
    stage.capacity = Some(150 * MIB);
    ran(&mut stage, "n/first", pipeline(&["a-30"]));
    ran(&mut stage, "other/small", with(pipeline(&["a-10"]), "", "cacheFor", Value::Null));
    assert_eq!(stage.bytes_of("n/first"), 90 * MIB);
    ran(&mut stage, "other/large", with(pipeline(&["a-60"]), "", "cacheFor", Value::Null));
    assert_eq!(stage.bytes_of("n/first"), 0);
}

#[test]
fn a_run_whose_outputs_would_overfill_the_store_keeps_fewer() {
    let mut stage = Stage::new();
    ran(&mut stage, "n/pilot", with(pipeline(&["a-1"]), "", "cacheFor", Value::Null));
    stage.capacity = Some(130 * MIB);
    ran(&mut stage, "n/first", pipeline(&["a-60"]));
    assert!(stage.bytes_of("n/first") <= 130 * MIB);
}

#[test]
fn a_kept_copy_of_a_source_is_planned_as_there_until_it_changes_or_expires() {
    let far =
        with(with(two(), "/datasets/0/source", "dataCenter", json!("west")), "", "cacheFor", Value::Null);
    let mut stage = Stage::new();
    let mut copies = |run, spec, change: fn(&mut Stage)| {
        change(&mut stage);
        let planned = stage.submit(run, spec).plan.unwrap().cost.transfer;
        (stage.copied.iter().sorted().join(" "), (planned * 1024.0).round())
    };
    assert_eq!(copies("n/1", far.clone(), |_| {}), ("a-1 b-2".into(), 3.0));
    assert_eq!(copies("n/2", with(far.clone(), "/datasets/0", "keepFor", json!("1d")), |_| {}).1, 3.0);
    assert_eq!(copies("n/3", far.clone(), |_| {}), (String::new(), 0.0));
    assert_eq!(copies("other/1", far.clone(), |_| {}).1, 3.0);
    let change = |stage: &mut Stage| _ = stage.changed.insert("a-1".into(), "new".into());
    assert_eq!(copies("n/4", far.clone(), change), ("a-1".into(), 1.0));
    assert_eq!(copies("n/5", far, |stage| stage.wait(DAY)).1, 3.0);
}

#[test]
fn a_pilot_makes_the_plan_of_a_larger_run_right() {
    let uncached = |samples| with(pipeline(samples), "", "cacheFor", Value::Null);
    let error = |Summary { plan, cost, .. }: Summary| {
        plan.map(|plan| ((plan.cost.total / cost.total() - 1.0).abs(), plan.guessed_share)).unwrap()
    };
    let large = uncached(&["c-5", "d-8", "e-13"]);
    let (blind, guessed) = error(Stage::new().submit("n/blind", large.clone()));
    assert!(blind > 0.5 && guessed > 0.9, "{blind} {guessed}");

    let mut stage = Stage::new();
    stage.submit("n/pilot", uncached(&["a-1", "b-2"]));
    let (informed, guessed) = error(stage.submit("n/large", large));
    assert!(informed < 0.15 && guessed == 0.0, "{informed} {guessed}");
}
