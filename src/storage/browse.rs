//! What an agent does with its store for `stowage ls` and `cp`, and for a list of a source's files.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use http::Method;
use object_store::ObjectMeta;
use object_store::multipart::PartId;
use object_store::signer::SignedUrlOptions;

use super::manifest::check_count;
use super::{Audience, Error, LINK_LIFETIME, Location, MOST_ENTRIES, Result, Store};
use crate::api::{Listed, Pattern, Piece};

impl Store {
    /// The object at `at`, and what lies below it: all, or else one level. Stowage's own are left out.
    pub async fn browse(&self, at: &Location, all: bool) -> Result<Vec<Listed>> {
        let file = |object: ObjectMeta| Listed {
            path: at.relative(&object.location).to_owned(),
            size: Some(object.size),
            modified: jiff::Timestamp::from_second(object.last_modified.timestamp()).ok(),
        };
        let mut lines = Vec::from_iter(self.head(at).await?.map(|found| file(found.meta)));
        let shown = |line: &Listed| !line.path.is_empty() && !line.path.starts_with(".stowage/");
        if all {
            let mut objects = self.list(at).await?;
            while let Some(object) = objects.try_next().await? {
                lines.extend(Some(file(object)).filter(shown));
                check_listing(lines.len())?;
            }
        } else {
            let level = self.bucket(at).await?.list_with_delimiter(Some(&at.key)).await;
            let level = level.map_err(|error| self.failure("list", at, &error))?;
            let directory =
                |key| Listed { path: format!("{}/", at.relative(key)), size: None, modified: None };
            let directories = level.common_prefixes.iter().map(directory);
            lines.extend(directories.chain(level.objects.into_iter().map(file)).filter(shown));
        }
        lines.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(lines)
    }

    /// The items of a pattern over the source at `home`.
    pub async fn items(&self, home: &Location, pattern: &Pattern) -> Result<BTreeSet<String>> {
        let (directory, mut items) = (home.join(pattern.directory())?, BTreeSet::new());
        let mut objects = self.list(&directory).await?;
        while let Some(object) = objects.try_next().await? {
            items.extend(pattern.item(home.relative(&object.location)).map(str::to_owned));
            check_listing(items.len())?;
        }
        Ok(items)
    }

    /// A URL to which someone outside the site can write an object, or a part of one.
    pub async fn sign_piece(&self, at: &Location, piece: &Piece) -> Result<String> {
        let whole = || self.sign(Method::PUT, at, Audience::OtherSites);
        let Some(upload) = &piece.upload else { return whole().await };
        if at.is_azure() {
            // Its signatures cover no query, and its parts have names in place of numbers.
            let block = BASE64_STANDARD.encode(block_name(piece.part as usize));
            let block: String = url::form_urlencoded::byte_serialize(block.as_bytes()).collect();
            return Ok(format!("{}&comp=block&blockid={block}", whole().await?));
        }
        let query = [("partNumber", (u64::from(piece.part) + 1).to_string()), ("uploadId", upload.clone())];
        let (client, options) =
            (self.client(at, Audience::OtherSites).await?, SignedUrlOptions::new().with_query(query));
        let url = client.signed_url_opts(Method::PUT, &at.key, LINK_LIFETIME, &options).await;
        url.map(String::from).map_err(|error| self.failure("sign a URL for", at, &error))
    }

    /// Returns the id of a new upload in parts.
    pub async fn begin_upload(&self, at: &Location) -> Result<String> {
        let begun = self.bucket(at).await?.create_multipart(&at.key).await;
        begun.map_err(|error| self.failure("write", at, &error))
    }

    pub async fn complete_upload(&self, at: &Location, upload: &String, etags: &[String]) -> Result<()> {
        let part = |(index, etag): (usize, &String)| PartId {
            content_id: if at.is_azure() { block_name(index) } else { etag.clone() },
        };
        let parts = etags.iter().enumerate().map(part).collect();
        let joined = self.bucket(at).await?.complete_multipart(&at.key, upload, parts).await;
        joined.map(drop).map_err(|error| self.failure("write", at, &error))
    }
}

fn block_name(part: usize) -> String {
    format!("{part:024}")
}

fn check_listing(count: usize) -> Result<()> {
    check_count(count)
        .map_err(|_| Error::Unsupported(format!("a listing has at most {MOST_ENTRIES} entries")))
}
