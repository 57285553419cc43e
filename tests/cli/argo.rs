//! `stowage import` of Argo Workflows. The end-to-end tests run the same pipeline.

use crate::stowage;

const PIPELINE: &str = include_str!("pipeline.argo.yaml");

#[test]
fn nested_templates_and_loops_become_one_task_for_each_pod() {
    let output = stowage("import -", PIPELINE);
    stowage("validate -f -", output.success()).success();
    let tasks = output.workflow().tasks;
    let edges: Vec<_> =
        tasks.iter().map(|task| format!("{} < {}", task.name, task.after.join(" "))).collect();
    let expected = [
        "make < ",
        "idle.each[0] < make",
        "idle.each[1] < make",
        "idle.again[0] < idle.each[0] idle.each[1]",
        "idle.again[1] < idle.each[0] idle.each[1]",
        "check < make idle.again[0] idle.again[1]",
    ];
    assert_eq!(edges, expected);
    assert_eq!([&tasks[2].command[1], &tasks[3].command[1]], ["b", "it's"]);
    assert_eq!(tasks[2].retries, Some(3));
    assert_eq!(tasks[5].paths["make.tree"], "/data/tree");
    assert!(output.stderr.contains("need sh in their image, to pass on an output: 2"), "{}", output.stderr);
}

#[test]
fn a_gpu_is_kept() {
    let tasks = stowage("import -", PIPELINE.replace("cpu: 100m", "nvidia.com/gpu: 2")).workflow().tasks;
    assert!(tasks.iter().any(|task| task.extended_resources.get("nvidia.com/gpu") == Some(&2)));
}

#[test]
fn what_cannot_be_expressed_is_refused_by_name_and_place() {
    for (right, wrong, cause) in [
        (
            "name: make, template",
            "name: make, when: a == b, template",
            "template \"main\": dag.tasks[1].when: Stowage cannot",
        ),
        ("  entrypoint:", "  onExit: say\n  entrypoint:", "spec.onExit: Stowage cannot"),
        ("cpu: 100m", "hugepages-2Mi: 2Mi", "container.resources.requests.hugepages-2Mi"),
        ("idle.Succeeded", "idle.Failed", "task \"check\": depends: \"idle.Failed\""),
        ("dependencies: [make]", "dependencies: [check]", "cycle"),
        (
            "dependencies: [make]",
            "depends: make, withParam: '{{tasks.make.outputs.result}}'",
            "withParam: it depends on a task's output",
        ),
        ("again, template: say", "again, template: main", "calls itself"),
        ("{{item.text}}", "{{=item.n + 1}}", "step \"each\": parameters.text: {{=item.n + 1}}"),
        ("count: 2", "count: 4000000000", "more than 200000 items"),
        ("{limit: \"3\"}", "{}", "cannot retry without end"),
    ] {
        stowage("import -", PIPELINE.replace(right, wrong)).assert_refused(cause);
    }
}
