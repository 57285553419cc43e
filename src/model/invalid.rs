//! Why an object cannot be used.

use std::fmt::Display;

/// A fault in one field of one object.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{object}: {field}: {cause}")]
pub struct Invalid {
    /// The kind and name, such as `DataCenter east`.
    pub object: String,
    /// The path of the field, such as `spec.tasks["align"].inputs`.
    pub field: String,
    /// What is wrong with it.
    pub cause: String,
}

/// The object under validation, which every error names.
pub(super) struct Subject(String);

impl Subject {
    pub fn new(kind: &str, name: impl Display) -> Self {
        Self(format!("{kind} {name}"))
    }

    pub fn invalid(&self, field: impl Display, cause: impl Display) -> Invalid {
        Invalid { object: self.0.clone(), field: field.to_string(), cause: cause.to_string() }
    }

    /// A fault in `field` of the entry `name` of the list `spec.<list>`.
    pub fn entry(&self, list: &str, name: &str, field: &str, cause: impl Display) -> Invalid {
        self.invalid(format_args!("spec.{list}[{name:?}].{field}"), cause)
    }

    /// Refuses a price that is negative or not a number.
    pub fn price(&self, field: impl Display, value: Option<f64>) -> Result<(), Invalid> {
        self.within(field, value, 0.0, 1e15)
    }

    /// Refuses a speed that cannot be divided by.
    pub fn rate(&self, field: impl Display, value: Option<f64>) -> Result<(), Invalid> {
        self.within(field, value, 1e-6, 1e15)
    }

    pub fn within(
        &self,
        field: impl Display,
        value: Option<f64>,
        low: f64,
        high: f64,
    ) -> Result<(), Invalid> {
        match value {
            Some(value) if value < low => Err(self.invalid(field, format!("{value} is less than {low}"))),
            Some(value) if value.is_nan() || value > high => {
                Err(self.invalid(field, format!("{value} is not a number up to {high}")))
            }
            _ => Ok(()),
        }
    }
}

/// Says that there is no `kind` called `name`, and suggests the nearest of the `known` names.
pub(crate) fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = (known.into_iter().filter(|other| *other != name && other.len().abs_diff(name.len()) <= 2))
        .map(|other| (strsim::osa_distance(name, other), other))
        .filter(|&(distance, _)| distance <= 2 && distance * 2 < name.len())
        .min();
    match nearest {
        Some((_, other)) => format!("there is no {kind} {name:?} (did you mean {other:?}?)"),
        None => format!("there is no {kind} {name:?}"),
    }
}
