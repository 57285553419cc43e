//! URLs of objects and prefixes, compared segment by segment: `s3://a/b` holds `s3://a/b/c`, not `s3://a/bc`.

/// The directory under `<storage.url>/<namespace>/` that holds Stowage's own objects.
pub const OWN_DIRECTORY: &str = ".stowage";

const SCHEMES: [&str; 3] = ["s3://", "gs://", "az://"];
/// The longest key that S3 and GCS accept.
const LONGEST_PATH: usize = 1024;

/// Whether `url` is `prefix` or lies under it.
pub fn contains(prefix: &str, url: &str) -> bool {
    url.strip_prefix(prefix.trim_end_matches('/'))
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether some object could lie under both.
pub fn overlaps(a: &str, b: &str) -> bool {
    contains(a, b) || contains(b, a)
}

/// `path` under `base`.
pub fn join(base: &str, path: &str) -> String {
    format!("{}/{path}", base.trim_end_matches('/'))
}

/// Refuses a URL that is not of an object store, or whose path could lead elsewhere than it seems to.
pub(super) fn check_url(url: &str) -> Result<(), String> {
    let rest = (SCHEMES.iter().find_map(|scheme| url.strip_prefix(scheme)))
        .ok_or_else(|| format!("{url:?} does not start with s3://, gs:// or az://"))?;
    let bucket = rest.split('/').next().unwrap_or_default();
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
        return Err(format!("{url:?} does not name a bucket"));
    }
    check_segments(rest).map_err(|fault| format!("{url:?} {fault}"))
}

/// Refuses a relative path that could leave its directory.
pub fn check_path(path: &str) -> Result<(), String> {
    let checked = match path.starts_with('/') || path.contains("://") {
        true => Err("leaves the namespace: it must be relative to <storage.url>/<namespace>/"),
        false => check_segments(path),
    };
    checked.map_err(|fault| format!("{path:?} {fault}"))
}

fn check_segments(path: &str) -> Result<(), &'static str> {
    if path.len() > LONGEST_PATH {
        return Err("is longer than 1024 bytes");
    }
    if path.chars().any(|c| c.is_control() || c == '\\') {
        return Err("has a backslash or a control character");
    }
    path.strip_suffix('/').unwrap_or(path).split('/').try_for_each(|segment| {
        // URL parsers read %2e as a dot.
        match segment.to_ascii_lowercase().replace("%2e", ".").as_str() {
            ".." => Err("has a \"..\" segment, which leaves the namespace or the grant"),
            "." | "" => Err("has an empty or \".\" segment"),
            _ => Ok(()),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_whole_segments() {
        assert!(contains("s3://a/b/", "s3://a/b"));
        assert!(contains("s3://a/b", "s3://a/b/c"));
        assert!(!contains("s3://a/b", "s3://a/bc"));
        assert!(!contains("s3://a", "s3://ab/c"));
        assert!(overlaps("s3://a/b/c", "s3://a/"));
        assert!(!overlaps("s3://a/b", "gs://a/b"));
    }

    #[test]
    fn refuses_paths_that_could_lead_elsewhere() {
        for path in ["", "/a", "../a", "a/../b", "a/%2E%2e/b", "a//b", "./a", "a\\b", "a\n", "s3://a/b"] {
            assert!(check_path(path).is_err(), "{path:?}");
        }
        for path in ["a", "a/", "a/..b/c d.txt"] {
            assert_eq!(check_path(path), Ok(()));
        }
    }
}
