//! What is refused before anything is spent, and with which words.

use crate::scenario::{plan, problem};

const GRANTS: &str = "a: {storage: {grants: [
    {url: 's3://data/open', namespaces: [team], residency: {matchLabels: {eu: 'no'}}},
    {url: 's3://data/theirs', namespaces: [other]},
    {url: 's3://a', namespaces: [team], writable: true}]}}";

#[track_caller]
fn assert_refused(overrides: &str, workflow: &str, words: &str) {
    let planned = problem(overrides, workflow).map_err(|invalid| invalid.to_string());
    let message =
        planned.and_then(|problem| plan(&problem).map_err(|refusal| refusal.to_string())).unwrap_err();
    assert!(message.contains(words), "{workflow}\n{message}");
}

fn reading(source: &str) -> String {
    format!("{{datasets: [{{name: d, size: 1Gi, source: {source}}}], tasks: [{{name: t, inputs: [d]}}]}}")
}

#[test]
fn a_faulty_graph_is_refused_with_its_cause() {
    let cases = [
        (
            "[{name: s}, {name: t, after: [u]}, {name: u, after: [t]}]",
            r#"cycle: "t" waits for "u" waits for "t""#,
        ),
        ("[{name: t, inputs: [d], outputs: [d]}]", "there is a cycle"),
        (
            "[{name: align}, {name: t, after: [aling]}]",
            r#"spec.tasks["t"].after: there is no task "aling" (did you mean "align"?)"#,
        ),
        ("[{name: t, inputs: [reads]}]", r#"inputs: there is no dataset "reads""#),
        ("[{name: t}, {name: t}]", "duplicate name"),
        ("[{name: t, outputs: [d]}, {name: u, outputs: [d]}]", r#"dataset "d" has two writers"#),
        ("[{name: t, outputs: [../d]}]", "cannot be used as a file name"),
        ("[{name: t, resources: {requests: {cpu: 2}}}]", "fits no pool: it needs 2 CPUs"),
        (
            "[{name: t, resources: {requests: {memory: 2Gi}, limits: {memory: 1Gi}}}]",
            "limits.memory: 1Gi is below",
        ),
        ("[{name: t, env: [{name: A=B}]}]", r#"env["A=B"]"#),
    ];
    for (tasks, words) in cases {
        assert_refused("{}", &format!("tasks: {tasks}"), words);
    }
}

#[test]
fn a_source_cannot_leave_its_namespace_or_its_grant() {
    let cases = [
        ("path: ../other/x", "leaves the namespace"),
        ("path: /other/x", "leaves the namespace"),
        ("path: .stowage/x", "Stowage's own prefix"),
        ("url: 's3://data/opened'", "no grant"),
        ("url: 's3://data/theirs/x'", "no grant"),
        ("url: 's3://data/open/../theirs'", r#"".." segment"#),
        ("url: 's3://a/root/other/x'", "prefixes of other namespaces"),
        ("url: 's3://a'", "prefixes of other namespaces"),
        ("url: 's3://a/root/team'", "Stowage's own prefix"),
    ];
    for (place, words) in cases {
        assert_refused(GRANTS, &reading(&format!("{{dataCenter: a, {place}}}")), words);
    }
    for (place, url) in
        [("path: runs/1/", "s3://a/root/team/runs/1/"), ("url: 's3://a/beside'", "s3://a/beside")]
    {
        let problem = problem(GRANTS, &reading(&format!("{{dataCenter: a, {place}}}"))).unwrap();
        assert_eq!(problem.datasets[0].source.as_ref().unwrap().url.as_deref(), Some(url));
    }
}

#[test]
fn a_destination_must_be_writable_and_overlap_nothing() {
    let cases = [
        ("url: 's3://data/open/out'", "is not writable"),
        ("path: in/part", r#"overlaps the source of dataset "d""#),
        ("path: out", "overlaps the destination"),
    ];
    for (place, words) in cases {
        let workflow = format!(
            "{{tasks: [{{name: t, inputs: [d], outputs: [r, s]}}], datasets: [
               {{name: d, source: {{dataCenter: a, path: in/}}}},
               {{name: r, destination: {{dataCenter: a, {place}}}}},
               {{name: s, destination: {{dataCenter: a, path: out/s}}}}]}}"
        );
        assert_refused(GRANTS, &workflow, words);
    }
}

#[test]
fn a_grant_s_residency_is_inherited_and_cannot_be_lifted_from_the_source() {
    let workflow = |release: &str| {
        format!(
            "{{tasks: [{{name: t, inputs: [d], outputs: [r]}}], datasets: [
               {{name: d, source: {{dataCenter: a, url: 's3://data/open/x'}}, residency: {{}}}},
               {{name: r, destination: {{dataCenter: b}}, {release}}}]}}"
        )
    };
    assert_refused(GRANTS, &workflow("size: 1"), "allows a, c, and not b");
    let released = problem(GRANTS, &workflow("residency: {}")).unwrap();
    assert_eq!(released.site_names(&released.tasks[0].sites), "a, c");
}

#[test]
fn a_task_with_nowhere_to_run_is_told_why() {
    let pinned =
        "{datasets: [{name: d, size: 2Gi, pinned: true, source: {dataCenter: a}}, {name: r, size: 3Gi}],
        tasks: [{name: t, inputs: [d], outputs: [r]}]}";
    assert_refused("a: {cordon: true}", pinned, "DataCenter a is cordoned");
    assert_refused("a: {namespaces: [other]}", pinned, "not open to namespace team");
    assert_refused("a: {pools: []}", pinned, "there is none in a");
    assert_refused("a: {storage: {capacity: 1Gi}}", pinned, "storage.capacity leaves 1Gi");
    assert_refused(
        "a: {pools: [{instanceType: one, maxInstances: 1, disk: 4Gi}]}",
        pinned,
        "has a disk of 4Gi",
    );
    assert_refused("a: {pools: [{instanceType: one, maxInstances: 0}]}", pinned, "maxInstances");
    assert_refused(
        "a: {pools: [{instanceType: onee, maxInstances: 1}]}",
        pinned,
        r#"DataCenter a: spec.pools["onee"]"#,
    );
    let unpriced = "{a: {pools: []}, cloud: {transfer: null}}";
    assert_refused(
        unpriced,
        &reading("{dataCenter: a}"),
        "set spec.transfer.interRegionPricePerGiB of CloudProvider cloud",
    );
    let torn = "{tasks: [{name: t, inputs: [d, e]}], datasets: [
        {name: d, pinned: true, source: {dataCenter: a}}, {name: e, pinned: true, source: {dataCenter: b}}]}";
    assert_refused("{}", torn, r#""d" may be in a; "e" may be in b"#);
}

#[test]
fn a_missed_goal_names_the_limit_and_the_nearest_value() {
    let workflow = |goal: &str| {
        format!("{{goal: {goal}, tasks: [{{name: t, runtime: 100s}}, {{name: u, runtime: 100s}}]}}")
    };
    assert_refused(
        "{}",
        &workflow("{deadline: 1m}"),
        "goal.deadline of 1m cannot be met: the nearest plan takes 1m40s",
    );
    assert_refused(
        "{}",
        &workflow("{budget: 0.1}"),
        "goal.budget of 0.1 cannot be met: the nearest plan costs 0.2",
    );
    assert_refused("{}", &workflow("{minimize: Time, budget: 0.1}"), "the nearest plan costs 0.2");
    let failing = "cloud: {instanceTypes: [{name: one, cpu: 1, memory: 1Gi, pricePerHour: 1, failures: {scale: 1m, shape: 1}}]}";
    assert_refused(failing, &workflow("{reliability: 0.99}"), "goal.reliability of 0.99 cannot be met");
}
