//! Reads a file or standard input as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The most text that one file may hold, after its aliases are expanded.
pub const MAX_BYTES: usize = 256 << 20;

/// What to call `path` in a message.
pub fn name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

/// Reads UTF-8, or UTF-16 with a byte-order mark. `-` is standard input.
pub fn read(path: &Path) -> anyhow::Result<String> {
    let read = || {
        if is_stdin(path) {
            return decode(io::stdin().lock());
        }
        let file = File::open(path)?;
        check_size(file.metadata()?.len())?;
        decode(file)
    };
    read().with_context(|| format!("cannot read {}", name(path)))
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn decode(bytes: impl Read) -> anyhow::Result<String> {
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut utf8 = Vec::new();
    decoder.take(MAX_BYTES as u64 + 1).read_to_end(&mut utf8)?;
    check_size(utf8.len() as u64)?;
    String::from_utf8(utf8).context("save it as UTF-8")
}

fn check_size(bytes: u64) -> anyhow::Result<()> {
    ensure!(bytes <= MAX_BYTES as u64, "it is larger than the limit of {} MiB", MAX_BYTES >> 20);
    Ok(())
}
