//! `docs/reference` is what the code says. `make reference` writes it anew.

use std::{env, fs};

use itertools::Itertools;
use serde_json::Value;
use stowage::hub::metrics::{Definition, Metric};

use crate::stowage;

#[track_caller]
fn assert_current(page: &str, text: &str) {
    let path = format!("docs/reference/{page}.md");
    let text = format!("<!-- Written by `make reference`. -->\n{}\n", text.trim_end());
    if env::var_os("REGENERATE").is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == text, "{path} is stale: run `make reference`");
}

fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let cell = |text: &String| text.split_whitespace().join(" ").replace('|', "\\|");
    let rows = rows.into_iter().map(|row| format!("| {} |\n", row.iter().map(cell).join(" | "))).join("");
    format!("| {} |\n|{}\n{rows}", header.join(" | "), "---|".repeat(N))
}

fn type_of(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().filter_map(Value::as_str).map(|choice| format!("`{choice}`")).join(", ");
    }
    match schema["type"].as_str() {
        Some("array") => format!("list of {}", type_of(&schema["items"])),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        Some(name) => name.to_owned(),
        None => "number or string".to_owned(),
    }
}

/// The fields of a resource. A type that recurs is listed once.
#[derive(Default)]
struct Fields<'a> {
    rows: Vec<[String; 3]>,
    listed: Vec<(&'a Value, String)>,
}

impl<'a> Fields<'a> {
    fn add(&mut self, parent: &str, object: &'a Value) {
        for (name, field) in object["properties"].as_object().into_iter().flatten() {
            let path = format!("{parent}{name}");
            let (inner, prefix) = match (&field["items"], &field["additionalProperties"]) {
                (items @ Value::Object(_), _) => (items, format!("{path}[].")),
                (_, values @ Value::Object(_)) => (values, format!("{path}.*.")),
                _ => (field, format!("{path}.")),
            };
            let required = object["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
            let mut kind = type_of(field) + if required { ", required" } else { "" };
            let twin = self.listed.iter().find(|(properties, _)| **properties == inner["properties"]);
            kind.extend(twin.map(|(_, path)| format!(", as `{path}`")));
            let is_new = twin.is_none() && inner["properties"].is_object();
            self.rows.push([
                format!("`{path}`"),
                kind,
                field["description"].as_str().unwrap_or("").to_owned(),
            ]);
            if is_new {
                self.listed.push((&inner["properties"], path));
                self.add(&prefix, inner);
            }
        }
    }
}

#[test]
fn the_api() {
    let mut page = "# API\n\nThe resources of `stowage.dev/v1alpha1` that people write. `kubectl explain` shows the same, \
                    and Stowage's internal resources too.\n"
        .to_owned();
    let crds = stowage::api::crds();
    for kind in ["Workflow", "DataCenter", "CloudProvider"] {
        let crd = crds.iter().find(|crd| crd.spec.names.kind == kind).unwrap();
        let schema = &serde_json::to_value(&crd.spec.versions[0].schema).unwrap()["openAPIV3Schema"];
        let mut fields = Fields::default();
        fields.add("", schema);
        let (about, scope) = (schema["description"].as_str().unwrap(), &crd.spec.scope);
        let fields = table(["Field", "Type", "Meaning"], fields.rows);
        page += &format!("\n## {kind}\n\n{about} Scope: {scope}.\n\n{fields}");
    }
    assert_current("api", &page);
}

#[test]
fn the_command_line() {
    let help =
        |command: &str| stowage(&format!("{command} -h"), "").success().lines().map(str::trim_end).join("\n");
    let overview = help("");
    let commands = overview.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands = commands.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    let mut page = format!("# Commands\n\n```text\n{overview}\n```\n");
    let mut groups: Vec<(String, &str)> = Vec::new();
    for command in commands {
        // A group of options that several commands share is listed once.
        let help = help(command);
        let mut paragraphs = help.split("\n\n").map(|paragraph| {
            let Some((title, _)) = paragraph.split_once(":\n") else { return paragraph.to_owned() };
            match groups.iter().find(|(group, _)| group == paragraph && title != "Options") {
                Some((_, first)) => format!("{title}: as for {first}"),
                None => {
                    groups.push((paragraph.to_owned(), command));
                    paragraph.to_owned()
                }
            }
        });
        page += &format!("\n## {command}\n\n```text\n{}\n```\n", paragraphs.join("\n\n"));
    }
    assert_current("cli", &page);
}

#[test]
fn the_metrics() {
    let rows = Metric::ALL.iter().map(|metric| {
        let Definition { kind, name, labels, help } = metric.definition();
        [format!("`{name}`"), format!("{kind:?}"), labels.join(", "), help.to_owned()]
    });
    let table = table(["Metric", "Type", "Labels", "Meaning"], rows);
    let about = "The hub serves these at `/metrics` on port 8080. [cost.md](../cost.md#metrics) says how they behave.";
    assert_current("metrics", &format!("# Metrics\n\n{about}\n\n{table}"));
}

#[test]
fn the_charts_values() {
    let (mut rows, mut path, mut comment) = (Vec::new(), Vec::new(), String::new());
    for line in fs::read_to_string("charts/stowage/values.yaml").unwrap().lines() {
        if let Some(text) = line.trim_start().strip_prefix('#') {
            comment += text;
        } else if let Some((key, default)) = line.split_once(':') {
            path.truncate((key.len() - key.trim_start().len()) / 2);
            path.push(key.trim_start());
            if !default.is_empty() {
                let name = path.join(".");
                assert!(!comment.is_empty(), "values.yaml: {name} needs a comment above it");
                rows.push([format!("`{name}`"), format!("`{}`", default.trim()), comment.clone()]);
            }
            comment.clear();
        }
    }
    assert_current("chart", &format!("# Chart values\n\n{}", table(["Value", "Default", "Meaning"], rows)));
}
