//! Small trials of a store, and of the way to it from another site.

use bytes::Bytes;
use futures::TryStreamExt;
use http::Method;

use super::{Audience, Error, Location, Result, Store, Transfer, codec};

const DIRECTORY: &str = ".stowage-probe";

impl Store {
    /// Writes, reads and deletes one small object.
    pub async fn probe(&self, name: &str) -> Result<()> {
        self.probe_below(&self.root()?, name).await
    }

    /// The same, below any prefix.
    pub async fn probe_below(&self, prefix: &Location, name: &str) -> Result<()> {
        let at = prefix.join(format_args!("{DIRECTORY}/{name}"))?;
        let written = Bytes::copy_from_slice(&rand::random::<[u8; 16]>());
        self.put(&at, written.clone()).await?;
        let read = self.get(&at).await?;
        self.delete(&at).await?;
        match read == Some(written) {
            true => Ok(()),
            false => Err(Error::Unavailable(format!("{at} did not read back as it was written"))),
        }
    }

    /// Lists a prefix, and looks at its first object if it has one.
    pub async fn probe_reading(&self, prefix: &Location) -> Result<()> {
        let Some(first) = self.list(prefix).await?.try_next().await? else { return Ok(()) };
        self.head(&prefix.join(prefix.relative(&first.location))?).await.map(drop)
    }

    /// Writes an empty document, and signs it as it would an offer.
    pub async fn beacon(&self) -> Result<String> {
        let at = self.root()?.join(format_args!("{DIRECTORY}/beacon"))?;
        self.put(&at, codec::encode(&())?).await?;
        self.sign(Method::GET, &at, Audience::OtherSites).await
    }
}

impl Transfer {
    /// One try at reading another site's [`Store::beacon`].
    pub async fn read_beacon(&self, url: &str) -> Result<()> {
        self.document(url).await
    }
}
