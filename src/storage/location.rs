//! The address of an object or a prefix.

use std::fmt;
use std::str::FromStr;

use object_store::path::Path;

use super::{Error, Result};

/// `s3://bucket/key`. The key is taken as it is written, with no percent-decoding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// With its scheme.
    pub(super) bucket: String,
    pub(super) key: Path,
}

impl Location {
    /// What lies at a relative path below this. An empty path names this itself.
    pub fn join(&self, path: impl fmt::Display) -> Result<Self> {
        format!("{self}/{path}").parse()
    }

    /// Whether `other` is this, or lies below it.
    pub(super) fn contains(&self, other: &Self) -> bool {
        self.bucket == other.bucket && other.key.prefix_matches(&self.key)
    }

    /// Where `key`, which was listed under this, lies relative to it.
    pub(super) fn relative<'a>(&self, key: &'a Path) -> &'a str {
        let key: &str = key.as_ref();
        key.strip_prefix::<&str>(self.key.as_ref()).unwrap_or(key).trim_start_matches('/')
    }
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(url: &str) -> Result<Self> {
        let bad = |cause: &str| Error::Unsupported(format!("{url:?} cannot name an object: {cause}"));
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        if !["s3", "gs", "az"].contains(&scheme) {
            return Err(bad("it must start with s3://, gs:// or az://"));
        }
        let in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric()) || !bucket.chars().all(in_name) {
            return Err(bad("that is not a bucket's name"));
        }
        match Path::parse(key) {
            Ok(path) if !key.starts_with('/') => {
                Ok(Self { bucket: format!("{scheme}://{bucket}"), key: path })
            }
            _ => Err(bad("it has an empty, `.` or `..` segment, or a control character")),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let separator = if self.key.is_root() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.bucket, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_keys_as_written_and_never_leaves_a_prefix() {
        let base: Location = "s3://b/a%20b/".parse().unwrap();
        assert_eq!(base.join("c?#*").unwrap().to_string(), "s3://b/a%20b/c?#*");
        assert_eq!(base.join("").unwrap(), base);
        for path in ["..", "a/../..", "/a", "a//b", "a\nb"] {
            assert!(base.join(path).is_err(), "{path:?}");
        }
        assert!("s3://../b".parse::<Location>().is_err());
    }
}
