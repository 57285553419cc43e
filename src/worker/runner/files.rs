//! A task's directories: entering them, handing outputs to the stager's user, and clearing the rest.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::worker::layout::{self, IN, OUT, SHM, TMP, WORK};

/// The stager can hard-link another user's file only if it may write to it, and otherwise has to copy it. From
/// this size on, saving the copy is worth changing the file's write bits.
const LINKED_FROM: u64 = 16 << 20;

pub struct Workspace {
    directory: PathBuf,
    /// What was in the working directory before the task, unless it is one that is emptied anyway.
    found: Option<HashSet<OsString>>,
    outputs: Vec<String>,
}

/// The working directory of tasks that name none. Ask before the first task, as it may be cleared with `/tmp`.
pub fn default_directory() -> io::Result<PathBuf> {
    Ok(Some(std::env::current_dir()?).filter(|image| image != Path::new("/")).unwrap_or(WORK.into()))
}

impl Workspace {
    pub fn enter(wanted: &Path, outputs: Vec<String>) -> anyhow::Result<Self> {
        layout::clear(Path::new(OUT), |_| false).with_context(|| format!("cannot clear {OUT}"))?;
        let directory = (fs::create_dir_all(wanted).and_then(|()| wanted.canonicalize()))
            .with_context(|| format!("cannot use the working directory {wanted:?}"))?;
        let ours = [IN, OUT, WORK, TMP, SHM].iter().any(|root| directory.starts_with(root));
        let found = if ours { None } else { names(&directory).ok() };
        Ok(Self { directory, found, outputs })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Lets the stager, which is another user, read and move the outputs. It reports those that are missing.
    pub fn open_outputs(&self) -> anyhow::Result<()> {
        // Only root can have changed this mode, as `chmod -R` does, and only root may change it back.
        let _ = fs::set_permissions(OUT, Permissions::from_mode(0o777));
        let mut paths: Vec<_> = self.outputs.iter().map(|name| Path::new(OUT).join(name)).collect();
        while let Some(path) = paths.pop() {
            open(&path, &mut paths).with_context(|| format!("cannot make {path:?} readable"))?;
        }
        Ok(())
    }

    pub fn leave(self, keep_outputs: bool) -> io::Result<()> {
        let declared: HashSet<_> = self.outputs.iter().filter(|_| keep_outputs).map(OsString::from).collect();
        layout::clear(Path::new(OUT), |name| declared.contains(name))?;
        clear_scratch()?;
        match self.found {
            Some(found) if self.directory.exists() => {
                layout::clear(&self.directory, |name| found.contains(name))
            }
            _ => Ok(()),
        }
    }
}

/// Empties the directories that are a task's own.
pub fn clear_scratch() -> io::Result<()> {
    [WORK, TMP, SHM].iter().try_for_each(|directory| layout::clear(Path::new(directory), |_| false))
}

fn names(directory: &Path) -> io::Result<HashSet<OsString>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name())).collect()
}

/// Opens one entry, and adds a directory's entries to `rest`.
fn open(path: &Path, rest: &mut Vec<PathBuf>) -> io::Result<()> {
    let metadata = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        other => other?,
    };
    let mode = metadata.permissions().mode() & 0o777;
    if metadata.is_dir() {
        fs::set_permissions(path, Permissions::from_mode(0o777))?;
        rest.extend(names(path)?.iter().map(|name| path.join(name)));
    } else if metadata.is_file() {
        let read = if mode & 0o100 == 0 { 0o444 } else { 0o555 };
        let write = if metadata.len() < LINKED_FROM { 0 } else { 0o222 };
        fs::set_permissions(path, Permissions::from_mode(mode | read | write))?;
    }
    Ok(())
}
