//! The examples run as they are written.

use crate::harness::{HUB, SITES, Tenant, User, kubectl, stowage, wait_until};

fn log(requests: &[(&str, u32)]) -> String {
    let line = |(page, status): &(&str, u32)| {
        format!("192.0.2.1 - - [01/Jan/2026:00:00:00 +0000] \"GET {page} HTTP/1.1\" {status} 512\n")
    };
    requests.iter().map(line).collect()
}

#[test]
fn log_counts_sums_three_regions_where_their_logs_lie() {
    let tenant = Tenant::new("log-counts");
    for site in SITES {
        tenant.put(site, "logs/monday.log", log(&[("/", 200), ("/gone", 404), ("/gone", 404)]));
    }
    tenant.put("eu-central", "logs/tuesday.log", log(&[("/old", 404), ("/gone", 404)]));
    let submit = "submit -f examples/log-counts/workflow.yaml -p status=404";
    stowage(&format!("{submit} --context {HUB} --namespace {}", tenant.namespace)).text();
    assert_eq!(tenant.run("log-counts").succeeded().progress, "4/4");
    assert_eq!(tenant.get("us-east", "pages-404.txt"), b"7 /gone\n1 /old\n");
    assert_eq!(tenant.sites_with_pods(), SITES);
}

#[test]
fn the_weekly_cronjob_submits_a_run_that_expires_and_leaves_its_report() {
    let tenant = Tenant::new("weekly");
    tenant.put("us-west", "logs/monday.log", log(&[("/", 200), ("/a", 500), ("/b", 503)]));
    let hub = kubectl(HUB, "--namespace stowage get deployment stowage-hub --output json").json();
    let image = hub["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap();
    tenant.kubectl("apply --kustomize examples/weekly").text();
    tenant.kubectl(&format!("set image cronjob/weekly-errors submit={image}")).text();
    tenant.kubectl("create job week-1 --from cronjob/weekly-errors").text();
    let exists = || !tenant.kubectl("get workflows.stowage.dev").items().is_empty();
    wait_until("the Job to submit", exists);

    let run = tenant.run("week-1");
    run.succeeded();
    run.kubectl("patch", r#"--type merge --patch {"spec":{"ttlAfterFinished":"2s"}}"#).text();
    wait_until("the Workflow to expire", || !exists());
    assert_eq!(tenant.get("us-west", "reports/week-1.txt"), b"2 errors\n");
}

#[test]
fn shards_fans_out_over_a_source_and_an_output_after_a_pilot() {
    let tenant = Tenant::new("shards");
    let user = User::of(&tenant);
    tenant.put("us-east", "logs/monday.log", log(&[("/", 200), ("/gone", 404)]));
    tenant.put("us-east", "logs/tues day.log", log(&[("/gone", 404), ("/b", 503)]));
    tenant.put("us-east", "logs/notes.txt", "not a log");
    let plan = user.stowage("plan -f examples/shards.yaml --output json").text();
    assert!(plan.contains("parse[tues day]") && !plan.contains("notes"), "{plan}");

    let created = user.stowage("submit -f examples/shards.yaml --limit 1").text();
    let pilot = created.split(['/', ' ']).nth(1).unwrap();
    assert!(pilot.starts_with("shards-pilot-"), "{created}");
    assert_eq!(tenant.run(pilot).succeeded().progress, "4/4");
    assert!(!tenant.objects("us-east").iter().any(|path| path.starts_with("top/")));

    user.stowage("submit -f examples/shards.yaml").text();
    assert_eq!(tenant.run("shards").succeeded().progress, "7/7");
    assert_eq!(tenant.get("us-east", "top/404.txt").trim_ascii(), b"2 /gone");
    assert_eq!(tenant.get("us-east", "top/503.txt").trim_ascii(), b"1 /b");
}
