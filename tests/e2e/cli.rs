//! The commands that talk to the hub, as a user with rights in one namespace and nowhere else.

use serde_json::{Value, json};
use stowage::api::Phase;

use crate::harness::specs::{anchor, result, source, task};
use crate::harness::{Cmd, Tenant, User, eventually, stowage};

/// What kubectl is told may follow these words.
fn completions(words: &[&str]) -> String {
    let directory = tempfile::tempdir().unwrap();
    let link = directory.path().join("kubectl_complete-stowage");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_stowage"), &link).unwrap();
    words.iter().fold(Cmd::new(link.to_str().unwrap()), Cmd::arg).text()
}

/// `first` runs in us-west, and its output goes to us-east.
fn abroad(tenant: &Tenant, script: &str) -> Value {
    tenant.put("us-west", "in", "x");
    let script = format!("{script}; head -c 1000000 /dev/urandom >/stowage/out/out");
    json!({
        "datasets": [anchor("in", "us-west"), result("out", "us-east")],
        "tasks": [
            task("first", &script, json!({"inputs": ["in"], "outputs": ["out"]})),
            task("second", "printf 'no newline'", json!({"inputs": ["in"], "after": ["first"]})),
        ],
    })
}

#[test]
fn a_tenant_plans_runs_reads_and_accounts_for_a_workflow() {
    let tenant = Tenant::new("cli");
    let (user, spec) = (User::of(&tenant), abroad(&tenant, "echo one; echo two >&2"));
    let plan = user.with_manifest("plan --output json", spec.clone()).json();
    assert_eq!(plan["instances"][0]["dataCenter"], "us-west");
    tenant.put("us-west", "tree/a", [0; 3000]);
    tenant.put("us-west", "tree/b/c", [0; 72]);
    tenant.put("us-east", "home", "");
    let reader = task("t", "true", json!({"inputs": ["tree", "home", "absent"]}));
    let sources = [source("tree", "us-west"), anchor("home", "us-east"), source("absent", "eu-central")];
    let plan = user.with_manifest("plan", json!({"datasets": sources, "tasks": [reader]})).text();
    assert!(plan.contains("3.00 KiB") && plan.contains("16.00 MiB"), "{plan}");
    assert!(tenant.kubectl("get workflows").items().is_empty());

    let shown = user.with_manifest("submit --watch", spec.clone()).text();
    assert!(
        shown.starts_with("workflow.stowage.dev/w created") && shown.contains("2/2 succeeded"),
        "{shown}"
    );
    user.with_manifest("submit", spec).assert_refused("use --generate-name");
    assert_eq!(completions(&["-n", &tenant.namespace, "logs", ""]), "w\n:4\n");
    let status = user.stowage("status swf/w --output json").json();
    assert_eq!(status["phase"], "Succeeded");
    let metered = stowage::model::words::money(status["cost"]["total"].as_f64().unwrap());
    let row = tenant.kubectl("get swf w --no-headers").text();
    assert_eq!(row.split_whitespace().nth(4), Some(&*metered), "{row}");

    assert!(tenant.member("us-west", "get pods --field-selector status.phase=Running").items().is_empty());
    assert_eq!(user.stowage("logs w first").text(), "one\ntwo\n");
    assert_eq!(user.stowage("logs w first --tail 1").text(), "two\n");
    assert_eq!(user.stowage("logs w first --tail 1 --follow").text(), "two\n");
    assert_eq!(user.stowage("logs w second --follow").text(), "no newline");
    user.stowage("logs w frist").assert_refused("\"first\"");

    let explained = user.stowage("explain w --task first").text();
    assert!(
        explained.contains("ran in us-west") && explained.contains("copied from us-west to us-east"),
        "{explained}"
    );
    let page = user.stowage("report w --points 2").text();
    assert!(page.contains("Planned against actual") && page.contains("us-west → us-east<td>1<td>976.56 KiB"));

    tenant.run("w").delete();
    let sums = user.stowage("cost --by label=team -l team --since 1d --output json").json();
    let [total, metered] =
        [&sums["items"][0]["total"], &status["cost"]["total"]].map(|it| it.as_f64().unwrap());
    assert!(
        sums["items"][0]["label:team"] == "red" && total > 0.0 && (total - metered).abs() < 1e-8,
        "{sums}"
    );
    assert!(tenant.kubectl("get queries").items().is_empty());
}

#[test]
fn a_log_is_followed_from_before_its_start_through_a_retry() {
    let tenant = Tenant::new("cli-follow");
    let user = User::of(&tenant);
    // Each attempt prints more than one page holds.
    let script = "echo attempt $STOWAGE_ATTEMPT; seq 2000 | xargs printf '%0400d\\n'; sleep 15; echo end; test $STOWAGE_ATTEMPT = 2";
    let tasks = [
        task("before", "echo other", json!({})),
        task("t", script, json!({"retries": 1, "after": ["before"]})),
    ];
    user.with_manifest("submit", json!({"tasks": tasks})).text();
    let numbers: String = (1..=2000).map(|number| format!("{number:0400}\n")).collect();
    let followed = user.stowage("logs w t --follow").text();
    assert!(
        followed == format!("attempt 1\n{numbers}end\nattempt 2\n{numbers}end\n"),
        "{} bytes",
        followed.len()
    );

    let kept = user.stowage("logs w t --previous").text();
    assert!(kept.starts_with("stowage: only the last 16 KiB") && kept.ends_with("2000\nend\n"));
}

#[test]
fn the_exit_code_follows_a_run_that_is_suspended_cancelled_and_retried() {
    let tenant = Tenant::new("cli-control");
    let user = User::of(&tenant);
    tenant.kubectl("create configmap switch --from-literal seconds=600").text();
    let env =
        json!([{"name": "WAIT", "valueFrom": {"configMapKeyRef": {"name": "switch", "key": "seconds"}}}]);
    let tasks = [
        task("t", "echo wait $WAIT; sleep $WAIT; exit 7", json!({"env": env})),
        task("later", "true", json!({"after": ["t"]})),
    ];
    user.with_manifest("submit", json!({"tasks": tasks})).text();
    let run = tenant.run("w");
    run.running(1);
    let live =
        eventually("the first line", || Some(user.stowage("logs w t").text()).filter(|log| !log.is_empty()));
    assert_eq!(live, "wait 600\n");
    run.wait("a forecast", |status| status.forecast.is_some());
    user.stowage("retry w").assert_refused("only a failed or cancelled run");

    user.stowage("suspend w").text();
    run.wait("suspension", |status| status.phase == Some(Phase::Suspended));
    user.stowage("resume w").text();
    run.wait("resumption", |status| status.phase == Some(Phase::Running));
    user.stowage("cancel w").text();
    assert_eq!(user.stowage("status w --watch").code(), Some(4));

    tenant.kubectl("patch configmap switch --patch").arg(r#"{"data": {"seconds": "0"}}"#).text();
    user.stowage("retry w").text();
    assert_eq!(user.stowage("status w --watch").code(), Some(3));
    user.stowage("status w").assert_refused("  | wait 0");
    user.stowage("logs w later").assert_refused("the task never ran");
    assert!(user.stowage("explain w --task later --effort 0").text().contains("never ran"));
}

#[test]
fn a_tenant_learns_nothing_of_another() {
    let owner = Tenant::new("cli-owner");
    let other = owner.neighbour("cli-other");
    let user = User::of(&other);
    owner.submit("w", json!({"tasks": [task("t", "echo private", json!({}))]})).succeeded();

    user.stowage("logs w t").assert_refused("has no Workflow");
    user.stowage("report w").assert_refused("has no Workflow");
    let trespass = format!("logs w t --as {} --namespace {}", other.namespace, owner.namespace);
    stowage(&trespass).assert_refused("forbidden");
    assert_eq!(user.stowage("cost --output json").json()["items"], json!([]));
    user.stowage("cost --all-namespaces").assert_refused("forbidden");
    user.stowage(&format!("cost -A --hub-namespace {}", other.namespace))
        .assert_refused("only in the hub's own");
    let ask_an_agent = format!("auth can-i --as {} create tasklogs", other.namespace);
    other.kubectl(&ask_an_agent).assert_refused("no");

    let all = stowage("cost --all-namespaces --by tenant --output csv").text();
    assert!(all.contains(&format!("\n{},1,", owner.namespace)), "{all}");
}
