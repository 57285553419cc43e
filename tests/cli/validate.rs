//! `stowage validate` points to the line at fault.

use crate::stowage;

const MANIFEST: &str = "\
kind: ConfigMap
apiVersion: v1
---
apiVersion: stowage.dev/v1alpha1
kind: Workflow
metadata: {name: w}
spec:
  lists:
    i: {range: 1..3}
  defaults: {image: busybox}
  datasets:
    - name: in-{{i}}
      source: {dataCenter: us-east, path: '{{i}}'}
  tasks:
    - name: first
    - name: second
      forEach: [i]
      inputs: ['in-{{i}}']
      after: [first]
";

#[test]
fn the_examples_are_valid() {
    stowage("validate -f deploy/providers examples/shards.yaml", "").success();
    let files = "examples/sites examples/hello.yaml examples/log-counts examples/weekly/workflow.yaml";
    assert!(stowage(&format!("validate -f {files}"), "").success().contains("log-counts is valid; tasks: 4"));
}

#[test]
fn a_fault_comes_with_its_line() {
    stowage("validate -f -", MANIFEST).success();
    for (right, wrong, fault) in [
        ("inputs:", "imputs:", ":18: Workflow \"w\": spec.tasks[1].imputs: unknown field"),
        ("[first]", "[frist]", ":19: Workflow w: spec.tasks[\"second[1]\"].after: there is no task"),
        ("1..3", "3..1", ":9: Workflow w: spec.lists.i.range"),
        ("image: busybox", "retries: 1", ":15: Workflow w: spec.tasks[\"first\"].image"),
        (", path: '{{i}}'", "", ":13: Workflow w: spec.datasets[\"in-1\"].source"),
        ("  lists:", "  strategy: best\n  lists:", ":8: Workflow w: spec.strategy"),
        ("[i]", "[i}", "line 17"),
    ] {
        stowage("validate -f -", MANIFEST.replace(right, wrong)).assert_refused(fault);
    }
}

#[test]
fn sites_are_checked_when_they_are_given() {
    let manifest = MANIFEST.replace("us-east", "us-north");
    stowage("validate -f -", &manifest).success();
    stowage("validate -f examples/sites -", &manifest).assert_refused("standard input:13: ");
    stowage("validate -f -", "{apiVersion: v1, kind: Pod}").assert_refused("hold no object");
}

#[test]
fn paths_and_values_must_be_of_the_tasks_own_datasets() {
    for (fields, fault) in [
        ("paths: {'in-{{i}}': /tmp/in}", "needs a command or a script"),
        ("script: x, paths: {other: /tmp/in}", "\"other\" is not among"),
        ("script: x, paths: {'in-{{i}}': /tmp/../etc}", "must be absolute"),
        (
            "script: x, outputs: ['o{{i}}'], paths: {'in-{{i}}': /a, 'o{{i}}': /a/b}",
            "\"/a/b\" overlaps \"/a\"",
        ),
        ("script: x, env: [{name: V, valueFrom: {dataset: other}}]", "not among the task's inputs"),
    ] {
        let task =
            format!("{MANIFEST}    - {{name: third, forEach: [i], inputs: ['in-{{{{i}}}}'], {fields}}}\n");
        stowage("validate -f -", task).assert_refused(fault);
    }
}
