//! Argo's `{{tags}}`. Most are known at import; an earlier task's output is known only once that has run.

use std::cell::Cell;
use std::collections::HashMap;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

/// What Argo would replace. Other braces are ordinary text.
const TAGS: [&str; 10] =
    ["inputs", "outputs", "steps", "tasks", "workflow", "item", "pod", "node", "retries", "lastRetry"];
/// Nested templates can double a text, or the tasks, at each level.
const MOST_BYTES: usize = 256 << 20;

#[derive(Clone)]
pub enum Part {
    Plain(String),
    /// The content of a dataset.
    Output(String),
}

pub type Text = Vec<Part>;

pub fn plain(text: impl Into<String>) -> Text {
    vec![Part::Plain(text.into())]
}

/// The text, if no task has to run first.
pub fn known(text: &Text) -> Option<String> {
    text.iter().map(|part| if let Part::Plain(text) = part { Some(text.as_str()) } else { None }).collect()
}

pub fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The tags that one call of a template sees. An artifact's tag stands for its dataset.
pub struct Tags<'a> {
    pub own: HashMap<String, Text>,
    pub global: &'a HashMap<String, Text>,
    pub spent: &'a Cell<usize>,
}

impl Tags<'_> {
    pub fn spend(&self, bytes: usize) -> anyhow::Result<()> {
        self.spent.set(self.spent.get() + bytes + size_of::<Part>());
        ensure!(self.spent.get() <= MOST_BYTES, "it expands to more than {} MiB", MOST_BYTES >> 20);
        Ok(())
    }

    pub fn render(&self, mut rest: &str) -> anyhow::Result<Text> {
        self.spend(rest.len())?;
        let mut text = Vec::new();
        while let Some((before, after)) = rest.split_once("}}") {
            let (start, tag) =
                before.rsplit_once("{{").map_or((before, ""), |(start, tag)| (start, tag.trim()));
            match self.own.get(tag).or_else(|| self.global.get(tag)) {
                Some(value) => {
                    value
                        .iter()
                        .try_for_each(|(Part::Plain(part) | Part::Output(part))| self.spend(part.len()))?;
                    text.push(Part::Plain(start.to_owned()));
                    text.extend_from_slice(value);
                }
                None if tag.starts_with('=') || TAGS.contains(&tag.split('.').next().unwrap_or_default()) => {
                    bail!("{{{{{tag}}}}} is not defined here, or Stowage cannot express it")
                }
                None => text.push(Part::Plain(format!("{before}}}}}"))),
            }
            rest = after;
        }
        text.push(Part::Plain(rest.to_owned()));
        Ok(text)
    }

    /// For a field that shapes the graph or the pod.
    pub fn fixed(&self, field: &str, text: &str) -> anyhow::Result<String> {
        let text = self.render(text).with_context(|| field.to_owned())?;
        known(&text)
            .with_context(|| format!("{field}: it depends on a task's output, which Stowage cannot express"))
    }

    pub fn number(&self, field: &str, value: &Value) -> anyhow::Result<u32> {
        let text = self.fixed(field, &scalar(value))?;
        text.parse().with_context(|| format!("{field}: {text:?} is not a whole number"))
    }

    /// The dataset that an artifact's `from` names.
    pub fn artifact(&self, name: &str, from: Option<&str>) -> anyhow::Result<Text> {
        let mut text = self.render(from.unwrap_or_default()).with_context(|| format!("artifact {name:?}"))?;
        text.retain(|part| !matches!(part, Part::Plain(text) if text.is_empty()));
        ensure!(
            matches!(text[..], [Part::Output(_)]),
            "artifact {name:?}: `from` must name one other artifact"
        );
        Ok(text)
    }
}
