//! `report`, as headless Chromium shows it. `CHROMIUM` names one to use in place of Debian's.

use std::process::Command;
use std::{env, fs};

use serde_json::json;

use crate::stowage;

/// What a browser makes of a page.
struct Opened {
    dom: String,
    /// Its own log, which names whatever the page's policy refused.
    log: String,
}

fn open(page: &str) -> Opened {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let chromium = env::var("CHROMIUM").unwrap_or_else(|_| {
        let fetched = Command::new("deploy/sandbox/sandbox").arg("browser").output().unwrap();
        assert!(fetched.status.success(), "{}", text(fetched.stderr));
        text(fetched.stdout).trim().to_owned()
    });
    let directory = tempfile::tempdir().unwrap();
    let [file, picture, profile] =
        ["page.html", "page.png", "profile"].map(|name| directory.path().join(name).display().to_string());
    fs::write(&file, page).unwrap();
    let output = Command::new(chromium)
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"])
        .args([
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--enable-logging=stderr",
            "--window-size=1280,1600",
            "--dump-dom",
        ])
        .args([
            format!("--user-data-dir={profile}"),
            format!("--screenshot={picture}"),
            format!("file://{file}"),
        ])
        .output()
        .unwrap();
    let opened = Opened { dom: text(output.stdout), log: text(output.stderr) };
    // A blank picture of this size compresses to about 10 KB.
    assert!(fs::metadata(picture).is_ok_and(|picture| picture.len() > 40_000), "{}", opened.log);
    assert!(!opened.log.contains("CONSOLE"), "{}", opened.log);
    opened
}

#[test]
fn a_plans_page_has_every_section_and_the_plans_figures() {
    let files = "-f examples/sites examples/variant-calling/workflow.yaml";
    let Opened { dom, .. } = open(stowage(&format!("report {files}"), "").success());
    for title in ["Schedule", "Cost breakdown", "Data flows", "Cost against deadline"] {
        assert!(dom.contains(&format!("<h2>{title}</h2>")), "{title}");
    }
    let plan = stowage(&format!("plan {files}"), "").stdout;
    let cost = plan.split_whitespace().skip_while(|word| *word != "Cost:").nth(1).unwrap();
    assert!(dom.contains(&format!("Planned cost</h3><b>{cost}</b>")), "{cost}");
    assert!(dom.contains("eu-central → us-") && dom.contains("<title>align[s03]\n"));
}

#[test]
fn ten_thousand_tasks_each_get_a_bar() {
    let workflow = stowage("generate montage --tasks 10000 --spread us-east,us-west,eu-central", "");
    let page = stowage("report --strategy heft --points 0 -f examples/sites -", workflow.success());
    assert_eq!(open(page.success()).dom.matches("<rect class=\"s").count(), 10_000);
}

#[test]
fn names_stay_text() {
    let (task, dataset) = ("</title></svg><h6 id='x'>\"&amp;", "<h6>\"'");
    let workflow = json!({
        "apiVersion": "stowage.dev/v1alpha1", "kind": "Workflow", "metadata": {"name": "w"},
        "spec": {
            "datasets": [{"name": dataset, "destination": {"dataCenter": "us-east"}},
                         {"name": "in", "source": {"dataCenter": "us-west"}, "pinned": true}],
            "tasks": [{"name": task, "inputs": ["in"], "outputs": [dataset]}],
        },
    });
    let Opened { dom, .. } = open(stowage("report -f examples/sites -", workflow.to_string()).success());
    assert!(!dom.contains("<h6"));
    assert!(
        dom.contains("&lt;/title&gt;&lt;/svg&gt;&lt;h6 id='x'&gt;\"&amp;amp;\n")
            && dom.contains("<title>&lt;h6&gt;\"'\n")
    );
}
