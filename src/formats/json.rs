//! Reads JSON into types, with errors that name the field and suggest its spelling.

use anyhow::anyhow;
use serde::Deserialize;

/// Reads a file's own text, so that errors also give the line.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> anyhow::Result<T> {
    read(text, true)
}

/// Reads JSON that was made from a file, whose lines would mean nothing to the user.
pub fn convert<'a, T: Deserialize<'a>>(json: &'a str) -> anyhow::Result<T> {
    read(json, false)
}

fn read<'a, T: Deserialize<'a>>(json: &'a str, with_line: bool) -> anyhow::Result<T> {
    // Tracking the path copies every key, so it waits until there is an error to explain.
    let plain = match serde_json::from_str(json) {
        Ok(value) => return Ok(value),
        Err(error) => error,
    };
    let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json));
    let path = tracked.err().map(|error| error.path().to_string()).filter(|path| path != "." && path != "?");
    let field = path.map(|path| format!("{}: ", path.trim_end_matches(".?"))).unwrap_or_default();
    let position = format!(" at line {} column {}", plain.line(), plain.column());
    let message = plain.to_string();
    let cause = explain(message.strip_suffix(&position).unwrap_or(&message));
    Err(anyhow!("{field}{cause}{}", if with_line { &position } else { "" }))
}

/// Adds the likely fix to one of serde's messages.
fn explain(message: &str) -> String {
    if message.starts_with("unknown ")
        && let Some((unknown, expected)) = message.rsplit_once("`, expected ")
        && let Some((_, word)) = unknown.split_once('`')
        && let Some(meant) = closest(word, expected.split('`').skip(1).step_by(2))
    {
        return format!("{unknown}`; did you mean `{meant}`?");
    }
    if message.contains('/') && message.ends_with("expected `cpu` or `memory`") {
        return format!("{message}: a device goes in the task's extendedResources");
    }
    let is_scalar = ["boolean", "integer", "floating point"].iter().any(|kind| message.contains(kind));
    if is_scalar && message.ends_with("expected a string") {
        return format!("{message}: put text in quotes, and give a duration its unit, as in 90s");
    }
    message.replace("expected f64", "expected a number").replace("expected u32", "expected a whole number")
}

/// The name of which `word` is most likely a misspelling.
pub fn closest<'a>(word: &str, names: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let scored = names.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}
