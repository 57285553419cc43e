//! Moves single chunks through signed URLs, verified, within one budget of memory.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, StatusCode, header};
use md5::{Digest, Md5};
use reqwest::{Client, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use super::allowance::{Allowance, Permit};
use super::buffer::Buffers;
use super::error::{TRIES, summary};
use super::manifest::Hash;
use super::{CHUNK_SIZE, Chunk, Error, Result, blocking, codec};

/// How many chunks of one dataset are in flight, budget permitting.
pub(super) const WIDTH: usize = 16;
/// How many requests for the small objects of a source are in flight.
const REQUESTS: usize = 128;
/// The least that a transfer takes from the budget. It stands for the connection's buffers.
const LEAST_SHARE: u64 = 256 << 10;
const LONGEST_DOCUMENT: usize = 256 << 20;
const SILENCE: Duration = Duration::from_secs(30);
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 32 << 10;

/// Gives a transfer access to one dataset's chunks, and hears how it goes.
pub trait Links: Sync {
    /// A signed URL of the chunk. It is asked for again for every try, so none outlives its signature.
    fn link(&self, chunk: usize) -> impl Future<Output = Result<String>> + Send;

    /// An error that is being waited out, or the end of it.
    fn obstacle(&self, _error: Option<&Error>) {}

    /// Bytes of a chunk arrived, whether or not they turn out to be good.
    fn received(&self, _bytes: u64) {}
}

/// All transfers of a process use one, or shares of one, and so have a common bound on memory.
pub struct Transfer {
    /// In KiB.
    budget: Allowance,
    pub(super) buffers: Arc<Buffers>,
    requests: Allowance,
    plain: Arc<OnceLock<Client>>,
    tls: Arc<OnceLock<Client>>,
}

impl Transfer {
    /// Holds at most `budget` bytes of data at once, and a third more together with its shares.
    pub fn new(budget: usize) -> Self {
        Self {
            budget: Allowance::new(budget >> 10),
            buffers: Arc::default(),
            requests: Allowance::new(REQUESTS),
            plain: Arc::default(),
            tls: Arc::default(),
        }
    }

    /// For work that may stall, as a copy from a site that is cut off does, and must not stall the rest.
    pub fn share(&self) -> Self {
        Self {
            budget: self.budget.share(),
            buffers: self.buffers.clone(),
            requests: self.requests.share(),
            plain: self.plain.clone(),
            tls: self.tls.clone(),
        }
    }

    /// Waits for room. A holder must not ask for more, nor wait out an outage.
    pub(super) async fn reserve(&self, bytes: u64) -> Result<Permit<'_>> {
        self.budget.take(bytes.max(LEAST_SHARE) >> 10).await
    }

    /// The bytes of these chunks, each verified. The caller has reserved room for them.
    pub(super) async fn fetch(
        &self,
        chunks: &[Chunk],
        which: Range<usize>,
        links: &impl Links,
    ) -> Result<Vec<Bytes>> {
        let fetches = stream::iter(which).map(|index| self.fetch_one(&chunks[index], index, links));
        fetches.buffered(REQUESTS).try_collect().await
    }

    async fn fetch_one(&self, chunk: &Chunk, index: usize, links: &impl Links) -> Result<Bytes> {
        let mut witnesses = match chunk {
            Chunk::Inline(bytes) => return Ok(bytes.clone()),
            Chunk::Object { hash, .. } => vec![*hash],
            Chunk::Range { witness, .. } => witness.iter().copied().collect(),
        };
        let mut outage = None;
        let mut tries = 0;
        loop {
            let error = match self.try_fetch(chunk, index, links, &mut witnesses).await {
                Ok(Some(bytes)) => return Ok(bytes),
                Ok(None) if witnesses.len() <= 2 * TRIES as usize => continue,
                Ok(None) => Error::Unavailable("no two readings of a source's object agree".into()),
                Err(error) => error,
            };
            tries += 1;
            match error {
                Error::Unavailable(_) if outage.is_none() => outage = Some(error),
                Error::Lost(_) | Error::SourceChanged(_) if tries < TRIES => {}
                // Data is only given up for lost on the word of a store that answered every time.
                Error::Lost(_) | Error::SourceChanged(_) => return Err(outage.unwrap_or(error)),
                _ => return Err(error),
            }
            sleep(Duration::from_millis(10) * (1 << tries)).await;
        }
    }

    /// `None` is a reading of a source that nothing confirms yet. It joins the witnesses.
    async fn try_fetch(
        &self,
        chunk: &Chunk,
        index: usize,
        links: &impl Links,
        witnesses: &mut Vec<Hash>,
    ) -> Result<Option<Bytes>> {
        let _turn = self.requests.take(1).await?;
        let url = links.link(index).await?;
        let mut request = self.request(Method::GET, &url)?;
        if let Chunk::Range { offset, len, etag, .. } = chunk {
            let last = offset.saturating_add(u64::from(*len) - 1);
            request = request
                .header(header::RANGE, format!("bytes={offset}-{last}"))
                .header(header::IF_MATCH, etag);
        }
        let bytes = match download(&self.buffers, request, &url, chunk.size() as usize, |bytes| {
            links.received(bytes)
        })
        .await
        {
            Err(Error::Missing(_)) if matches!(chunk, Chunk::Range { .. }) => {
                return Err(Error::SourceChanged(format!("{} changed during the run", name(&url))));
            }
            Err(Error::Missing(message)) => return Err(Error::Lost(message)),
            outcome => outcome?,
        };
        let Chunk::Range { offset, len, etag, .. } = chunk else {
            return match witnesses.contains(&checksum(&bytes).await?) {
                true => Ok(Some(bytes)),
                false => Err(Error::Lost(format!("{} does not match its checksum", name(&url)))),
            };
        };
        if bytes.len() != *len as usize {
            return Err(Error::Unavailable(format!("{} came with the wrong length", name(&url))));
        }
        let stated = object_md5(*offset, *len, etag);
        if is_tls(&url) || (stated.is_some() && stated == Some(u128::from_be_bytes(md5(&bytes).await?))) {
            return Ok(Some(bytes));
        }
        // An ETag may only look like an MD5, but it takes more than one other reading to overrule it.
        let needed = if stated.is_some() { TRIES as usize - 1 } else { 1 };
        let hash = checksum(&bytes).await?;
        let agreeing = witnesses.iter().filter(|&&witness| witness == hash).count();
        witnesses.push(hash);
        Ok((agreeing >= needed).then_some(bytes))
    }

    /// One try at reading a range of a source, for its hash alone.
    pub(super) async fn witness(
        &self,
        chunk: &Chunk,
        index: usize,
        links: &impl Links,
    ) -> Result<Option<Hash>> {
        let _room = self.reserve(chunk.size()).await?;
        let mut witnesses = Vec::new();
        match self.try_fetch(chunk, index, links, &mut witnesses).await? {
            Some(bytes) => checksum(&bytes).await.map(Some),
            None => Ok(witnesses.pop()),
        }
    }

    /// One try at reading something that another site encoded.
    pub(super) async fn document<T: DeserializeOwned>(&self, url: &str) -> Result<T> {
        match download(&self.buffers, self.request(Method::GET, url)?, url, LONGEST_DOCUMENT, |_| {}).await {
            Ok(bytes) => codec::decode(&bytes, name(url)),
            Err(Error::Missing(message)) => Err(Error::Lost(message)),
            Err(error) => Err(error),
        }
    }

    /// One try at storing a chunk.
    pub(super) async fn put(&self, bytes: Bytes, index: usize, links: &impl Links) -> Result<Chunk> {
        let url = links.link(index).await?;
        let chunk = Chunk::Object { len: bytes.len() as u32, hash: checksum(&bytes).await? };
        self.upload(bytes, &url).await.map(|_| chunk)
    }

    /// One try at writing to a signed URL. Returns the ETag, where the store gives one.
    pub async fn upload(&self, bytes: Bytes, url: &str) -> Result<String> {
        let patience = SILENCE + Duration::from_secs(bytes.len() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        // Azure demands the blob type, and the other stores ignore it.
        let mut request = (self.request(Method::PUT, url)?.timeout(patience))
            .header("x-ms-blob-type", "BlockBlob")
            .header(header::CONTENT_LENGTH, bytes.len());
        if !is_tls(url) {
            // With no TLS to guard the bytes, let the store refuse them now, while they can be sent again.
            request = request.header("content-md5", BASE64_STANDARD.encode(md5(&bytes).await?));
        }
        let response = request.body(bytes).send().await.map_err(|error| failure("write", url, error))?;
        let etag = response.headers().get(header::ETAG).and_then(|etag| etag.to_str().ok());
        match response.status().is_success() {
            true => Ok(etag.unwrap_or_default().to_owned()),
            false => Err(refusal("write", url, response).await),
        }
    }

    fn request(&self, method: Method, url: &str) -> Result<RequestBuilder> {
        let cell = if is_tls(url) { &self.tls } else { &self.plain };
        if let Some(client) = cell.get() {
            return Ok(client.request(method, url));
        }
        // Loading the system's certificates takes longer than a short task, so it waits for a URL that needs
        // them. HTTP/1 gives each chunk a connection, and so a congestion window, of its own.
        let builder = if is_tls(url) { Client::builder() } else { Client::builder().tls_certs_only([]) };
        let client = (builder.http1_only().redirect(reqwest::redirect::Policy::none()))
            .connect_timeout(Duration::from_secs(5))
            .pool_idle_timeout(Duration::from_secs(15))
            .build()
            .map_err(|error| Error::unavailable("set up HTTP", &error))?;
        Ok(cell.get_or_init(|| client).request(method, url))
    }
}

/// Reads a body of at most `limit` bytes. An absent or replaced object is [`Error::Missing`].
async fn download(
    buffers: &Buffers,
    request: RequestBuilder,
    url: &str,
    limit: usize,
    received: impl Fn(u64),
) -> Result<Bytes> {
    let silent = |_| Error::Unavailable(format!("cannot read {}: no answer for {SILENCE:?}", name(url)));
    let broken = |error| failure("read", url, error);
    let mut response = timeout(SILENCE, request.send()).await.map_err(silent)?.map_err(broken)?;
    match response.status() {
        StatusCode::OK | StatusCode::PARTIAL_CONTENT => {}
        StatusCode::NOT_FOUND | StatusCode::PRECONDITION_FAILED | StatusCode::RANGE_NOT_SATISFIABLE => {
            return Err(Error::Missing(format!("{} is missing", name(url))));
        }
        _ => return Err(refusal("read", url, response).await),
    }
    let mut buffer =
        buffers.take(response.content_length().map_or(limit, |length| limit.min(length as usize)))?;
    let mut filled = 0;
    while let Some(frame) = timeout(SILENCE, response.chunk()).await.map_err(silent)?.map_err(broken)? {
        received(frame.len() as u64);
        let room = buffer.as_mut().get_mut(filled..filled + frame.len());
        room.ok_or_else(|| Error::Lost(format!("{} is longer than it should be", name(url))))?
            .copy_from_slice(&frame);
        filled += frame.len();
    }
    Ok(buffer.freeze(filled))
}

fn failure(verb: &str, url: &str, error: reqwest::Error) -> Error {
    Error::unavailable(format_args!("{verb} {}", name(url)), &error.without_url())
}

async fn refusal(verb: &str, url: &str, mut response: Response) -> Error {
    let start =
        timeout(SILENCE, response.chunk()).await.ok().and_then(Result::ok).flatten().unwrap_or_default();
    let answer = summary(&format!("{} <{}", response.status(), String::from_utf8_lossy(&start)));
    Error::Unavailable(format!("cannot {verb} {}: {}", name(url), answer.trim_end()))
}

/// A URL without its signature.
pub(super) fn name(url: &str) -> &str {
    url.split_once('?').map_or(url, |(name, _)| name)
}

pub(super) fn is_tls(url: &str) -> bool {
    url.starts_with("https:")
}

/// The MD5 that a range should have, if it is a whole object and its ETag has the form of one. S3 gives such
/// ETags to objects that were written in one piece.
pub(super) fn object_md5(offset: u64, len: u32, etag: &str) -> Option<u128> {
    let hex = etag.trim_matches('"');
    let applies = offset == 0 && (len as usize) < CHUNK_SIZE && hex.len() == 32;
    u128::from_str_radix(hex, 16).ok().filter(|_| applies)
}

pub(super) async fn checksum(bytes: &Bytes) -> Result<Hash> {
    digest(bytes, |bytes| blake3::hash(bytes).into()).await
}

async fn md5(bytes: &Bytes) -> Result<[u8; 16]> {
    digest(bytes, |bytes| Md5::digest(bytes).into()).await
}

async fn digest<T: Send + 'static>(bytes: &Bytes, function: fn(&[u8]) -> T) -> Result<T> {
    if bytes.len() as u64 <= LEAST_SHARE {
        return Ok(function(bytes));
    }
    let bytes = bytes.clone();
    blocking(move || Ok(function(&bytes))).await
}

/// Joins neighbouring items into runs of at most [`CHUNK_SIZE`] bytes. A larger item is a run of its own.
pub(super) fn runs(sizes: impl Iterator<Item = u64>) -> Vec<Range<usize>> {
    /// Keeps down what one failed run repeats.
    const LONGEST: usize = 1024;
    let mut runs: Vec<Range<usize>> = Vec::new();
    let mut filled = 0;
    for (index, size) in sizes.enumerate() {
        filled += size;
        match runs.last_mut() {
            Some(run) if filled <= CHUNK_SIZE as u64 && run.len() < LONGEST => run.end += 1,
            _ => {
                runs.push(index..index + 1);
                filled = size;
            }
        }
    }
    runs
}
