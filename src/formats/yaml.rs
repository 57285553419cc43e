//! Turns YAML or JSON documents into compact JSON, as kubectl does before it sends them.
//!
//! So a scalar's type does not depend on the field that it is in, and a null field is an absent one.
//! No tree is built: a document costs about its own length in memory.

use std::fmt;

use anyhow::anyhow;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::text::MAX_BYTES;

/// The values that aliases may stand for, in all: plenty to share fields among 100,000 tasks.
const ALIASED: usize = 4_000_000;
/// What aliases may stand for in even the shortest file.
const ALIASED_IN_ANY_FILE: usize = 100_000;

/// Each document of `text` that is not empty, as JSON.
pub fn documents(text: &str) -> anyhow::Result<Vec<String>> {
    // JSON is also YAML, but its own parser is several times faster.
    let as_json = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Document>, _>>();
    let documents = match as_json {
        Ok(documents) => documents,
        Err(error) if error.is_eof() => return Err(error.into()),
        Err(_) => serde_saphyr::from_multiple_with_options(text, options(text.len())).map_err(|error| {
            anyhow!("{}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
        })?,
    };
    let documents = documents.into_iter().filter(|document| document.0 != NULL);
    documents.map(|document| Ok(String::from_utf8(document.0)?)).collect()
}

/// Limits that grow with the file, since only aliases can make it hold more than its length.
pub(super) fn options(length: usize) -> serde_saphyr::Options {
    let aliased = (20 * length).clamp(ALIASED_IN_ANY_FILE, ALIASED);
    let values = 2 * length + aliased;
    let mut options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: values,
            max_nodes: values,
            max_aliases: values,
            max_anchors: values,
            max_merge_keys: values,
            max_documents: values,
            max_recorded_anchor_events: values,
            max_total_scalar_bytes: (length + 64 * aliased).min(MAX_BYTES),
            enforce_alias_anchor_ratio: false,
        },
    };
    options.alias_limits.max_total_replayed_events = aliased;
    options
}

const NULL: &[u8] = b"null";

struct Document(Vec<u8>);

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut json = Vec::new();
        Append(&mut json).deserialize(deserializer)?;
        Ok(Self(json))
    }
}

/// Appends the next value, as JSON.
struct Append<'a>(&'a mut Vec<u8>);

impl Append<'_> {
    fn scalar<E: de::Error>(self, value: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &value).map_err(E::custom)
    }

    fn close(self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for Append<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Append<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_none<E: de::Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    /// `2.0` may fill an integer field, as it may through kubectl.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        if value.fract() == 0.0 && value.abs() < 1e15 {
            self.scalar(value as i64)
        } else {
            self.scalar(value)
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Append(self.0))?.is_some() {
            self.0.push(b',');
        }
        self.close(b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.0.push(b'{');
        while let Some(key) = entries.next_key::<String>()? {
            let entry = self.0.len();
            Append(self.0).scalar(key)?;
            self.0.push(b':');
            let value = self.0.len();
            entries.next_value_seed(Append(self.0))?;
            if self.0[value..] == *NULL {
                self.0.truncate(entry);
            } else {
                self.0.push(b',');
            }
        }
        self.close(b'}');
        Ok(())
    }
}
