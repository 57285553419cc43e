//! From an entry of `spec.tasks` to the tasks that it stands for.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;

use itertools::Itertools;

use super::limits::Allowance;
use super::references::{self, Reference, check_name, is_word};
use super::scope::{FanOut, Scope};
use super::{Fault, at};
use crate::api::{EnvSource, EnvVar, ResourceAmounts, Resources, Task, TaskDefaults};
use crate::model::Invalid;
use crate::model::graph::index;
use crate::model::invalid::{Subject, unknown};

/// Programs that read an argument as code, each with the letter of the option that makes it so.
const INTERPRETERS: [(&[&str], char); 2] = [
    (&["sh", "ash", "bash", "dash", "ksh", "zsh", "python"], 'c'),
    (&["perl", "ruby", "node", "Rscript"], 'e'),
];

/// Fills in what each task leaves to its template, and then to the defaults.
pub fn inherit(
    subject: &Subject,
    tasks: Vec<Task>,
    templates: &[Task],
    defaults: TaskDefaults,
) -> Result<Vec<Task>, Invalid> {
    let places = index(subject, "templates", templates.iter().map(|template| template.name.as_str()))?;
    if let Some(nested) = templates.iter().find(|template| template.template.is_some()) {
        return Err(subject.entry("templates", &nested.name, "template", "a template cannot use another"));
    }
    let TaskDefaults {
        image,
        runtime,
        resources,
        env,
        working_dir,
        image_pull_secrets,
        security_context,
        data_center_selector,
        retries,
        timeout,
    } = defaults;
    let defaults = Task {
        image,
        runtime,
        resources,
        env,
        working_dir,
        image_pull_secrets,
        security_context,
        data_center_selector,
        retries,
        timeout,
        ..Task::default()
    };
    let (allowance, default_size, sizes) =
        (Allowance::for_workflow(), size(&defaults), templates.iter().map(size).collect_vec());
    let complete = |mut task: Task| {
        let mut inherited = default_size;
        if let Some(name) = task.template.take() {
            let invalid = |field, cause| subject.entry("tasks", &task.name, field, cause);
            let missing = || invalid("template", unknown("template", &name, places.keys().copied()));
            let place = *places.get(name.as_str()).ok_or_else(missing)?;
            let declared = &templates[place].with;
            // A misspelt name would leave the default in force.
            if let Some(stray) =
                task.with.keys().find(|key| !declared.is_empty() && !declared.contains_key(*key))
            {
                let cause = unknown("parameter", stray, declared.keys().map(String::as_str));
                return Err(invalid("with", format!("in template {name:?}, {cause}")));
            }
            inherited += sizes[place];
            task = over(task, &templates[place]);
        }
        allowance.spend(0, inherited).map_err(|cause| subject.invalid("spec.tasks", cause))?;
        Ok(over(task, &defaults))
    };
    tasks.into_iter().map(complete).collect()
}

fn size(task: &Task) -> usize {
    serde_json::to_vec(task).map_or(0, |json| json.len())
}

/// `task`, with `base` showing wherever it states nothing.
fn over(task: Task, base: &Task) -> Task {
    fn list<T: Clone>(own: Vec<T>, base: &[T]) -> Vec<T> {
        if own.is_empty() { base.to_vec() } else { own }
    }
    let amounts = |own: ResourceAmounts, base: ResourceAmounts| ResourceAmounts {
        cpu: own.cpu.or(base.cpu),
        memory: own.memory.or(base.memory),
    };
    let stated: HashSet<_> = task.env.iter().map(|variable| &variable.name).collect();
    let inherited =
        base.env.iter().filter(|variable| !stated.contains(&variable.name)).cloned().collect_vec();
    Task {
        name: task.name,
        template: None,
        for_each: list(task.for_each, &base.for_each),
        with: base.with.clone().into_iter().chain(task.with).collect(),
        runtime: task.runtime.or(base.runtime),
        inputs: list(task.inputs, &base.inputs),
        outputs: list(task.outputs, &base.outputs),
        paths: base.paths.clone().into_iter().chain(task.paths).collect(),
        after: list(task.after, &base.after),
        resources: Resources {
            requests: amounts(task.resources.requests, base.resources.requests),
            limits: amounts(task.resources.limits, base.resources.limits),
        },
        extended_resources: base
            .extended_resources
            .clone()
            .into_iter()
            .chain(task.extended_resources)
            .collect(),
        data_center_selector: task.data_center_selector.or_else(|| base.data_center_selector.clone()),
        deterministic: task.deterministic.or(base.deterministic),
        image: task.image.or_else(|| base.image.clone()),
        command: list(task.command, &base.command),
        script: task.script.or_else(|| base.script.clone()),
        args: list(task.args, &base.args),
        env: inherited.into_iter().chain(task.env).collect(),
        working_dir: task.working_dir.or_else(|| base.working_dir.clone()),
        image_pull_secrets: list(task.image_pull_secrets, &base.image_pull_secrets),
        security_context: task.security_context.or(base.security_context),
        cache: task.cache.or(base.cache),
        isolate: task.isolate.or(base.isolate),
        retries: task.retries.or(base.retries),
        timeout: task.timeout.or(base.timeout),
    }
}

/// What all tasks of one entry share.
pub struct Recipe<'a> {
    /// With its script, and any arguments that are code, moved into `command`, where nothing is replaced.
    task: Task,
    /// The values that the code names, by their variables.
    variables: BTreeMap<String, Reference<'a>>,
    /// The tasks of each entry.
    names: &'a HashMap<&'a str, Vec<String>>,
}

impl<'a> Recipe<'a> {
    pub fn new(
        entry: &'a Task,
        fan: &'a FanOut,
        names: &'a HashMap<&str, Vec<String>>,
    ) -> Result<Self, Fault> {
        let globals = fan.globals;
        for name in entry.with.keys() {
            check_name(name).map_err(at("with"))?;
            if globals.is_list(name) {
                return Err(("with", format!("{name:?} is the name of a list")));
            }
        }
        let parameter = |name: &str| {
            let found = entry.with.get_key_value(name).or_else(|| globals.parameters.get_key_value(name));
            found.map(|(name, _)| Reference { name, column: None })
        };
        let code_args = if entry.script.is_some() { 0 } else { code_arguments(entry) };
        let code = (entry.command.iter().map(|text| ("command", text)))
            .chain(entry.script.iter().map(|text| ("script", text)))
            .chain(entry.args[..code_args].iter().map(|text| ("args", text)));
        let mut variables = BTreeMap::new();
        for (field, text) in code {
            let mut found = references::find(text).map(|(_, reference)| reference);
            if let Some(reference) =
                found.find(|found| globals.is_list(found.name) || parameter(found.name).is_some())
            {
                let variable = reference.variable();
                let cause = format!(
                    "values are never pasted into code: in place of {reference}, read the variable \"${variable}\", or pass it as a word of args"
                );
                return Err((field, cause));
            }
            for word in text.split(|c| !is_word(c)).filter(|word| !word.is_empty()) {
                if let Some(value) =
                    parameter(word).into_iter().chain(cells(fan, word)).at_most_one().map_err(|_| {
                        (field, format!("the variable {word} could be either of two values: rename one"))
                    })?
                {
                    variables.insert(word.to_owned(), value);
                }
            }
        }
        entry.env.iter().for_each(|variable| _ = variables.remove(&variable.name));

        let mut task = Task { for_each: Vec::new(), ..entry.clone() };
        // With no command, moving arguments there would replace the image's entrypoint.
        if !task.command.is_empty() {
            task.command.extend(task.args.drain(..code_args));
        }
        match task.script.take() {
            Some(script) if !task.command.is_empty() => task.command.push(script),
            Some(script) if script.starts_with("#!") && script.lines().next() != Some("#!/bin/sh") => {
                return Err((
                    "script",
                    "#! has no effect: name the interpreter in command, as in [bash, -c]".into(),
                ));
            }
            Some(script) => task.command = vec!["sh".into(), "-euc".into(), script, "script".into()],
            None => {}
        }
        Ok(Self { task, variables, names })
    }

    pub fn make(&self, mut scope: Scope, name: &str) -> Result<Task, Fault> {
        let mut task = Task { name: name.to_owned(), ..self.task.clone() };
        scope.fill(task.with.values_mut()).map_err(at("with"))?;
        task.with.keys().try_for_each(|name| scope.count(name)).map_err(at("with"))?;
        scope.locals = take(&mut task.with);

        task.command.iter().try_for_each(|word| scope.count(word)).map_err(at("command"))?;
        task.args =
            task.args.iter().map(|text| scope.gather(text)).flatten_ok().try_collect().map_err(at("args"))?;
        task.inputs = distinct(&scope, &task.inputs).map_err(at("inputs"))?;
        task.outputs = distinct(&scope, &task.outputs).map_err(at("outputs"))?;
        for (name, path) in take(&mut task.paths) {
            let mut pair = [name, path];
            scope.fill(&mut pair).map_err(at("paths"))?;
            task.paths.extend([<(String, String)>::from(pair)]);
        }
        task.after = self.after(&scope).map_err(at("after"))?;
        scope.fill(&mut task.image).map_err(at("image"))?;
        scope.fill(&mut task.working_dir).map_err(at("workingDir"))?;
        scope
            .fill(task.image_pull_secrets.iter_mut().map(|secret| &mut secret.name))
            .map_err(at("imagePullSecrets"))?;
        scope.fill_labels(&mut task.data_center_selector).map_err(at("dataCenterSelector"))?;
        task.extended_resources
            .keys()
            .try_for_each(|name| scope.count(name))
            .map_err(at("extendedResources"))?;
        for EnvVar { name, value, value_from } in &mut task.env {
            let texts = value.iter_mut().chain(value_from.iter_mut().flat_map(EnvSource::names_mut));
            scope.count(name).and_then(|()| scope.fill(texts)).map_err(at("env"))?;
        }
        for (name, &reference) in &self.variables {
            let value = scope.value(reference).map_err(at("script"))?;
            scope.count(value).map_err(at("script"))?;
            task.env.push(EnvVar { name: name.clone(), value: Some(value.to_owned()), value_from: None });
        }
        Ok(task)
    }

    /// The name of an entry stands for all its tasks.
    fn after(&self, scope: &Scope) -> Result<Vec<String>, String> {
        let mut after = Vec::new();
        for name in distinct(scope, &self.task.after)? {
            match self.names.get(name.as_str()) {
                Some(all) => {
                    all.iter().try_for_each(|name| scope.count(name))?;
                    after.extend_from_slice(all);
                }
                None => after.push(name),
            }
        }
        Ok(after)
    }
}

/// The items and cells of the fan-out whose variable is `word`.
fn cells<'a>(fan: &'a FanOut, word: &str) -> impl Iterator<Item = Reference<'a>> {
    fan.axes.iter().filter_map(move |axis| {
        let column = match word.strip_prefix(axis.name)? {
            "" => None,
            rest => Some(axis.table.heading(rest.strip_prefix('_')?)?.as_str()),
        };
        Some(Reference { name: axis.name, column })
    })
}

fn distinct(scope: &Scope, texts: &[String]) -> Result<Vec<String>, String> {
    let names: Vec<_> = texts.iter().map(|text| scope.gather(text)).flatten_ok().try_collect()?;
    Ok(if names.len() > 1 { names.into_iter().unique().collect() } else { names })
}

/// How many of `args` reach up to a program's text, as one does in `command: [sh, -c], args: [TEXT]`.
fn code_arguments(task: &Task) -> usize {
    let (mut letter, words) = (None, task.command.iter().chain(&task.args).collect_vec());
    for (place, word) in words.iter().enumerate() {
        let program = word
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        match word.strip_prefix('-') {
            Some(options)
                if !options.starts_with('-') && letter.is_some_and(|letter| options.contains(letter)) =>
            {
                let rest = words[place + 1..].iter();
                let text = place + 1 + rest.take_while(|word| word.starts_with('-')).count();
                return (text + 1).saturating_sub(task.command.len()).min(task.args.len());
            }
            Some(_) => {}
            // The interpreter runs a file, and the options that follow are that program's. `-o` takes a word.
            None if letter.is_some() && !words[place - 1].ends_with(['o', 'O']) => return 0,
            None => {
                letter = letter.or(INTERPRETERS
                    .iter()
                    .find(|(names, _)| names.contains(&program))
                    .map(|(_, letter)| *letter))
            }
        }
    }
    0
}
