//! The examples run as they are written.

use crate::harness::{HUB, SITES, Tenant, kubectl, stowage, wait_until};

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
