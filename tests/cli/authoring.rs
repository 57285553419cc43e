//! Parameters, lists, defaults, templates and scripts, and the flat tasks that they stand for.

use serde_json::{Value, json};
use stowage::api::{Task, WorkflowSpec};
use stowage::model::expand;

use crate::stowage;

pub fn written(yaml: &str) -> WorkflowSpec {
    serde_json::from_value(serde_saphyr::from_str(yaml).unwrap()).unwrap()
}

pub fn flat(yaml: &str) -> WorkflowSpec {
    expand(written(yaml), "w").unwrap()
}

pub fn refusal(yaml: &str) -> String {
    expand(written(yaml), "w").unwrap_err().to_string()
}

pub fn task<'a>(spec: &'a WorkflowSpec, name: &str) -> &'a Task {
    spec.tasks.iter().find(|task| task.name == name).unwrap()
}

fn env(task: &Task) -> Vec<(&str, &str)> {
    task.env.iter().map(|variable| (&*variable.name, variable.value.as_deref().unwrap())).collect()
}

/// Each item of a sheet, with its column `path`.
fn sheet(text: &str) -> Result<Vec<String>, String> {
    let spec =
        json!({"lists": {"s": {"sheet": text}}, "tasks": [{"name": "t", "args": ["{{s}}={{s.path}}"]}]});
    let spec = expand(written(&spec.to_string()), "w").map_err(|invalid| invalid.to_string())?;
    Ok(spec.tasks[0].args.clone())
}

#[test]
fn a_manifest_that_declares_no_names_keeps_its_braces() {
    let plain = "tasks: [{name: '{{a}}', command: [sh, -c, '{{b}}'], args: ['{{.Name}}'], inputs: [x, x]}]";
    assert_eq!(flat(plain), written(plain));
    assert_eq!(flat("{defaults: {image: i}, tasks: [{name: a, args: ['{{b}}']}]}").tasks[0].args, ["{{b}}"]);
}

#[test]
fn values_are_never_expanded_again_or_put_into_code() {
    let spec = flat(
        "{parameters: {a: '{{b}} $(id) \"', b: x, unused: z}, tasks: [
            {name: t, with: {c: '<{{a}}>'}, script: 'echo $a ${c}', args: ['{{ a }}{{b}}', '{{{b}}}', '{{.Go}}']}]}",
    );
    assert_eq!(spec.tasks[0].command, ["sh", "-euc", "echo $a ${c}", "script"]);
    assert_eq!(spec.tasks[0].args, ["{{b}} $(id) \"x", "{x}", "{{.Go}}"]);
    assert_eq!(env(&spec.tasks[0]), [("a", "{{b}} $(id) \""), ("c", "<{{b}} $(id) \">")]);
    assert_eq!(expand(spec.clone(), "w"), Ok(spec));

    for code in [
        "script: 'echo {{a}}'",
        "command: [sh, -c, 'echo {{a}}']",
        "command: [/bin/bash, -euo, pipefail, -c], args: ['echo {{a}}']",
        "command: [python3.12], args: [-c, 'print({{a}})']",
        "args: [sh, -c, 'echo {{a}}']",
    ] {
        let refusal = refusal(&format!("{{parameters: {{a: x}}, tasks: [{{name: t, {code}}}]}}"));
        assert!(refusal.contains("read the variable \"$a\""), "{code}: {refusal}");
    }
    let data =
        flat("{parameters: {a: x}, tasks: [{name: t, command: [python, tool.py], args: [-c, '{{a}}']}]}");
    assert_eq!(data.tasks[0].args, ["-c", "x"]);
}

#[test]
fn a_task_overrides_its_template_which_overrides_the_defaults() {
    let spec = flat(
        "{defaults: {image: d, retries: 2, resources: {requests: {cpu: 2, memory: 1Gi}}, env: [{name: A, value: d}, {name: B, value: d}]},
          templates: [{name: t, image: t, isolate: true, with: {p: one, q: two}, args: ['{{p}}', '{{q}}']}],
          tasks: [{name: a, template: t, with: {q: own}, retries: 0, isolate: false, resources: {requests: {cpu: 4}}, env: [{name: B, value: own}]}]}",
    );
    let expected = "tasks: [{name: a, image: t, args: [one, own], retries: 0, isolate: false,
        resources: {requests: {cpu: 4, memory: 1Gi}}, env: [{name: A, value: d}, {name: B, value: own}]}]";
    assert_eq!(spec, written(expected));
}

#[test]
fn a_fan_in_reads_all_of_a_fan_out_or_only_its_key() {
    let spec = flat(
        r#"{lists: {s: {sheet: "id,family,Read 1\na,f,a.fq\nb,f,b.fq\nc,g,c.fq"}, r: {range: 09..10}},
          datasets: [{name: 'reads-{{s}}', source: {dataCenter: east, path: '{{s.Read 1}}'}}],
          tasks: [
            {name: split, forEach: [s], inputs: ['reads-{{s}}'], outputs: ['{{s}}.{{r}}'], script: 'echo $s_Read_1'},
            {name: call, forEach: [r], inputs: ['{{s}}.{{r}}'], outputs: ['{{r}}.vcf']},
            {name: kin, forEach: [s.family, r], inputs: ['{{s}}.{{r}}'], args: ['{{s.family}}'], after: ['call[{{r}}]']},
            {name: all, inputs: ['{{r}}.vcf'], args: ['{{s.family}}'], after: [split]}]}"#,
    );
    assert_eq!(spec.tasks.len(), 3 + 2 + 4 + 1);
    assert_eq!(spec.datasets[2].source.as_ref().unwrap().path.as_deref(), Some("c.fq"));
    assert_eq!(task(&spec, "split[b]").outputs, ["b.09", "b.10"]);
    assert_eq!(env(task(&spec, "split[b]")), [("s_Read_1", "b.fq")]);
    assert_eq!(task(&spec, "call[10]").inputs, ["a.10", "b.10", "c.10"]);
    let kin = task(&spec, "kin[f,09]");
    assert_eq!(json!([kin.inputs, kin.args, kin.after]), json!([["a.09", "b.09"], ["f"], ["call[09]"]]));
    assert_eq!(task(&spec, "all").args, ["f", "f", "g"]);
    assert_eq!(task(&spec, "all").after, ["split[a]", "split[b]", "split[c]"]);
}

#[test]
fn sheets_are_read_as_spreadsheets_save_them() {
    for text in [
        "id,path\n007,a b\nx,é",
        "\u{feff}id;path\r\n007;a b\r\n;\r\nx;é\r\n",
        "\nid\tnote, free\tpath\t\n007\t5\" disk\ta b\t\n\nx\t\té\t\n",
        "sep=|\nid|path\n007|a b\nx|é",
        ",\"id\",path\r,007,\"a b\"\r,x,é",
        "#id, path\n007, a b\nx, é",
    ] {
        assert_eq!(sheet(text), Ok(vec!["007=a b".into(), "x=é".into()]), "{text:?}");
    }
    for (text, cause) in [
        ("Samples\nid\tpath\na\tb", "line 2: \"path\" is in column 2, which has no name"),
        ("id,path\r\na,b\r\n\r\nc", "line 4: it has 1 of the 2 cells"),
        ("id,path\na,b\na,b", "line 3: it repeats line 2"),
        ("id,path\na,\"b\nc,d", "line 2: a quote is not closed"),
        ("id,path\n,b", "names the item, is empty"),
        ("id,path,path\na,b,c", "two columns are called \"path\""),
        ("id;path,note\na;b,c", "sep="),
        ("id,File\na,b", "the sheet's first row has id, File"),
        ("id,path\n", "no items"),
    ] {
        assert!(sheet(text).unwrap_err().contains(cause), "{text:?}: {:?}", sheet(text));
    }
}

#[test]
fn mistakes_are_refused_by_field_and_cause() {
    for (task, cause) in [
        (
            "args: ['{{smaple}}']",
            "[\"t\"].args: there is no list or parameter \"smaple\" (did you mean \"sample\"?)",
        ),
        ("image: '{{sample}}'", "put sample in the task's forEach"),
        ("forEach: [sample], image: '{{sample.lane}}'", "several values for \"a\", such as \"1\" and \"2\""),
        ("forEach: [p]", "is a parameter, and not a list"),
        ("template: nothing", "there is no template"),
        ("template: base, with: {levle: x}", "did you mean \"level\"?"),
        ("script: \"#!/bin/bash\\ntrue\"", "name the interpreter in command"),
    ] {
        let refusal = refusal(&format!(
            r#"{{parameters: {{p: x}}, lists: {{sample: {{sheet: "id,lane\na,1\na,2"}}}},
              templates: [{{name: base, with: {{level: x}}}}], tasks: [{{name: t, {task}}}]}}"#
        ));
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn a_range_makes_100_000_tasks_and_what_passes_a_limit_is_refused() {
    let spec = flat("{lists: {i: {range: 1..100000}}, tasks: [{name: t, forEach: [i], script: echo $i}]}");
    assert_eq!((spec.tasks.len(), env(&spec.tasks[99_999])), (100_000, vec![("i", "100000")]));

    let lists = "lists: {i: {range: 1..2000}, j: {range: 1..2000}}";
    let long = "x".repeat(100_000);
    for (rest, cause) in [
        ("tasks: [{name: t, forEach: [i, j]}]".to_owned(), "this makes 4000000 tasks"),
        ("datasets: [{name: '{{i}}-{{j}}'}], tasks: [{name: t}]".into(), "this makes 4000000 datasets"),
        ("tasks: [{name: t, inputs: ['{{i}}-{{j}}']}]".into(), "one task may expand to at most 20000"),
        (format!("tasks: [{{name: t, forEach: [i], script: {long}}}]"), "at most 128MiB of text"),
        (format!("tasks: [{{name: t, script: {long}{long}}}]"), "at most 131071 bytes"),
    ] {
        assert!(refusal(&format!("{{{lists}, {rest}}}")).contains(cause), "{cause}");
    }
    assert!(
        refusal("{lists: {i: {range: 0..18446744073709551615}}, tasks: []}").contains("at most 200000 items")
    );
}

#[test]
fn the_command_line_sets_parameters_and_sheets() {
    let plan = "plan -o json -f examples/sites examples/log-counts/workflow.yaml";
    let output = stowage(&format!("{plan} -p status=404 --sheet region=-"), "name\r\nus-west\r\n");
    assert!(output.success().contains("count[us-west]") && !output.stdout.contains("count[us-east]"));
    stowage(&format!("{plan} -p state=404"), "")
        .assert_refused("spec.parameters has no \"state\": it has status");
}

#[test]
fn every_strategy_keeps_a_task_where_its_selector_says() {
    let manifest = |jurisdiction| {
        let selector = json!({"matchLabels": {"jurisdiction": jurisdiction}});
        let tasks = json!([{"name": "a", "outputs": ["x"]}, {"name": "b", "inputs": ["x"], "dataCenterSelector": selector}]);
        json!({"apiVersion": "stowage.dev/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"}, "spec": {"tasks": tasks}})
    };
    for strategy in stowage::planner::strategies::ALL.iter().map(|strategy| strategy.name) {
        let output = stowage(
            &format!("plan -o json --strategy {strategy} -f examples/sites -"),
            manifest("eu").to_string(),
        );
        let plan: Value = serde_json::from_str(output.success()).unwrap();
        let b = plan["tasks"].as_array().unwrap().iter().find(|task| task["name"] == "b").unwrap();
        let instance = plan["instances"].as_array().unwrap().iter().find(|it| it["name"] == b["instance"]);
        assert_eq!(instance.unwrap()["dataCenter"], "eu-central", "{strategy}");
    }
    stowage("plan -f examples/sites -", manifest("mars").to_string()).assert_refused("has jurisdiction=mars");
}

#[test]
fn capitals_in_a_heading_matter_only_between_two_that_are_otherwise_alike() {
    assert_eq!(sheet("ID,Path\na,x").unwrap(), ["a=x"]);
    assert_eq!(sheet("id,PATH,path\na,x,y").unwrap(), ["a=y"]);
    assert!(sheet("id,PATH,Path\na,x,y").unwrap_err().contains("no column"));
    let spec = flat(
        r#"{lists: {s: {sheet: "id,Read 1\na,x"}}, tasks: [{name: t, forEach: [s], script: $s_read_1}]}"#,
    );
    assert_eq!(env(&spec.tasks[0]), [("s_read_1", "x")]);
}

#[test]
fn parts_and_lists_of_files_count_against_the_limits() {
    let labels = json!({"matchLabels": {"key": "x".repeat(100_000)}});
    let spec = json!({
        "lists": {"i": {"range": "1..2000"}},
        "datasets": [{"name": "d", "source": {"dataCenter": "east", "path": "d/"}, "residency": labels}],
        "tasks": [{"name": "t", "forEach": ["i"], "inputs": ["d/{{i}}"]}],
    });
    assert!(refusal(&spec.to_string()).contains("at most 128MiB of text"));

    let lists: serde_json::Map<_, _> = (0..17).map(|n| (format!("l{n}"), json!({"files": "d/*"}))).collect();
    let spec = written(&json!({"lists": lists, "tasks": []}).to_string());
    assert!(::stowage::model::listings(&spec, "w").unwrap_err().cause.contains("at most 16 lists"));
}
