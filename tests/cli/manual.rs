//! The links, manifests and commands of the README and `docs/`.

#[path = "../support/markdown.rs"]
mod markdown;

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use itertools::Itertools;
use serde_json::{Value, json};
use stowage::api::API_VERSION;
use stowage::formats::manifests;

use markdown::Page;

fn pages() -> Vec<Page> {
    let files = [".", "docs", "docs/reference"].into_iter().flat_map(|dir| fs::read_dir(dir).unwrap());
    let paths = files.map(|file| file.unwrap().path()).sorted();
    paths.filter(|path| path.extension().is_some_and(|it| it == "md")).map(Page::read).collect()
}

/// Requires `check` to pass for all the `items` of every page, and that there are some.
#[track_caller]
fn check_all(items: impl Fn(&Page) -> Vec<String>, check: impl Fn(&Page, &str) -> Result<(), String>) {
    let pages = pages();
    let items =
        pages.iter().flat_map(|page| items(page).into_iter().map(move |item| (page, item))).collect_vec();
    assert!(!items.is_empty());
    let fault = |(page, item): &(&Page, String)| {
        check(page, item).err().map(|cause| format!("{}: {item}\n  {cause}\n", page.path.display()))
    };
    let faults = items.iter().filter_map(fault).join("");
    assert!(faults.is_empty(), "\n{faults}");
}

fn links(page: &Page) -> Vec<String> {
    let targets = page.prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).map(str::to_owned).collect()
}

/// The anchors that GitHub gives to headings.
fn anchors(page: &Page) -> impl Iterator<Item = String> {
    page.prose.lines().filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    check_all(links, |page, link| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let path = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
        fs::metadata(&path).map_err(|error| error.to_string())?;
        let found = anchor.is_empty() || anchors(&Page::read(path)).contains(anchor);
        found.then_some(()).ok_or("no such heading".to_owned())
    });
}

#[test]
fn the_readme_lists_every_page() {
    let listed = links(&Page::read("README.md"));
    for page in pages().iter().filter(|page| page.path.starts_with("docs")) {
        assert!(
            listed.iter().any(|link| page.path == Path::new(link)),
            "{} is not listed",
            page.path.display()
        );
    }
}

/// An excerpt is some tasks, some fields of a Workflow's spec, or the same under `spec`.
fn workflow_around(excerpt: Value) -> Value {
    let mut spec = match excerpt {
        Value::Array(tasks) => json!({"tasks": tasks}),
        fields => fields.get("spec").unwrap_or(&fields).clone(),
    };
    spec.as_object_mut().unwrap().entry("tasks").or_insert(json!([]));
    json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": {"name": "excerpt"}, "spec": spec})
}

#[test]
fn every_manifest_is_valid_and_every_excerpt_has_only_real_fields() {
    check_all(
        |page| page.blocks("yaml").map(str::to_owned).collect(),
        |_, yaml| {
            if yaml.contains(API_VERSION) {
                let output = crate::stowage("validate -f -", yaml);
                return (output.code == Some(0)).then_some(()).ok_or(output.stderr);
            }
            let excerpt = serde_saphyr::from_str(yaml).map_err(|error| error.to_string())?;
            manifests::parse(&workflow_around(excerpt).to_string())
                .map(drop)
                .map_err(|error| format!("{error:#}"))
        },
    );
}

/// The arguments of each call of `stowage`, up to a pipe, a redirection or a comment.
fn calls(page: &Page) -> Vec<String> {
    let typed = page.blocks("console").flat_map(str::lines).filter_map(|line| line.strip_prefix("$ "));
    let script = page.blocks("sh").chain(typed).join("\n").replace("\\\n", " ");
    let commands = script.replace("cargo run --release --", "stowage");
    let calls =
        commands.split(['\n', '|', '&', ';']).filter_map(|command| command.trim().strip_prefix("stowage "));
    calls.map(|call| call.split(['>', '<', '#']).next().unwrap().to_owned()).collect()
}

/// Those that plan for the examples' sites are run. Others need a cluster or the reader's files, and are only parsed.
#[test]
fn every_stowage_command_is_accepted() {
    let directory = tempfile::tempdir().unwrap();
    symlink(env::current_dir().unwrap().join("examples"), directory.path().join("examples")).unwrap();
    check_all(calls, |_, call| {
        let is_own = |word: &str| word == "-" || word.contains(".yaml") && !word.starts_with("examples/");
        let has_sites = call.contains("examples/sites ") || call.contains("examples/papers/");
        let is_complete = has_sites && !call.split_whitespace().any(is_own);
        let script = format!("\"$0\" {call} {}", if is_complete { "" } else { "--help" });
        let mut shell = Command::new("sh");
        shell
            .current_dir(&directory)
            .env("KUBECONFIG", "no-kubeconfig")
            .env_remove("KUBERNETES_SERVICE_HOST");
        let output = shell.args(["-c", &script, env!("CARGO_BIN_EXE_stowage")]).output().unwrap();
        output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr).into_owned())
    });
}
