//! The envelope of everything that Stowage stores besides chunks: a tag, a version, a checksum and postcard.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Result};

const TAG: &[u8] = b"STOW";
/// Postcard names no fields, so any change to a stored type needs a new version.
const VERSION: u8 = 1;

pub fn encode(value: &impl Serialize) -> Result<Bytes> {
    let body = postcard::to_stdvec(value).map_err(|error| Error::Unsupported(error.to_string()))?;
    Ok([TAG, &[VERSION], blake3::hash(&body).as_bytes(), &body].concat().into())
}

/// Damage is [`Error::Lost`].
pub fn decode<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    let damaged = || Error::Lost(format!("{name} is damaged"));
    let (&version, rest) = bytes.strip_prefix(TAG).and_then(<[u8]>::split_first).ok_or_else(damaged)?;
    if version != VERSION {
        return Err(Error::Unavailable(format!(
            "{name} has format version {version}, and this agent reads version {VERSION}: upgrade the agent"
        )));
    }
    match rest.split_first_chunk() {
        Some((hash, body)) if blake3::hash(body) == *hash => {
            postcard::from_bytes(body).map_err(|_| damaged())
        }
        _ => Err(damaged()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_that_release_0_1_stored_opens_whole() {
        use crate::storage::{Kind, Manifest};

        let manifest: Manifest =
            decode(&std::fs::read("tests/fixtures/0.1.0.manifest").unwrap(), "it").unwrap();
        let kind = |path| &manifest.entries.iter().find(|entry| entry.path == path).unwrap().kind;
        assert_eq!((manifest.validate(), manifest.entries.len(), manifest.size()), (Ok(()), 603, 60_000));
        assert_eq!(kind("link"), &Kind::Symlink { target: "empty".into() });
        assert!(matches!(kind("empty"), Kind::Directory { .. }));
    }

    #[test]
    fn notices_every_changed_byte_and_every_cut() {
        let bytes = encode(&("text", 7u64)).unwrap();
        assert_eq!(decode(&bytes, "it"), Ok(("text".to_owned(), 7u64)));
        for index in 0..bytes.len() {
            let mut changed = bytes.to_vec();
            changed[index] ^= 2;
            assert!(decode::<(String, u64)>(&changed, "it").is_err());
            assert!(decode::<(String, u64)>(&bytes[..index], "it").is_err());
        }
    }
}
