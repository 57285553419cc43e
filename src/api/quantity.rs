//! Kubernetes quantities, written as strings or as numbers.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Bytes or CPUs: finite, not negative, and at most one exbibyte.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Quantity(f64);

const LARGEST: f64 = (1u64 << 60) as f64;
const BINARY: [(&str, f64); 6] = [
    ("Ei", (1u64 << 60) as f64),
    ("Pi", (1u64 << 50) as f64),
    ("Ti", (1u64 << 40) as f64),
    ("Gi", (1u64 << 30) as f64),
    ("Mi", (1u64 << 20) as f64),
    ("Ki", (1u64 << 10) as f64),
];
const DECIMAL: [(&str, f64); 7] =
    [("E", 1e18), ("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3), ("K", 1e3)];

impl Quantity {
    pub fn new(value: f64) -> Result<Self, String> {
        if (0.0..=LARGEST).contains(&value) {
            Ok(Self(value.abs()))
        } else {
            Err(format!("{value} is not a quantity between 0 and 1Ei"))
        }
    }

    pub fn from_bytes(bytes: u64) -> Self {
        Self((bytes as f64).min(LARGEST))
    }

    pub fn from_millis(millis: u64) -> Self {
        Self(millis as f64 / 1e3)
    }

    pub fn value(self) -> f64 {
        self.0
    }

    /// Rounded up to a whole byte.
    pub fn bytes(self) -> u64 {
        self.0.ceil() as u64
    }

    /// In thousandths, which is as fine as Kubernetes divides a CPU.
    pub fn millis(self) -> u64 {
        (self.0 * 1e3).round() as u64
    }
}

impl FromStr for Quantity {
    type Err = String;

    /// Also reads `10GB`, `10GiB` and `10 GB`, as people write sizes.
    fn from_str(text: &str) -> Result<Self, String> {
        let trimmed = text.trim();
        let bare = trimmed.strip_suffix('B').unwrap_or(trimmed);
        let scaled = |(suffix, scale): &(&str, f64)| Some((bare.strip_suffix(suffix)?, *scale, 1.0));
        let (number, times, over) = (BINARY.iter().chain(&DECIMAL).find_map(scaled))
            .or_else(|| Some((trimmed.strip_suffix('m')?, 1.0, 1e3)))
            .unwrap_or((bare, 1.0, 1.0));
        let number: f64 = (number.trim_end().parse())
            .map_err(|_| format!("{text:?} is not a quantity such as 0.5, 250m, 10G or 80Gi"))?;
        Self::new(number * times / over)
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match BINARY.iter().find(|(_, scale)| self.0 >= *scale && self.0 % scale == 0.0) {
            Some((suffix, scale)) => write!(f, "{}{suffix}", self.0 / scale),
            None => write!(f, "{}", self.0),
        }
    }
}

impl Serialize for Quantity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a quantity such as 0.5, 250m, 10G or 80Gi")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }
            fn visit_f64<E: de::Error>(self, value: f64) -> Result<Quantity, E> {
                Quantity::new(value).map_err(E::custom)
            }
            fn visit_i64<E: de::Error>(self, value: i64) -> Result<Quantity, E> {
                self.visit_f64(value as f64)
            }
            fn visit_u64<E: de::Error>(self, value: u64) -> Result<Quantity, E> {
                self.visit_f64(value as f64)
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    /// Untyped, because an int-or-string schema would refuse `cpu: 0.5`.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "x-kubernetes-preserve-unknown-fields": true,
            "minimum": 0,
            "maxLength": 64,
            "pattern": r"^\s*\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*(m|([KMGTPE]i?|k)?B?)\s*$",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_write_and_prints_it_back() {
        let cases = [
            ("0.5", 0.5),
            ("250m", 0.25),
            ("1e3", 1e3),
            ("10G", 1e10),
            ("10 GB", 1e10),
            ("1.5Ki", 1536.0),
            ("80GiB", 80.0 * (1u64 << 30) as f64),
        ];
        for (text, value) in cases {
            let quantity = text.parse::<Quantity>().unwrap();
            assert_eq!(quantity.value(), value, "{text}");
            assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    }

    #[test]
    fn refuses_what_is_no_quantity() {
        for text in ["", "Gi", "-1", "NaN", "inf", "1e300", "1,5", "10Gb", "5mB"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
