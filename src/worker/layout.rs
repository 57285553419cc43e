//! Where things lie in a task's pod: as a lane sees them, and in the stager's volume.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::api::Id;

/// The binary in Stowage's image.
pub const BINARY: &str = "/usr/local/bin/stowage";
/// A volume that brings the binary to the lanes.
pub const TOOLS: &str = "/stowage/tools";
/// The binary in that volume.
pub const RUNNER: &str = crate::api::RUNNER;
/// The stager's volume. Lanes see only their own parts of it.
pub const SCRATCH: &str = "/stowage/scratch";

pub const IN: &str = "/stowage/in";
pub const OUT: &str = "/stowage/out";
/// The working directory of an image that names none.
pub const WORK: &str = "/stowage/work";
pub const TMP: &str = "/tmp";
pub const SHM: &str = "/dev/shm";

/// Where a runner finds its stager, within [`IN`]. It is gone before the first task starts.
pub const SOCKET: &str = ".stager";

/// The part of the stager's volume that is a lane's [`IN`].
pub fn lane_in(lane: u32) -> String {
    format!("in-{lane}")
}

/// The part that is its [`OUT`].
pub fn lane_out(lane: u32) -> String {
    format!("out-{lane}")
}

/// The stager's volume.
#[derive(Clone, Debug)]
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn inputs(&self, lane: u32) -> PathBuf {
        self.0.join(lane_in(lane))
    }

    pub fn outputs(&self, lane: u32) -> PathBuf {
        self.0.join(lane_out(lane))
    }

    /// One copy of a dataset. No two share a `serial`, so removing one never races with making the next.
    pub fn dataset(&self, dataset: Id, serial: u64) -> PathBuf {
        self.0.join(format!("data/{dataset}.{serial}"))
    }

    /// Makes the directories, before the kubelet would make them as root. It can be repeated.
    pub fn lay_out(&self, lanes: u32) -> io::Result<()> {
        fs::create_dir_all(self.0.join("data"))?;
        for lane in 0..lanes {
            fs::create_dir_all(self.inputs(lane))?;
            fs::create_dir_all(self.outputs(lane))?;
            fs::set_permissions(self.outputs(lane), Permissions::from_mode(0o777))?;
        }
        Ok(())
    }
}

/// Puts this program where the lanes start it.
pub fn install_runner() -> io::Result<()> {
    fs::copy(std::env::current_exe()?, RUNNER).map(drop)
}

/// Removes a file, link or tree, whatever the modes of its directories. It follows no link.
pub fn remove(path: &Path) -> io::Result<()> {
    let metadata = match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other?,
    };
    if !metadata.is_dir() {
        return fs::remove_file(path);
    }
    fs::remove_dir_all(path).or_else(|_| {
        fs::set_permissions(path, Permissions::from_mode(0o700))?;
        clear(path, |_| false)?;
        fs::remove_dir(path)
    })
}

/// Empties a directory of all but the names to `keep`.
pub fn clear(directory: &Path, keep: impl Fn(&std::ffi::OsStr) -> bool) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if !keep(&entry.file_name()) {
            remove(&entry.path())?;
        }
    }
    Ok(())
}

/// Whether a dataset of this name stays directly inside [`IN`] or [`OUT`].
pub fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && name.len() <= 255 && !name.contains(['/', '\0'])
}
