use std::fs;
use std::process::Command;

use itertools::Itertools;
use serde_json::json;
use stowage::api::WorkflowSpec;

use crate::stowage;

/// One small workflow in each layout: `a` turns `raw` into `mid` for `b`, and `c` only waits for `b`.
pub const SAMPLES: [&str; 5] = [
    r#"{"name": "Demo", "schemaVersion": "1.0", "workflow": {"jobs": [
        {"name": "a", "runtime": 1.5, "cores": 2.0, "memory": 1048.576, "files": [
            {"link": "input", "name": "raw", "size": 5000000000}, {"link": "output", "name": "mid", "size": 20}]},
        {"name": "b", "runtime": 2, "parents": ["a"], "files": [{"link": "input", "name": "mid", "size": 20}]},
        {"name": "c", "runtime": 0, "parents": ["b"]}]}}"#,
    r#"{"name": "Demo", "schemaVersion": "1.4", "workflow": {"tasks": [
        {"name": "a", "id": "1", "runtimeInSeconds": 1.5, "cores": 2, "memoryInBytes": 1048576, "files": [
            {"link": "input", "name": "raw", "sizeInBytes": 5000000000},
            {"link": "output", "path": "/w/", "name": "mid", "sizeInBytes": 20}]},
        {"name": "b", "id": "2", "runtimeInSeconds": 2, "parents": ["1"], "children": ["c"], "files": [
            {"link": "input", "path": "/w", "name": "mid", "sizeInBytes": 20}]},
        {"name": "c", "id": "3", "runtimeInSeconds": 0}]}}"#,
    r#"{"name": "Demo", "schemaVersion": "1.5", "workflow": {
        "specification": {
            "tasks": [{"id": "a", "inputFiles": ["/in/raw"], "outputFiles": ["/w/mid"], "children": ["b"]},
                      {"id": "b", "inputFiles": ["/w/mid"]}, {"id": "c", "parents": ["b"]}],
            "files": [{"id": "/in/raw", "sizeInBytes": 5000000000}, {"id": "/w/mid", "sizeInBytes": 20}]},
        "execution": {"tasks": [{"id": "c", "runtimeInSeconds": 0}, {"id": "b", "runtimeInSeconds": 2},
            {"id": "a", "runtimeInSeconds": 1.5, "coreCount": 2, "memoryInBytes": 1048576}]}}}"#,
    r#"<adag version="2.1" name="Demo">
        <job id="a" runtime="1.5" cores="2"><profile namespace="pegasus" key="memory">1</profile>
            <uses file="raw" link="input" size="5000000000"/><uses file="mid" link="output" size="20"/></job>
        <job id="b" runtime="2"><uses file="mid" link="input" size="20"/></job><job id="c" runtime="0"/>
        <child ref="b"><parent ref="a"/></child><child ref="c"><parent ref="b"/></child></adag>"#,
    r#"<?xml version="1.0"?><p:adag xmlns:p="http://pegasus.isi.edu/schema/DAX" version="3.6" name="Demo">
        <p:file name="raw"><p:metadata key="size">5000000000</p:metadata></p:file>
        <p:job id="a"><p:argument>-i <p:file name="raw"/></p:argument><p:profile key="runtime">1.5</p:profile>
            <p:profile key="cores">2</p:profile><p:profile key="memory">1</p:profile><p:uses name="raw" link="input"/>
            <p:uses name="mid" link="output"><p:metadata key="size">20</p:metadata></p:uses></p:job>
        <p:job id="b"><p:metadata key="runtime">2</p:metadata><p:uses name="mid" link="input"/></p:job>
        <p:job id="c"><p:profile key="runtime">0</p:profile></p:job>
        <p:child ref="b"><p:parent ref="a"/></p:child><p:child ref="c"><p:parent ref="b"/></p:child></p:adag>"#,
];

/// A DAX from jobs written as `id inputs outputs parents`, with one letter for each name.
fn dax(jobs: &[&str]) -> String {
    let job = |job: &&str| {
        let (id, inputs, outputs, parents) = job.split(' ').collect_tuple().unwrap();
        let uses = |files: &str, link| {
            files.chars().map(|f| format!("<uses file='{f}' link='{link}' size='1'/>")).join("")
        };
        let parents = parents.chars().map(|parent| format!("<parent ref='{parent}'/>")).join("");
        let (inputs, outputs) = (uses(inputs, "input"), uses(outputs, "output"));
        format!("<job id='{id}' runtime='1'>{inputs}{outputs}</job><child ref='{id}'>{parents}</child>")
    };
    format!("<adag>\n{}\n</adag>", jobs.iter().map(job).join("\n"))
}

fn inputs(spec: &WorkflowSpec) -> Vec<String> {
    spec.tasks.iter().map(|task| task.inputs.join(" ")).collect()
}

#[test]
fn every_layout_gives_the_same_workflow() {
    let expected = json!({
        "datasets": [{"name": "raw", "size": "5000000000"}, {"name": "mid", "size": "20"}],
        "tasks": [
            {"name": "a", "runtime": "1.5s", "inputs": ["raw"], "outputs": ["mid"],
             "resources": {"requests": {"cpu": "2", "memory": "1Mi"}}},
            {"name": "b", "runtime": "2s", "inputs": ["mid"]},
            {"name": "c", "runtime": "0s", "after": ["b"]},
        ],
    });
    for sample in SAMPLES {
        let output = stowage("import -", sample);
        assert_eq!((json!(output.workflow()), &*output.stderr), (expected.clone(), ""), "{sample}");
    }
}

#[test]
fn a_file_with_several_writers_is_read_from_the_declared_parents() {
    let output = stowage("import -", dax(&["a  f ", "b  f ", "c f  b", "d f  ab", "e f  "]));
    assert_eq!(inputs(&output.workflow()), ["", "", "f~2", "f f~2", "f~3"]);
    assert!(
        output.stderr.contains("several writers, split into one dataset for each: 1"),
        "{}",
        output.stderr
    );
}

#[test]
fn files_imply_edges_unless_that_would_close_a_cycle() {
    assert_eq!(inputs(&stowage("import -", dax(&["a f  ", "b  f "])).workflow()), ["f", ""]);
    let overwritten = stowage("import -", dax(&["a f  ", "b  f a"])).workflow();
    assert_eq!((&*overwritten.tasks[0].inputs[0], &*overwritten.tasks[1].outputs[0]), ("f", "f~2"));
}

#[test]
fn negative_figures_are_repaired_and_counted() {
    let output = stowage("import -", dax(&["a f  ", "b   "]).replace("'1'", "'-1'"));
    assert_eq!(output.workflow().tasks[0].runtime.unwrap().seconds(), 0.0);
    assert_eq!(
        output.stderr,
        "repaired: negative runtimes, set to 0: 2\nrepaired: negative sizes, set to 0: 1\n"
    );
}

#[test]
fn errors_name_the_place() {
    let cases = [
        (SAMPLES[0][..200].to_owned(), "workflow.jobs[0].files[0].size: EOF while parsing a value at line 3"),
        (SAMPLES[3].replace("</adag>", ""), "line 5: the file ends before </adag>"),
        (SAMPLES[3].replace("1.5", "NaN"), "line 2: <job>: runtime: \"NaN\" is not a number"),
        (SAMPLES[2].replace("1.5\"", "2.0\""), "schemaVersion"),
        ("\n<html/>".into(), "line 2: <html>: the outermost element is not <adag>"),
        ("{}".into(), "missing field `schemaVersion`"),
        ("id,runtime".into(), "line 1: \"id,runtime\" is not the start of"),
        (dax(&["a   b", "b   a"]), "cycle"),
        (dax(&["a   z"]), "there is no task \"z\""),
        (dax(&["a   ", "a   "]), "two tasks have the id \"a\""),
        (format!("<adag>{}", "<x>".repeat(100)), "nested more than 64 deep"),
    ];
    for (text, cause) in cases {
        stowage("import -", text).assert_refused(cause);
    }
}

#[test]
fn no_truncation_of_a_file_imports() {
    for sample in SAMPLES {
        assert!((0..sample.len()).all(|length| stowage::formats::import::import(&sample[..length]).is_err()));
    }
}

#[test]
fn inputs_are_spread_evenly() {
    let spec = stowage("import - --spread east,west", dax(&["a fghi o "])).workflow();
    let sites =
        spec.datasets.iter().map(|dataset| dataset.source.as_ref().map_or("", |source| &source.data_center));
    assert_eq!(sites.collect_vec(), ["east", "west", "east", "west", ""]);
}

#[test]
fn a_replay_makes_its_own_inputs_and_takes_no_name_for_shell_text() {
    for name in ["$(touch x) `touch y`; *", "-n", "no", "010", "1e3", "y", "a: b #c"] {
        let options = "import - --replay --spread east --time-scale 0.01 --size-scale 0.0000002";
        let spec = stowage(options, SAMPLES[3].replace("raw", name)).workflow();
        assert!(spec.datasets.iter().all(|dataset| dataset.source.is_none()));

        let out = tempfile::tempdir().unwrap();
        for task in &spec.tasks {
            let words = task.command[1..].iter().map(|word| word.replace("/stowage/out", "."));
            let status =
                Command::new(&task.command[0]).args(words).args(&task.args).current_dir(&out).status();
            assert!(status.unwrap().success());
        }
        let files = fs::read_dir(&out).unwrap().map(Result::unwrap);
        let written =
            files.map(|file| (file.file_name().into_string().unwrap(), file.metadata().unwrap().len()));
        let expected =
            [(name, 1000), ("mid", 1), ("inputs-made", 0)].map(|(name, bytes)| (name.to_owned(), bytes));
        assert_eq!(written.sorted().collect_vec(), expected.into_iter().sorted().collect_vec());
    }
}
