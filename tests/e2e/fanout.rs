//! Fan-outs over files, and Workflows that are too large for etcd.

use serde_json::json;

use crate::harness::{Tenant, User, wait_until};

#[test]
fn each_task_sees_only_its_parts_wherever_it_runs() {
    let tenant = Tenant::new("parts");
    let run = tenant.apply(
        "w",
        r#"
        lists: {item: {files: "tree/*/data"}}
        defaults: {image: "busybox:1.37"}
        datasets: [{name: all, destination: {dataCenter: us-east, path: all}}]
        tasks:
          - name: make
            dataCenterSelector: {matchLabels: {jurisdiction: us}}
            outputs: [tree]
            script: |
              mkdir /stowage/out/tree; cd /stowage/out/tree
              for name in '$(id)' -b; do mkdir -p "./$name/data"; touch "./$name/data/x" "./$name/unread"; done
              touch common
          - name: look
            forEach: [item]
            dataCenterSelector: {matchLabels: {jurisdiction: eu}}
            inputs: ["tree/{{item}}/data", tree/common]
            outputs: ["{{item}}.seen"]
            script: cd /stowage/in; find . -type f | sort | xargs echo "$item" >"/stowage/out/$item.seen"
          - {name: gather, inputs: ["{{item}}.seen"], outputs: [all], script: "cat /stowage/in/* >/stowage/out/all"}
        "#,
    );
    assert_eq!(run.succeeded().progress, "5/5");
    let expected = "$(id) ./tree/$(id)/data/x ./tree/common\n-b ./tree/-b/data/x ./tree/common\n";
    assert_eq!(String::from_utf8(tenant.get("us-east", "all")).unwrap(), expected);
}

#[test]
fn a_pattern_that_matches_nothing_fails_and_says_so() {
    let tenant = Tenant::new("no-match");
    let reader = "{name: b, forEach: [x], inputs: ['d/{{x}}.fq'], script: 'true'}";
    let spec = |rest: &str| {
        format!("{{lists: {{x: {{files: d/*.fq}}}}, defaults: {{image: 'busybox:1.37'}}, {rest}}}")
    };
    let source = |place: &str| {
        spec(&format!("datasets: [{{name: d, source: {{dataCenter: us-west, {place}}}}}], tasks: [{reader}]"))
    };
    let output = tenant.apply(
        "output",
        &spec(&format!("tasks: [{{name: a, outputs: [d], script: 'mkdir /stowage/out/d'}}, {reader}]")),
    );
    assert!(
        tenant.apply("source", &source("path: none")).failed().message.contains("nothing matches d/*.fq")
    );
    assert!(tenant.apply("closed", &source("url: 's3://other/x'")).failed().message.contains("no grant"));
    assert!(output.failed().message.contains("nothing that it wrote matches d/*.fq"));
}

#[test]
fn a_workflow_too_large_for_etcd_is_submitted_in_parts_that_go_with_it() {
    let tenant = Tenant::new("packed");
    let task = |index: u32| {
        let mut noise = [0; 50_000];
        blake3::Hasher::new().update(&index.to_le_bytes()).finalize_xof().fill(&mut noise);
        let noise: String = noise.iter().map(|byte| format!("{byte:02x}")).collect();
        json!({"name": format!("t{index}"), "args": [noise], "script": "test ${#1} = 100000"})
    };
    let spec = json!({"defaults": {"image": "busybox:1.37", "runtime": "0.1s"}, "tasks": Vec::from_iter((0..20).map(task))});
    User::of(&tenant).with_manifest("submit", spec).text();
    let (run, parts) = (tenant.run("w"), || tenant.kubectl("get workflowparts").items().len());
    assert_eq!((run.succeeded().progress, parts()), ("20/20".into(), 2));
    run.delete();
    wait_until("the parts to go", || parts() == 0);
}
