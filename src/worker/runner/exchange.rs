//! Inputs and outputs at paths of a task's own choosing, and inputs that it takes as values.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::worker::lane::Program;
use crate::worker::layout::{self, IN, OUT};

const LONGEST_VALUE: usize = 64 << 10;

/// The variables that hold the content of an input, less one final newline.
pub fn values(program: &Program) -> anyhow::Result<Vec<(&str, OsString)>> {
    let read = |input: &str| {
        let mut bytes = Vec::new();
        File::open(Path::new(IN).join(input))?.take(LONGEST_VALUE as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() <= LONGEST_VALUE, "it is larger than {} KiB", LONGEST_VALUE >> 10);
        ensure!(!bytes.contains(&0), "it holds a NUL character");
        bytes.pop_if(|last| *last == b'\n');
        Ok(OsString::from_vec(bytes))
    };
    let values = program.values.iter().map(|(name, input)| {
        Ok((
            name.as_str(),
            read(input).with_context(|| format!("cannot pass {input:?} as the value of {name}"))?,
        ))
    });
    values.collect()
}

/// Where outputs are written, each with its place under [`OUT`].
pub struct Elsewhere(Vec<(PathBuf, PathBuf)>);

impl Elsewhere {
    /// Links each input to its path, and makes the directory above each output's.
    pub fn prepare(program: &Program, outputs: &[String]) -> anyhow::Result<Self> {
        let mut elsewhere = Vec::new();
        for (name, path) in &program.paths {
            let path: PathBuf = Path::new(path).components().collect();
            let mut prepare = || {
                path.parent().map_or(Ok(()), fs::create_dir_all)?;
                if outputs.contains(name) {
                    elsewhere.push((path.clone(), Path::new(OUT).join(name)));
                    return Ok(());
                }
                // An empty directory, as images have for a mount, gives way. Anything else fails the link.
                let _ = fs::remove_dir(&path);
                symlink(Path::new(IN).join(name), &path)
            };
            prepare().with_context(|| format!("cannot use {path:?} for {name:?}"))?;
        }
        Ok(Self(elsewhere))
    }

    /// Brings in the outputs that were written. The stager reports those that were not.
    pub fn collect(&self) -> anyhow::Result<()> {
        for (from, to) in &self.0 {
            if !fs::symlink_metadata(from).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                layout::remove(to)
                    .and_then(|()| copy(from, to))
                    .with_context(|| format!("cannot copy {from:?}"))?;
            }
        }
        Ok(())
    }
}

/// Copies parts of the inputs to outputs that are named by their places: 0, 1 and so on.
pub fn split(parts: &[String]) -> anyhow::Result<()> {
    parts.iter().enumerate().try_for_each(|(place, part)| {
        copy(&Path::new(IN).join(part), &Path::new(OUT).join(place.to_string()))
            .with_context(|| format!("cannot take {part:?}, which a later task reads"))
    })
}

/// [`OUT`] is a mount of its own, so nothing can be renamed into it. Links stay links.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut rest = vec![(from.to_owned(), to.to_owned())];
    while let Some((from, to)) = rest.pop() {
        let kind = fs::symlink_metadata(&from)?.file_type();
        if kind.is_dir() {
            fs::create_dir(&to)?;
            for entry in fs::read_dir(&from)? {
                let name = entry?.file_name();
                rest.push((from.join(&name), to.join(name)));
            }
        } else if kind.is_symlink() {
            symlink(fs::read_link(&from)?, to)?;
        } else if kind.is_file() {
            fs::copy(from, to)?;
        } else {
            return Err(io::Error::other(format!("{from:?} is a pipe, socket or device")));
        }
    }
    Ok(())
}
