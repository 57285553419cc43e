//! Finds the line of a manifest that a field's path, such as `spec.tasks["align"].inputs`, leads to.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

/// The line of the field, or of the nearest field around it that is written out. `None` if there is no such object.
pub fn find(text: &str, kind: &str, name: &str, path: &str) -> Option<u64> {
    let documents: Vec<Node> =
        serde_saphyr::from_multiple_with_options(text, super::yaml::options(text.len())).ok()?;
    let listed = documents
        .iter()
        .filter_map(|document| document.field("items"))
        .flat_map(|items| &items.node.children);
    let mut objects = documents.iter().chain(listed.map(|item| &item.node));
    let object = objects.find(|object| {
        let metadata = object.field("metadata").map(|metadata| &metadata.node);
        let own = metadata.and_then(|metadata| metadata.text("name").or(metadata.text("generateName")));
        object.text("kind") == Some(kind) && own == Some(name)
    })?;
    let (mut node, mut line, mut rest) = (object, object.children.first()?.line, path);
    while let Some((child, after)) = node.step(rest) {
        (node, line, rest) = (&child.node, child.line, after);
    }
    Some(line)
}

/// A map, a list or a scalar.
#[derive(Default)]
struct Node {
    text: Option<String>,
    children: Vec<Child>,
}

struct Child {
    key: Option<String>,
    line: u64,
    node: Node,
}

impl Node {
    fn field(&self, key: &str) -> Option<&Child> {
        self.children.iter().find(|child| child.key.as_deref() == Some(key))
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.field(key)?.node.text.as_deref()
    }

    /// Follows the first `.field`, `[3]` or `["name"]` of a path, and returns the rest.
    fn step<'p>(&self, path: &'p str) -> Option<(&Child, &'p str)> {
        if let Some(rest) = path.strip_prefix("[\"") {
            let (name, rest) = rest.split_once("\"]")?;
            Some((self.entry(name)?, rest))
        } else if let Some(rest) = path.strip_prefix('[') {
            let (index, rest) = rest.split_once(']')?;
            Some((self.children.get(index.parse::<usize>().ok()?)?, rest))
        } else {
            let path = path.trim_start_matches('.');
            let (key, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
            Some((self.field(key)?, rest))
        }
    }

    /// The entry of this name, or else the one that was expanded to it.
    fn entry(&self, name: &str) -> Option<&Child> {
        let named = || self.children.iter().filter_map(|child| Some((child, child.node.text("name")?)));
        let makes = |written: &str| match written.split_once("{{").zip(written.rsplit_once("}}")) {
            Some(((start, _), (_, end))) => name.starts_with(start) && name.ends_with(end),
            None => name.strip_prefix(written).is_some_and(|item| item.starts_with('[')),
        };
        let found = named()
            .find(|(_, written)| *written == name)
            .or_else(|| named().find(|(_, written)| makes(written)));
        found.map(|(child, _)| child)
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Node {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_none<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self { text: Some(text.to_owned()), ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.children.push(Child { key: None, line: item.referenced.line(), node: item.value });
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, node)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.children.push(Child { line: key.referenced.line(), key: Some(key.value), node });
        }
        Ok(self)
    }
}
