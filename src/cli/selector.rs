//! kubectl's label selectors, for objects that are no longer in a cluster.

use anyhow::{Context, ensure};
use kube::core::{Expression, Selector};

pub fn parse(text: &str) -> anyhow::Result<Selector> {
    let mut is_in_set = false;
    let terms = text.split(|letter| {
        is_in_set = letter == '(' || (is_in_set && letter != ')');
        letter == ',' && !is_in_set
    });
    let expected = "expected KEY=VALUE, KEY!=VALUE, KEY, !KEY, KEY in (A,B) or KEY notin (A,B)";
    terms.map(|term| expression(term.trim()).context(expected)).collect()
}

fn expression(term: &str) -> anyhow::Result<Expression> {
    if let Some((head, set)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values = set.split(',').map(value).collect::<Result<_, _>>()?;
        match head.trim_end().rsplit_once(' ') {
            Some((name, "in")) => return Ok(Expression::In(key(name)?, values)),
            Some((name, "notin")) => return Ok(Expression::NotIn(key(name)?, values)),
            _ => {}
        }
    }
    Ok(if let Some((name, text)) = term.split_once("!=") {
        Expression::NotEqual(key(name)?, value(text)?)
    } else if let Some((name, text)) = term.split_once("==").or(term.split_once('=')) {
        Expression::Equal(key(name)?, value(text)?)
    } else if let Some(name) = term.strip_prefix('!') {
        Expression::DoesNotExist(key(name)?)
    } else {
        Expression::Exists(key(term)?)
    })
}

fn key(text: &str) -> anyhow::Result<String> {
    ensure!(!text.trim().is_empty(), "a key is missing");
    value(text)
}

fn value(text: &str) -> anyhow::Result<String> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
    ensure!(text.trim().chars().all(is_allowed), "no label can hold {text:?}");
    Ok(text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use kube::core::SelectorExt;

    use super::*;

    #[test]
    fn every_form_selects_as_in_kubectl() {
        let labels =
            [("team", "red"), ("a.io/tier", "1")].map(|(key, value)| (key.into(), value.into())).into();
        let selects = |text| parse(text).unwrap().matches(&labels);
        for text in
            ["team=red", "team == red", "x!=1", "team", "!x", "team in (blue, red),a.io/tier notin (2)"]
        {
            assert!(selects(text), "{text}");
        }
        for text in ["team=", "team!=red", "x", "!team", "team notin (red)", "team in (red),x=1"] {
            assert!(!selects(text), "{text}");
        }
        for text in ["=red", "team,", "team in (red", "team among (red)", "team>1"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
