//! Lengths of time in Go's syntax, with days.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A length of time: finite, not negative, and at most a thousand years.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration(f64);

const LONGEST: f64 = 1000.0 * 365.0 * 86400.0;

impl Duration {
    pub fn new(seconds: f64) -> Result<Self, String> {
        if (0.0..=LONGEST).contains(&seconds) {
            Ok(Self(seconds.abs()))
        } else {
            Err(format!("{seconds} seconds is not a duration between 0 and 1000 years"))
        }
    }

    pub const fn from_secs(seconds: u32) -> Self {
        Self(seconds as f64)
    }

    /// The nearest duration to a computed number of seconds, to the millisecond.
    pub fn rounded(seconds: f64) -> Self {
        Self::new((seconds.clamp(0.0, LONGEST) * 1e3).round() / 1e3).unwrap_or_default()
    }

    pub fn seconds(self) -> f64 {
        self.0
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_secs_f64(duration.0)
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("{text:?} is not a duration such as 0.25s, 90s, 1h30m or 1d");
        let numeric = |c: char| c.is_ascii_digit() || c == '.';
        let mut rest = text.trim();
        if rest == "0" {
            return Ok(Self(0.0));
        }
        let mut seconds = 0.0;
        loop {
            let (number, tail) = rest.split_at(rest.find(|c| !numeric(c)).ok_or_else(invalid)?);
            let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
            let number: f64 = number.parse().map_err(|_| invalid())?;
            seconds += match unit.trim() {
                "ns" => number / 1e9,
                "us" | "µs" => number / 1e6,
                "ms" => number / 1e3,
                "s" => number,
                "m" => number * 60.0,
                "h" => number * 3600.0,
                "d" => number * 86400.0,
                _ => return Err(invalid()),
            };
            if tail.is_empty() {
                return Self::new(seconds);
            }
            rest = tail;
        }
    }
}

impl fmt::Display for Duration {
    /// Whole seconds print as `1h30m`. Others print as seconds, which read back exactly.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.0 < 60.0 || self.0.fract() != 0.0 {
            return write!(f, "{}s", self.0);
        }
        let whole = self.0 as u64;
        let parts = [(whole / 3600, 'h'), (whole / 60 % 60, 'm'), (whole % 60, 's')];
        parts.iter().filter(|(count, _)| *count > 0).try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl TryFrom<String> for Duration {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": "string",
            "maxLength": 64,
            "pattern": r"^\s*(0|(([0-9]+\.?[0-9]*|\.[0-9]+)\s*(ns|us|µs|ms|s|m|h|d)\s*)+)\s*$",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_people_write_and_prints_it_back() {
        let cases = [
            ("0", 0.0),
            ("0.25s", 0.25),
            ("1h30m", 5400.0),
            ("1h 30m", 5400.0),
            ("1d", 86400.0),
            ("61.5s", 61.5),
        ];
        for (text, seconds) in cases {
            let duration: Duration = text.parse().unwrap();
            assert_eq!(duration.seconds(), seconds, "{text}");
            assert_eq!(duration.to_string().parse(), Ok(duration));
        }
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in ["", "90", "-5s", "s", "1h30", "1w", "1.2.3s", "99999999999h"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}
