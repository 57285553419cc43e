//! Loads Stowage's resources from the files that `kubectl apply -f` would take.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use super::{json, text, yaml};
use crate::api::{API_VERSION, CloudProvider, DataCenter, Workflow};

const KINDS: [&str; 5] = ["CloudProvider", "DataCenter", "Workflow", "TaskBinding", "DatasetReplica"];

/// The resources of some files, in the order written. Only DataCenters keep their status, for what it has measured.
#[derive(Clone, Debug, Default)]
pub struct Manifests {
    pub providers: Vec<CloudProvider>,
    pub data_centers: Vec<DataCenter>,
    pub workflows: Vec<Workflow>,
}

/// Reads files, the `.yaml`, `.yml` and `.json` files of directories, and `-` for standard input.
pub fn load(paths: &[impl AsRef<Path>]) -> anyhow::Result<Manifests> {
    let mut loader = Loader::default();
    for path in paths {
        let path = path.as_ref();
        for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
            loader.add_text(&text::read(&file)?).with_context(|| text::name(&file))?;
        }
    }
    Ok(loader.manifests)
}

/// Reads the documents of one YAML or JSON text.
pub fn parse(text: &str) -> anyhow::Result<Manifests> {
    let mut loader = Loader::default();
    loader.add_text(text)?;
    Ok(loader.manifests)
}

/// The manifest files of a directory, or else the path itself.
pub fn files(path: &Path) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<anyhow::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.is_file() && file.extension().is_some_and(|e| e == "yaml" || e == "yml" || e == "json")
    });
    ensure!(!files.is_empty(), "the directory has no .yaml, .yml or .json file");
    files.sort();
    Ok(files)
}

/// What every Kubernetes object or list has.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
struct Header<'a> {
    api_version: String,
    kind: String,
    #[serde(default)]
    metadata: Identity,
    #[serde(borrow)]
    items: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object's metadata")]
struct Identity {
    name: Option<String>,
    generate_name: Option<String>,
    namespace: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

impl Identity {
    /// `ObjectMeta` would drop a misspelt `labels` in silence, and residency rules with it.
    fn check_fields(&self) -> anyhow::Result<()> {
        let schema = schemars::schema_for!(ObjectMeta);
        let known = schema.get("properties").and_then(|fields| fields.as_object());
        let known = known.context("ObjectMeta has no schema")?;
        let Some(field) = self.others.keys().find(|field| !known.contains_key(*field)) else { return Ok(()) };
        bail!("metadata: unknown field `{field}`{}", suggestion(field, known.keys().map(String::as_str)))
    }
}

fn suggestion<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    json::closest(word, names).map(|name| format!("; did you mean `{name}`?")).unwrap_or_default()
}

fn fields<Spec: DeserializeOwned, Status: DeserializeOwned>(
    object: &str,
) -> anyhow::Result<(ObjectMeta, Spec, Option<Status>)> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Object<Spec, Status> {
        #[serde(rename = "apiVersion")]
        _api_version: IgnoredAny,
        #[serde(rename = "kind")]
        _kind: IgnoredAny,
        metadata: ObjectMeta,
        spec: Spec,
        status: Option<Status>,
    }
    json::convert(object).map(|Object { metadata, spec, status, .. }| (metadata, spec, status))
}

#[derive(Default)]
struct Loader {
    manifests: Manifests,
    /// The kind, namespace and name of each object so far.
    seen: HashSet<(String, Option<String>, String)>,
}

impl Loader {
    fn add_text(&mut self, text: &str) -> anyhow::Result<()> {
        let mut documents = yaml::documents(text)?.into_iter().zip(1..);
        documents.try_for_each(|(document, number)| self.add(&document, &format!("document {number}")))
    }

    fn add(&mut self, object: &str, place: &str) -> anyhow::Result<()> {
        let header: Header = json::convert(object).with_context(|| place.to_owned())?;
        if let Some(items) = header.items.filter(|_| header.kind.ends_with("List")) {
            let items: Vec<&RawValue> =
                json::convert(items.get()).with_context(|| format!("{place}: items"))?;
            let mut items = items.iter().enumerate();
            return items
                .try_for_each(|(index, item)| self.add(item.get(), &format!("{place}: items[{index}]")));
        }
        if !header.api_version.to_lowercase().starts_with("stowage") {
            return Ok(());
        }
        let name = header.metadata.name.as_ref().or(header.metadata.generate_name.as_ref());
        let subject = name.map_or_else(|| place.to_owned(), |name| format!("{} {name:?}", header.kind));
        self.add_ours(header, object).context(subject)
    }

    fn add_ours(&mut self, header: Header, object: &str) -> anyhow::Result<()> {
        let Header { api_version, kind, metadata, .. } = header;
        ensure!(api_version == API_VERSION, "apiVersion: {api_version:?} is not {API_VERSION}");
        metadata.check_fields()?;
        match metadata.name {
            Some(name) => {
                ensure!(self.seen.insert((kind.clone(), metadata.namespace, name)), "it is defined twice")
            }
            None => {
                ensure!(kind == "Workflow" && metadata.generate_name.is_some(), "metadata.name is missing")
            }
        }
        let Manifests { providers, data_centers, workflows } = &mut self.manifests;
        match kind.as_str() {
            "CloudProvider" => {
                let (metadata, spec, _) = fields::<_, IgnoredAny>(object)?;
                providers.push(CloudProvider { metadata, spec, status: None });
            }
            "DataCenter" => {
                let (metadata, spec, status) = fields(object)?;
                data_centers.push(DataCenter { metadata, spec, status });
            }
            "Workflow" => {
                let (metadata, spec, _) = fields::<_, IgnoredAny>(object)?;
                workflows.push(Workflow { metadata, spec, status: None });
            }
            kind => ensure!(KINDS.contains(&kind), "unknown kind `{kind}`{}", suggestion(kind, KINDS)),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workflow(spec: &str) -> String {
        format!("apiVersion: {API_VERSION}\nkind: Workflow\nmetadata: {{name: w}}\nspec:\n  {spec}\n")
    }

    fn refusal(text: &str) -> String {
        format!("{:#}", parse(text).unwrap_err())
    }

    #[test]
    fn reads_lists_and_skips_other_objects() {
        let ours =
            serde_json::to_string(&parse(&workflow("tasks: [{name: a}]")).unwrap().workflows[0]).unwrap();
        let argo = r#"{"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "spec": {"x": 1}}"#;
        let list = format!(r#"{{"apiVersion": "v1", "kind": "List", "items": [{argo}, {ours}]}}"#);
        for text in [format!("{argo}{ours}"), format!("---\n# nothing\n---\n{list}\n---\n{argo}"), list] {
            assert_eq!(parse(&text).unwrap().workflows.len(), 1, "{text}");
        }
    }

    #[test]
    fn reads_scalars_anchors_and_nulls_as_kubectl_does() {
        let tasks = "tasks: [&a {name: 'no', retries: 010, isolate: yes, inputs: null}, {<<: *a, name: b, retries: 2.0}]";
        let tasks = parse(&workflow(tasks)).unwrap().workflows.remove(0).spec.tasks;
        let read: Vec<_> = tasks.iter().map(|task| (&*task.name, task.retries, task.isolate)).collect();
        assert_eq!(read, [("no", Some(8), Some(true)), ("b", Some(2), Some(true))]);
    }

    #[test]
    fn errors_name_the_object_the_field_and_the_fix() {
        let valid = workflow("tasks: [{name: a}]");
        let cases = [
            (
                workflow("tasks: [{name: a, imputs: []}]"),
                "Workflow \"w\": spec.tasks[0].imputs: unknown field `imputs`; did you mean `inputs`?",
            ),
            (workflow("{goal: {minimize: cost}, tasks: []}"), "did you mean `Cost`?"),
            (
                workflow("tasks: [{name: no}]"),
                "spec.tasks[0].name: invalid type: boolean `false`, expected a string: put",
            ),
            (
                workflow("tasks: [{name: a, runtime: -1s}]"),
                "spec.tasks[0].runtime: \"-1s\" is not a duration",
            ),
            (workflow("{goal: {budget: .inf}, tasks: []}"), "line 5"),
            (workflow("tasks: [{name: a, name: b}]"), "duplicate"),
            (valid.replace("name: w", "name: w, lables: {}"), "did you mean `labels`?"),
            (valid.replace("Workflow", "WorkFlow"), "did you mean `Workflow`?"),
            (valid.replace("v1alpha1", "v1"), "is not stowage.dev/v1alpha1"),
            (format!("{valid}---\n{valid}"), "defined twice"),
            (format!("{valid}---\nkind: Pod"), "document 2: missing field `apiVersion`"),
        ];
        for (text, expected) in cases {
            assert!(refusal(&text).contains(expected), "{}", refusal(&text));
        }
    }

    #[test]
    fn refuses_alias_bombs_and_deep_nesting() {
        let levels = (1..30).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
        let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(10_000));
        for text in [format!("a0: &a0 x\n{}", levels.collect::<String>()), wide, "[".repeat(100_000)] {
            assert!(yaml::documents(&text).is_err());
        }
    }

    #[test]
    fn reads_a_directory_in_any_unicode_encoding() {
        let directory = tempfile::tempdir().unwrap();
        let text = |name| {
            format!("\u{feff}{}", workflow("tasks: [{name: é}]").replace("w}", name).replace('\n', "\r\n"))
        };
        let utf16: Vec<u8> = text("b}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        fs::write(directory.path().join("a.yaml"), text("a}")).unwrap();
        fs::write(directory.path().join("b.yml"), utf16).unwrap();
        fs::write(directory.path().join("notes.txt"), "not a manifest").unwrap();
        let workflows = load(&[directory.path()]).unwrap().workflows;
        assert_eq!(workflows.iter().map(|w| &w.spec.tasks[0].name).collect::<Vec<_>>(), ["é", "é"]);
    }
}
