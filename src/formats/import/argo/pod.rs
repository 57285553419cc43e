//! A container or script template, as one task.

use std::collections::HashSet;

use anyhow::{Context, bail, ensure};
use itertools::Itertools;

use super::super::Repairs;
use super::Outputs;
use super::schema::{Container, Template};
use super::text::{Part, Tags, Text, known, plain, scalar};
use crate::api::{Duration, EnvSource, EnvVar, Task};
use crate::formats::names::Names;

/// A task whose command is still open, since it is not yet known whether another task reads what it prints.
pub struct Pod {
    pub task: Task,
    command: Vec<Text>,
    args: Vec<Text>,
    /// The dataset for its standard output.
    result: String,
    /// Paths, and what to write there if the program does not.
    fallbacks: Vec<(String, String)>,
}

impl Pod {
    pub fn new(
        mut task: Task,
        (template, container): (&Template, &Container),
        tags: &Tags,
        datasets: &mut Names,
        repairs: &mut Repairs,
    ) -> anyhow::Result<(Self, Outputs)> {
        task.image = Some(tags.fixed("image", &container.image)?);
        task.working_dir =
            container.working_dir.as_ref().map(|path| tags.fixed("workingDir", path)).transpose()?;
        task.security_context = container.security_context;
        take_resources(&mut task, container)?;
        if let Some(seconds) = &template.active_deadline_seconds {
            task.timeout = Some(Duration::rounded(tags.number("activeDeadlineSeconds", seconds)?.into()));
        }
        if let Some(retries) = &template.retry_strategy {
            let limit =
                retries.limit.as_ref().context("retryStrategy.limit: Stowage cannot retry without end")?;
            task.retries = Some(tags.number("retryStrategy.limit", limit)?);
            retries.backoff.iter().for_each(|_| repairs.count("backoffs replaced by Stowage's own pauses"));
            retries
                .retry_policy
                .iter()
                .for_each(|_| repairs.count("retry policies replaced: lost pods are always retried"));
        }
        let word = |text: &String| container_text(container, tags, text);
        for variable in &container.env {
            let value = variable.value.as_ref().map(word).transpose().context("env")?;
            let mut variable = EnvVar { value: value.as_ref().and_then(known), ..variable.clone() };
            for text in variable.value_from.iter_mut().flat_map(EnvSource::names_mut) {
                *text = tags.fixed("env", text)?;
            }
            if let Some(text) = value.filter(|_| variable.value.is_none()) {
                let mut parts =
                    text.into_iter().filter(|part| !matches!(part, Part::Plain(text) if text.is_empty()));
                let (Some(Part::Output(dataset)), None) = (parts.next(), parts.next()) else {
                    bail!("env {:?}: Stowage cannot join a task's output to other text here", variable.name);
                };
                variable = take_value(&mut task, variable.name, dataset);
            }
            task.env.push(variable);
        }
        let mut command: Vec<_> = container.command.iter().map(word).try_collect().context("command")?;
        let mut args: Vec<_> = container.args.iter().map(word).try_collect().context("args")?;
        if let Some(source) = &container.source {
            command.append(&mut args);
            command.extend([plain(code_option(container)?), tags.render(source).context("source")?]);
        }

        for artifact in &template.inputs.artifacts {
            let path =
                tags.fixed("path", artifact.path.as_deref().context("an input artifact has no path")?)?;
            if let Some([Part::Output(dataset)]) =
                tags.own.get(&format!("inputs.artifacts.{}", artifact.name)).map(|text| &text[..])
            {
                ensure!(
                    task.paths.insert(dataset.clone(), path).is_none(),
                    "Stowage cannot put one artifact at two paths"
                );
                task.inputs.push(dataset.clone());
            }
        }
        let stem = task.name.replace('/', "-");
        let result = datasets.claim(&format!("{stem}.result"));
        let (mut outputs, mut fallbacks) =
            (vec![("result".to_owned(), vec![Part::Output(result.clone())])], Vec::new());
        let artifacts =
            template.outputs.artifacts.iter().map(|it| ("artifacts", &it.name, it.path.as_ref(), None));
        let parameters = template.outputs.parameters.iter().map(|it| {
            let from = it.value_from.as_ref();
            (
                "parameters",
                &it.name,
                from.and_then(|from| from.path.as_ref()),
                from.and_then(|from| from.default.as_ref()),
            )
        });
        for (kind, name, path, fallback) in artifacts.chain(parameters) {
            let field = format!("outputs.{kind}.{name}");
            let path =
                tags.fixed(&field, path.with_context(|| format!("{field}: Stowage needs a path here"))?)?;
            let dataset = datasets.claim(&format!("{stem}.{}", name.replace('/', "-")));
            if let Some(fallback) = fallback {
                fallbacks.push((path.clone(), tags.fixed(&field, &scalar(fallback))?));
            }
            task.paths.insert(dataset.clone(), path);
            task.outputs.push(dataset.clone());
            outputs.push((format!("{kind}.{name}"), vec![Part::Output(dataset)]));
        }
        Ok((Self { task, command, args, result, fallbacks }, outputs))
    }

    /// The datasets that it reads, as files or as values.
    pub fn reads(&self) -> impl Iterator<Item = &String> {
        let parts = self.command.iter().chain(&self.args).flatten();
        parts
            .filter_map(|part| if let Part::Output(dataset) = part { Some(dataset) } else { None })
            .chain(&self.task.inputs)
    }

    /// What Argo's executor does around the program is left to `sh`, and only where it is needed.
    pub fn finish(self, read: &HashSet<String>, repairs: &mut Repairs) -> anyhow::Result<Task> {
        let Self { mut task, command, args, result, fallbacks } = self;
        let words = |texts: &[Text]| texts.iter().map(known).collect::<Option<Vec<_>>>();
        let is_direct = !read.contains(&result) && fallbacks.is_empty();
        let direct = words(&command).zip(words(&args)).filter(|_| is_direct);
        let needs_command = direct.is_none() || !task.paths.is_empty() || !task.inputs.is_empty();
        ensure!(
            !command.is_empty() || !needs_command,
            "command: state it, since the task passes artifacts or values"
        );
        match direct {
            Some(words) => (task.command, task.args) = words,
            None => {
                repairs.count("tasks that need sh in their image, to pass on an output");
                let mut piece = |part: &Part| match part {
                    Part::Plain(text) => quote(text),
                    Part::Output(dataset) => {
                        let name = format!("ARGO_VALUE_{}", task.env.len());
                        let variable = take_value(&mut task, name.clone(), dataset.clone());
                        task.env.push(variable);
                        format!("\"${name}\"")
                    }
                };
                let argv =
                    command.iter().chain(&args).map(|word| word.iter().map(&mut piece).join("")).join(" ");
                let mut script = format!("(exec {argv})");
                if read.contains(&result) {
                    let file = quote(&format!("/stowage/out/{result}"));
                    script += &format!(" >{file}\ncat {file}");
                    task.outputs.push(result);
                }
                for (path, value) in fallbacks {
                    script += &format!("\n[ -e {0} ] || printf %s {1} >{0}", quote(&path), quote(&value));
                }
                task.command = vec!["sh".into(), "-ec".into(), script];
            }
        }
        task.inputs = task.inputs.into_iter().unique().collect();
        Ok(task)
    }
}

fn take_value(task: &mut Task, name: String, dataset: String) -> EnvVar {
    task.inputs.push(dataset.clone());
    EnvVar {
        name,
        value: None,
        value_from: Some(EnvSource { dataset: Some(dataset), ..EnvSource::default() }),
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// A word as the kubelet would pass it on: it expands `$(NAME)`, and reads `$$` as `$`.
fn container_text(container: &Container, tags: &Tags, text: &str) -> anyhow::Result<Text> {
    let mut text = tags.render(text)?;
    for part in &mut text {
        let Part::Plain(part) = part else { continue };
        let unescaped = part.replace("$$", "");
        if let Some(variable) = container.env.iter().find(|it| unescaped.contains(&format!("$({})", it.name)))
        {
            bail!("Stowage does not expand $({})", variable.name);
        }
        *part = part.replace("$$", "$");
    }
    Ok(text)
}

/// Argo gives the interpreter a file, and Stowage gives it the text.
fn code_option(container: &Container) -> anyhow::Result<&'static str> {
    let program = container.command.first().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    match program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "sh" | "ash" | "bash" | "dash" | "zsh" | "python" => Ok("-c"),
        "node" | "perl" | "ruby" => Ok("-e"),
        _ => bail!("command: Stowage does not know how to pass a script to {program:?}"),
    }
}

fn take_resources(task: &mut Task, container: &Container) -> anyhow::Result<()> {
    let (stated, taken) = (&container.resources, &mut task.resources);
    for (field, amounts, to) in
        [("requests", &stated.requests, &mut taken.requests), ("limits", &stated.limits, &mut taken.limits)]
    {
        for (name, &amount) in amounts {
            match name.as_str() {
                "cpu" => to.cpu = Some(amount),
                "memory" => to.memory = Some(amount),
                _ if crate::api::is_extended_resource(name) && amount.value().fract() == 0.0 => {
                    task.extended_resources.insert(name.clone(), amount.value() as u32);
                }
                _ => bail!("container.resources.{field}.{name}: Stowage cannot express this"),
            }
        }
    }
    Ok(())
}
