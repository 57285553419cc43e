//! Checks of the fields of one task that involve no other task or dataset.

use std::collections::HashSet;
use std::path::{Component, Path};

use itertools::Itertools;

use super::Invalid;
use super::invalid::Subject;
use crate::api::{self, EnvVar, Quantity};

/// The longest name of a task or dataset, in characters.
pub(super) const LONGEST_NAME: usize = 253;
const MOST_RETRIES: u32 = 100;

/// The thousandths of a CPU that are set aside for `task`.
pub(super) fn cpu_request(task: &api::Task) -> u64 {
    let (request, limit) = (task.resources.requests.cpu, task.resources.limits.cpu);
    // Kubernetes rounds a request up to a thousandth.
    let millis = |cpu: Quantity| cpu.millis().max(u64::from(cpu.value() > 0.0));
    request.map(millis).unwrap_or(limit.map_or(1000, |limit| millis(limit).min(1000)))
}

pub(super) fn check(subject: &Subject, task: &api::Task) -> Result<(), Invalid> {
    let invalid = |field: &str, cause: String| Err(subject.entry("tasks", &task.name, field, cause));
    if !(1..=LONGEST_NAME).contains(&task.name.chars().count()) {
        return invalid("name", format!("must have 1 to {LONGEST_NAME} characters"));
    }
    let (requests, limits) = (task.resources.requests, task.resources.limits);
    for (resource, request, limit) in
        [("cpu", requests.cpu, limits.cpu), ("memory", requests.memory, limits.memory)]
    {
        if let Some((request, limit)) = request.zip(limit).filter(|(request, limit)| limit < request) {
            return invalid(
                &format!("resources.limits.{resource}"),
                format!("{limit} is below the request of {request}"),
            );
        }
    }
    if let Some(name) = task.extended_resources.keys().find(|name| !api::is_extended_resource(name)) {
        return invalid("extendedResources", format!("{name:?} is not a name such as nvidia.com/gpu"));
    }
    if let Some(retries) = task.retries.filter(|&retries| retries > MOST_RETRIES) {
        return invalid("retries", format!("{retries} is more than {MOST_RETRIES}"));
    }
    if task.timeout.is_some_and(|timeout| timeout.seconds() == 0.0) {
        return invalid("timeout", "must be longer than 0s".into());
    }
    if task.working_dir.as_ref().is_some_and(|path| !path.starts_with('/') || path.contains('\0')) {
        return invalid("workingDir", "must be an absolute path".into());
    }
    for (field, words) in [("command", &task.command), ("args", &task.args)] {
        if words.iter().any(|word| word.contains('\0')) {
            return invalid(field, "a NUL character cannot be passed to a program".into());
        }
    }
    if let Some(name) = task.env.iter().map(|variable| &variable.name).duplicates().next() {
        return invalid("env", format!("{name:?} appears twice"));
    }
    if let Some((field, cause)) = part_fault(task).or_else(|| exchange_fault(task)) {
        return invalid(field, cause);
    }
    task.env.iter().try_for_each(|variable| match variable_fault(variable) {
        Some(cause) => invalid(&format!("env[{:?}]", variable.name), cause.into()),
        None => Ok(()),
    })
}

/// Checks the datasets whose names are paths within another.
fn part_fault(task: &api::Task) -> Option<(&'static str, String)> {
    if let Some(name) = task.outputs.iter().find(|name| name.contains('/') && task.command != api::SPLIT) {
        return Some(("outputs", format!("{name:?} cannot be used as a file name")));
    }
    let mut parts = task.inputs.iter().filter(|name| name.contains('/')).peekable();
    parts.peek()?;
    let inputs: HashSet<_> = task.inputs.iter().map(String::as_str).collect();
    parts.find_map(|part| {
        let outer =
            part.match_indices('/').map(|(end, _)| &part[..end]).find(|outer| inputs.contains(outer))?;
        Some(("inputs", format!("{part:?} lies within {outer:?}, which the task reads whole")))
    })
}

/// Checks the datasets that a task takes at its own paths, or as values.
fn exchange_fault(task: &api::Task) -> Option<(&'static str, String)> {
    if task.paths.is_empty() && task.values().next().is_none() {
        return None;
    }
    if task.command.is_empty() {
        return Some((
            "command",
            "a task with paths or valueFrom.dataset needs a command or a script".into(),
        ));
    }
    let (inputs, outputs): (HashSet<_>, HashSet<_>) =
        (task.inputs.iter().collect(), task.outputs.iter().collect());
    if let Some((name, input)) = task.values().find(|(_, input)| !inputs.contains(input)) {
        return Some((
            "env",
            format!("{name} is taken from {input:?}, which is not among the task's inputs"),
        ));
    }
    for (name, text) in &task.paths {
        let path = Path::new(text);
        if !inputs.contains(name) && !outputs.contains(name) {
            return Some(("paths", format!("{name:?} is not among the task's inputs and outputs")));
        }
        let is_plain = path.is_absolute()
            && !text.contains('\0')
            && path.components().all(|part| part != Component::ParentDir);
        let is_taken = (path.starts_with("/stowage") && !path.starts_with("/stowage/work"))
            || ["/", "/tmp", "/stowage/work"].iter().any(|root| path == Path::new(root));
        if !is_plain || is_taken {
            let rule = "must be absolute and without .., and not /, /tmp itself or Stowage's own";
            return Some(("paths", format!("{text:?} {rule}")));
        }
    }
    // Sorted, a path comes just before those within it.
    let sorted = task.paths.iter().map(|(name, path)| (Path::new(path), inputs.contains(name))).sorted();
    let mut pairs = sorted.tuple_windows();
    let ((outer, _), (inner, _)) =
        pairs.find(|(outer, inner)| inner.0.starts_with(outer.0) && (outer.1 || inner.1))?;
    Some(("paths", format!("{inner:?} overlaps {outer:?}, and an input is read-only")))
}

fn variable_fault(variable: &EnvVar) -> Option<&'static str> {
    if variable.name.is_empty() || variable.name.chars().any(|c| c == '=' || !(' '..='~').contains(&c)) {
        return Some("a name is printable ASCII without \"=\"");
    }
    if variable.value.as_ref().is_some_and(|value| value.contains('\0')) {
        return Some("a NUL character cannot be passed to a program");
    }
    let from = variable.value_from.as_ref()?;
    match (&variable.value, &from.secret_key_ref, &from.config_map_key_ref, &from.dataset) {
        (Some(_), ..) => Some("set value or valueFrom, not both"),
        (_, Some(key), None, None) | (_, None, Some(key), None) => {
            (key.name.is_empty() || key.key.is_empty()).then_some("valueFrom needs a name and a key")
        }
        (_, None, None, Some(_)) => None,
        _ => Some("valueFrom needs exactly one of secretKeyRef, configMapKeyRef and dataset"),
    }
}
