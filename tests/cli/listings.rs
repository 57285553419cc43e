//! Parts of datasets, lists of their files, and limits on lists.

use stowage::model::{check_workflow, expand, listings, source_listings};

use crate::authoring::{flat, refusal, task, written};
use crate::stowage;

#[test]
fn a_part_of_a_source_is_a_source_with_the_same_rules() {
    let mut spec = written(
        "{parameters: {run: '7'}, lists: {s: {files: 'reads/run{{run}}/*.fq', limit: 2}},
          datasets: [{name: reads, size: 2Gi, pinned: true, source: {dataCenter: eu, path: in/}}],
          tasks: [{name: t, forEach: [s], inputs: ['reads/run{{run}}/{{s}}.fq']}]}",
    );
    let [(listing, source)] = &source_listings(&spec, "w").unwrap()[..] else { panic!() };
    assert_eq!((&*listing.pattern.to_string(), &*source.data_center), ("reads/run7/*.fq", "eu"));
    assert!(listing.fill(&mut spec, "w", Vec::new()).unwrap_err().cause.contains("nothing matches"));
    listing.fill(&mut spec, "w", ["a", "{{run}}", "c"].map(String::from).into()).unwrap();

    let spec = expand(spec, "w").unwrap();
    let expected = "{tasks: [{name: 't[a]', inputs: [reads/run7/a.fq]}, {name: 't[{{run}}]', inputs: ['reads/run7/{{run}}.fq']}],
        datasets: [{name: reads, size: 2Gi, pinned: true, source: {dataCenter: eu, path: in/}},
        {name: reads/run7/a.fq, size: 1Gi, pinned: true, source: {dataCenter: eu, path: in/run7/a.fq}},
        {name: 'reads/run7/{{run}}.fq', size: 1Gi, pinned: true, source: {dataCenter: eu, path: 'in/run7/{{run}}.fq'}}]}";
    assert_eq!(spec, written(expected));
    assert_eq!(expand(spec.clone(), "w").unwrap(), spec);
}

#[test]
fn the_parts_of_an_output_come_from_one_added_task() {
    let spec = flat(
        "tasks: [{name: a, image: i, outputs: [d]}, {name: b, inputs: [d/x, d/y/z]}, {name: c, inputs: [d/x]}]",
    );
    let split = task(&spec, "stowage:split[d]");
    assert_eq!((&split.inputs[..], split.image.as_deref()), (&["d".to_owned()][..], Some("i")));
    assert_eq!(split.outputs, ["d/x", "d/y/z"]);
    assert_eq!(expand(spec.clone(), "w").unwrap(), spec);
}

#[test]
fn a_limit_keeps_every_row_of_the_first_items() {
    let spec = flat(
        r#"{lists: {s: {limit: 2, sheet: "id,lane\na,1\nb,1\nc,1\na,2"}}, tasks: [{name: t, args: ['{{s}}{{s.lane}}']}]}"#,
    );
    assert_eq!(spec.tasks[0].args, ["a1", "b1", "a2"]);
}

#[test]
fn mistakes_show_before_any_list_is_filled() {
    assert!(
        listings(&written("lists: {s: {files: '*.fq'}}"), "w").unwrap_err().field == "spec.lists.s.files"
    );
    let misspelt = "{lists: {s: {files: shrads/*}}, tasks: [{name: a, outputs: [shards]}]}";
    assert!(refusal(misspelt).contains("did you mean \"shards\""));
    for (tasks, cause) in [
        ("{name: a, outputs: [d], args: ['{{s}}']}", "cycle"),
        ("{name: a, outputs: [d]}, {name: b, inputs: [d, d/x]}", "lies within \"d\""),
        ("{name: a, outputs: [d]}, {name: b, inputs: [d/../x]}", "cannot be used as a file name"),
        ("{name: a, outputs: [d, e/x]}", "cannot be used as a file name"),
    ] {
        let spec =
            flat(&format!("{{lists: {{s: {{files: d/*}}}}, defaults: {{image: i}}, tasks: [{tasks}]}}"));
        let refusal = check_workflow(&spec, "w").unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_plan_says_that_a_list_is_not_known_yet() {
    let output = stowage("plan -f examples/sites examples/shards.yaml", "");
    output.success();
    assert!(output.stderr.contains("list shard counts as one item"), "{}", output.stderr);
}

#[test]
fn submit_refuses_before_it_connects() {
    stowage("submit -f examples/hello.yaml --limit 5", "").assert_refused("it has no lists");
    stowage("submit -f examples/shards.yaml --limit shrd=5", "").assert_refused("it has log, shard");
    let huge = "{apiVersion: stowage.dev/v1alpha1, kind: Workflow, metadata: {name: w},
        spec: {lists: {a: {range: 1..500}, b: {range: 1..500}}, tasks: [{name: t, forEach: [a, b]}]}}";
    stowage("submit -f -", huge).assert_refused("at most 200000");
}
