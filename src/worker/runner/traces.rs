//! Finds out whether a task changed its container's files, outside the directories that are cleared after it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// What is cleared or holds no files, and the one file that the kubelet writes while the pod runs.
const EXEMPT: [&str; 6] = ["stowage", "tmp", "dev", "proc", "sys", "etc/hosts"];
/// Files are stamped by a clock that lags by up to one tick of the kernel.
const TICK: Duration = Duration::from_millis(10);
/// A longer search would cost more than a fresh pod.
const LONGEST_SEARCH: Duration = Duration::from_secs(2);

/// Errs towards yes. It goes by `ctime`, which no program can set back, and which a removal changes in the parent.
pub fn any_since(root: &Path, began: SystemTime) -> bool {
    let since = began.duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(TICK);
    let since = (since.as_secs() as i64, i64::from(since.subsec_nanos()));
    let (exempt, deadline) = (EXEMPT.map(|path| root.join(path)), Instant::now() + LONGEST_SEARCH);
    let mut rest = vec![root.to_owned()];
    while let Some(path) = rest.pop() {
        // What the runner cannot reach, neither could the task.
        let Ok(metadata) = fs::symlink_metadata(&path) else { continue };
        if (metadata.ctime(), metadata.ctime_nsec()) >= since || Instant::now() > deadline {
            return true;
        }
        if metadata.is_dir() {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            rest.extend(entries.map(|entry| entry.path()).filter(|path| !exempt.contains(path)));
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(change: impl Fn(&Path) -> std::io::Result<()>) -> bool {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("tmp")).unwrap();
        fs::create_dir(root.path().join("home")).unwrap();
        fs::write(root.path().join("home/old"), "old").unwrap();
        std::thread::sleep(2 * TICK);
        let began = SystemTime::now();
        std::thread::sleep(2 * TICK);
        change(root.path()).unwrap();
        any_since(root.path(), began)
    }

    #[test]
    fn files_that_are_added_changed_or_removed_are_found_unless_they_get_cleared() {
        assert!(is_found(|root| fs::write(root.join("home/new"), "")));
        assert!(is_found(|root| fs::write(root.join("home/old"), "new")));
        assert!(is_found(|root| fs::remove_file(root.join("home/old"))));
        assert!(!is_found(|root| fs::write(root.join("tmp/new"), "")));
    }
}
