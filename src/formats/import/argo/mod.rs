//! Argo Workflows. Templates are called and loops unrolled here, so that each pod becomes one plain task.

mod pod;
mod schema;
mod text;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use anyhow::{Context, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::{Format, Repairs};
use crate::api::{Task, Workflow, WorkflowSpec};
use crate::formats::names::{Names, object_name};
use crate::formats::yaml;
use pod::Pod;
use schema::{Arguments, Manifest, Step, Template};
use text::{Tags, Text, plain, scalar};

pub(super) const FORMAT: Format =
    Format { name: "an Argo Workflow", recognises: |text| text.contains("argoproj.io/v1alpha1"), read };

const DEEPEST: usize = 32;
const MOST_CALLS: usize = 200_000;

/// Values by the end of their tag, such as `parameters.message`.
type Outputs = Vec<(String, Text)>;

fn read(text: &str, repairs: &mut Repairs) -> anyhow::Result<Workflow> {
    let document =
        yaml::documents(text)?.into_iter().exactly_one().ok().context("the file must hold one object")?;
    let mut document: Value = serde_json::from_str(&document)?;
    let is_workflow = document["kind"] == "Workflow" || document["kind"] == "WorkflowTemplate";
    ensure!(is_workflow, "kind: {} is not Workflow or WorkflowTemplate", document["kind"]);
    document
        .as_object_mut()
        .into_iter()
        .for_each(|all| all.retain(|key, _| key != "apiVersion" && key != "kind"));
    let Manifest { metadata, spec } = schema::read(&document)?;
    let name = object_name(&metadata.name.or(metadata.generate_name).unwrap_or_default());

    let mut templates = HashMap::new();
    for mut value in spec.templates {
        // Argo itself calls every container `main`.
        for kind in ["container", "script"] {
            value.get_mut(kind).and_then(Value::as_object_mut).and_then(|container| container.remove("name"));
        }
        let template: Template =
            schema::read(&value).with_context(|| format!("template {}", value["name"]))?;
        ensure!(
            templates.insert(template.name.clone(), template).is_none(),
            "two templates are called {}",
            value["name"]
        );
    }
    let mut global = HashMap::from([("workflow.name".to_owned(), plain(&name))]);
    let mut arguments = HashMap::new();
    for parameter in &spec.arguments.parameters {
        let value = parameter.value.as_ref().or(parameter.default.as_ref());
        let value = scalar(
            value.with_context(|| format!("spec.arguments: parameter {:?} has no value", parameter.name))?,
        );
        ensure!(
            !value.contains("{{"),
            "spec.arguments: parameter {:?}: Stowage cannot express a tag here",
            parameter.name
        );
        repairs.count("workflow parameters fixed at their values");
        global.insert(format!("workflow.parameters.{}", parameter.name), plain(&value));
        arguments.insert(format!("parameters.{}", parameter.name), plain(value));
    }
    ensure!(spec.arguments.artifacts.is_empty(), "spec.arguments.artifacts: Stowage cannot express this");

    let (spent, names) = (Cell::new(0), Default::default());
    let mut walk = Walk {
        templates: &templates,
        global: &global,
        spent: &spent,
        repairs,
        names,
        pods: Vec::new(),
        calls: 0,
        stack: Vec::new(),
    };
    walk.call(&spec.entrypoint, "", arguments, &[]).context("spec.entrypoint")?;
    let pods = walk.pods;
    ensure!(!pods.is_empty(), "it has no task to run");
    let read: HashSet<_> = pods.iter().flat_map(Pod::reads).cloned().collect();
    let mut flat = WorkflowSpec::default();
    for pod in pods {
        let name = pod.task.name.clone();
        let task = pod.finish(&read, repairs).with_context(|| format!("task {name:?}"))?;
        flat.tasks.push(Task { image_pull_secrets: spec.image_pull_secrets.clone(), ..task });
    }
    let mut workflow = Workflow::new(&name, flat);
    let own = &mut workflow.metadata;
    (own.namespace, own.labels, own.annotations) =
        (metadata.namespace, metadata.labels, metadata.annotations);
    Ok(workflow)
}

struct Walk<'a> {
    templates: &'a HashMap<String, Template>,
    global: &'a HashMap<String, Text>,
    spent: &'a Cell<usize>,
    repairs: &'a mut Repairs,
    /// Of tasks, and of datasets.
    names: (Names, Names),
    pods: Vec<Pod>,
    calls: usize,
    /// The templates that are being called.
    stack: Vec<&'a str>,
}

impl<'a> Walk<'a> {
    /// Adds the tasks of one call, which start `after` others. Returns those that end it, and its outputs.
    fn call(
        &mut self,
        template: &str,
        path: &str,
        arguments: HashMap<String, Text>,
        after: &[String],
    ) -> anyhow::Result<(Vec<String>, Outputs)> {
        let templates = self.templates;
        let template =
            templates.get(template).with_context(|| format!("there is no template {template:?}"))?;
        ensure!(
            !self.stack.contains(&&*template.name),
            "template {:?} calls itself, which Stowage cannot express",
            template.name
        );
        ensure!(self.stack.len() < DEEPEST, "templates are nested more than {DEEPEST} deep");
        self.calls += 1;
        ensure!(self.calls <= MOST_CALLS, "templates are called more than {MOST_CALLS} times");
        self.stack.push(&template.name);
        let called = self
            .body(template, path, arguments, after)
            .with_context(|| format!("template {:?}", template.name));
        self.stack.pop();
        called
    }

    fn body(
        &mut self,
        template: &Template,
        path: &str,
        mut arguments: HashMap<String, Text>,
        after: &[String],
    ) -> anyhow::Result<(Vec<String>, Outputs)> {
        let mut tags = Tags { own: HashMap::new(), global: self.global, spent: self.spent };
        after.iter().try_for_each(|name| tags.spend(name.len()))?;
        for parameter in &template.inputs.parameters {
            let (key, fallback) = (
                format!("parameters.{}", parameter.name),
                parameter.value.as_ref().or(parameter.default.as_ref()),
            );
            let value = match arguments.remove(&key) {
                Some(value) => value,
                None => tags
                    .render(&scalar(fallback.with_context(|| format!("inputs.{key} is given no value"))?))?,
            };
            tags.own.insert(format!("inputs.{key}"), value);
        }
        for artifact in &template.inputs.artifacts {
            let key = format!("artifacts.{}", artifact.name);
            let dataset = arguments.remove(&key).with_context(|| format!("inputs.{key} is not given"))?;
            tags.own.insert(format!("inputs.{key}"), dataset);
        }
        let ends = match (&template.container, &template.script, &template.dag, &template.steps) {
            (Some(container), None, None, None) | (None, Some(container), None, None) => {
                let name = self.names.0.claim(if path.is_empty() { &template.name } else { path });
                let task = Task { name: name.clone(), after: after.to_vec(), ..Task::default() };
                let (pod, outputs) =
                    Pod::new(task, (template, container), &tags, &mut self.names.1, self.repairs)?;
                self.pods.push(pod);
                return Ok((vec![name], outputs));
            }
            (None, None, Some(dag), None) => self.dag(&dag.tasks, path, &mut tags, after)?,
            (None, None, None, Some(groups)) => groups.iter().try_fold(after.to_vec(), |after, group| {
                let ends = group.iter().map(|step| self.step(step, "steps", path, &mut tags, &after));
                let ends: Vec<_> = ends.flatten_ok().try_collect()?;
                anyhow::Ok(if ends.is_empty() { after } else { ends })
            })?,
            _ => bail!("it needs exactly one of container, script, dag and steps"),
        };
        ensure!(
            template.retry_strategy.is_none(),
            "retryStrategy: Stowage retries tasks, and not groups of them"
        );
        ensure!(
            template.active_deadline_seconds.is_none(),
            "activeDeadlineSeconds: Stowage times tasks, and not groups of them"
        );
        Ok((ends, passed(&template.outputs, &tags).context("outputs")?))
    }

    fn dag(
        &mut self,
        steps: &[Step],
        path: &str,
        tags: &mut Tags,
        after: &[String],
    ) -> anyhow::Result<Vec<String>> {
        let places: HashMap<_, _> =
            steps.iter().enumerate().map(|(place, step)| (&*step.name, place)).collect();
        ensure!(places.len() == steps.len(), "two of its tasks have one name");
        let parents: Vec<_> = steps
            .iter()
            .map(|step| parents(step, &places).with_context(|| format!("task {:?}", step.name)))
            .try_collect()?;
        let (mut waiting, mut children) =
            (parents.iter().map(Vec::len).collect_vec(), vec![Vec::new(); steps.len()]);
        for (child, parents) in parents.iter().enumerate() {
            parents.iter().for_each(|&parent| children[parent].push(child));
        }
        let mut order = waiting.iter().positions(|&count| count == 0).collect_vec();
        let mut ends = vec![Vec::new(); steps.len()];
        for turn in 0..steps.len() {
            let place = *order.get(turn).context("its tasks depend on each other in a cycle")?;
            let own = parents[place].iter().flat_map(|&parent| &ends[parent]).unique().cloned().collect_vec();
            ends[place] =
                self.step(&steps[place], "tasks", path, tags, if own.is_empty() { after } else { &own })?;
            for &child in &children[place] {
                waiting[child] -= 1;
                order.extend((waiting[child] == 0).then_some(child));
            }
        }
        let last = ends.into_iter().zip(children).filter(|(_, children)| children.is_empty());
        Ok(if steps.is_empty() { after.to_vec() } else { last.flat_map(|(ends, _)| ends).unique().collect() })
    }

    /// Calls a step's template, once or for each item, and adds its outputs to `tags` under `group`.
    fn step(
        &mut self,
        step: &Step,
        group: &str,
        path: &str,
        tags: &mut Tags,
        after: &[String],
    ) -> anyhow::Result<Vec<String>> {
        let path = if path.is_empty() { step.name.clone() } else { format!("{path}.{}", step.name) };
        let mut run = || {
            let Some(items) = items(step, tags)? else {
                let arguments = passed(&step.arguments, tags)?.into_iter().collect();
                let (ends, outputs) = self.call(&step.template, &path, arguments, after)?;
                tags.own.extend(
                    outputs
                        .into_iter()
                        .map(|(key, text)| (format!("{group}.{}.outputs.{key}", step.name), text)),
                );
                return Ok(ends);
            };
            let mut ends = Vec::new();
            for (number, item) in items.iter().enumerate() {
                let fields =
                    item.as_object().into_iter().flatten().map(|(key, value)| (format!("item.{key}"), value));
                let values = fields.chain([("item".to_owned(), item)]).collect_vec();
                for (tag, value) in &values {
                    let text = tags.render(&scalar(value))?;
                    tags.own.insert(tag.clone(), text);
                }
                let arguments = passed(&step.arguments, tags)?.into_iter().collect();
                values.iter().for_each(|(tag, _)| _ = tags.own.remove(tag));
                ends.extend(self.call(&step.template, &format!("{path}[{number}]"), arguments, after)?.0);
            }
            anyhow::Ok(if ends.is_empty() { after.to_vec() } else { ends })
        };
        run().with_context(|| format!("step {:?}", step.name))
    }
}

/// The arguments of a step, or the outputs of a group of steps.
fn passed(arguments: &Arguments, tags: &Tags) -> anyhow::Result<Outputs> {
    let mut values = Vec::new();
    for parameter in &arguments.parameters {
        let from = parameter.value_from.as_ref().and_then(|from| from.parameter.clone());
        let key = format!("parameters.{}", parameter.name);
        let text =
            parameter.value.as_ref().map(scalar).or(from).with_context(|| format!("{key} has no value"))?;
        let text = tags.render(&text).with_context(|| key.clone())?;
        values.push((key, text));
    }
    for artifact in &arguments.artifacts {
        values.push((
            format!("artifacts.{}", artifact.name),
            tags.artifact(&artifact.name, artifact.from.as_deref())?,
        ));
    }
    Ok(values)
}

fn parents(step: &Step, places: &HashMap<&str, usize>) -> anyhow::Result<Vec<usize>> {
    let terms = step
        .depends
        .iter()
        .flat_map(|all| all.split("&&"))
        .map(|term| term.trim_matches([' ', '\n', '(', ')']));
    let place = |term: &str| {
        let found = places.get(term.trim_end_matches(".Succeeded")).copied();
        found.with_context(|| {
            format!("depends: {term:?} is not a task's success, which is all that Stowage can wait for")
        })
    };
    terms.chain(step.dependencies.iter().map(String::as_str)).map(place).collect()
}

fn items(step: &Step, tags: &Tags) -> anyhow::Result<Option<Vec<Value>>> {
    Ok(Some(match (&step.with_items, &step.with_param, &step.with_sequence) {
        (None, None, None) => return Ok(None),
        (Some(items), None, None) => items.clone(),
        (None, Some(list), None) => {
            serde_json::from_str(&tags.fixed("withParam", list)?).context("withParam")?
        }
        (None, None, Some(sequence)) => {
            let number = |value: &Option<Value>| {
                value.as_ref().map(|value| tags.number("withSequence", value).map(i64::from)).transpose()
            };
            let start = number(&sequence.start)?.unwrap_or(0);
            let (count, stride) = match (number(&sequence.count)?, number(&sequence.end)?) {
                (Some(count), None) => (count, 1),
                (None, Some(end)) => ((end - start).abs() + 1, if end < start { -1 } else { 1 }),
                _ => bail!("withSequence: it needs either count or end"),
            };
            ensure!(count <= MOST_CALLS as i64, "withSequence: it has more than {MOST_CALLS} items");
            (0..count).map(|place| (start + place * stride).into()).collect()
        }
        _ => bail!("it may have only one of withItems, withParam and withSequence"),
    }))
}
