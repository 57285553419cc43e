//! What the hub and the agent share as long-running services: logs, probes, metrics and shutdown.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

/// Where probes and metrics are served by default.
pub const ADDRESS: &str = "0.0.0.0:8080";
/// The length to which a message in a status or an Event is cut.
pub const MESSAGE_LIMIT: usize = 1000;

/// Logs JSON lines to stderr. `RUST_LOG` sets the levels.
pub fn init_logging() {
    // A store's errors can echo credentials, so whatever the levels, only Stowage logs them, once they are cleaned.
    let levels = std::env::var(EnvFilter::DEFAULT_ENV).unwrap_or_else(|_| "info".into());
    let filter = EnvFilter::new(format!("{levels},object_store=off"));
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_env_filter(filter)
        .with_writer(io::stderr)
        .init();
}

/// What `/readyz` answers. It starts as not ready.
#[derive(Clone, Default)]
pub struct Health(Arc<AtomicBool>);

impl Health {
    pub fn set_ready(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }

    fn status(&self) -> StatusCode {
        if self.0.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    }
}

/// Serves `/healthz`, `/readyz`, and at `/metrics` the Prometheus text that `metrics` returns.
pub async fn serve(
    address: SocketAddr,
    health: Health,
    metrics: impl Fn() -> String + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let text = [(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)];
    let routes = Router::new()
        .route("/healthz", get(|| async { StatusCode::OK }))
        .route("/readyz", get(move || async move { health.status() }))
        .route("/metrics", get(move || async move { (text, metrics()) }));
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    Ok(axum::serve(listener, routes).await?)
}

/// Gives freed memory back to the system every few seconds, for as long as the process lives. Left alone, glibc
/// keeps all that lies below the last block in use.
pub fn trim_memory() {
    #[cfg(target_env = "gnu")]
    std::thread::spawn(|| {
        #[expect(unsafe_code, reason = "no safe interface exists, and the call has no preconditions")]
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        loop {
            std::thread::sleep(std::time::Duration::from_secs(5));
            malloc_trim(0);
        }
    });
}

/// Ends on SIGTERM or SIGINT.
pub async fn terminated() -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

/// Unix milliseconds.
pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Makes text fit to leave the process: drops the query strings of URLs, which carry signatures, and cuts
/// it to `limit` bytes.
pub fn clean(text: &str, limit: usize) -> String {
    const CUT: &str = "...";
    let mut cleaned = String::new();
    for word in text.split_inclusive(|c: char| c.is_whitespace() || matches!(c, '"' | '<' | '>' | ')')) {
        match word.split_once('?').filter(|(head, query)| head.contains("://") || query.contains('=')) {
            Some((head, query)) => {
                cleaned += head;
                cleaned.extend(query.chars().last().filter(|c| c.is_whitespace() || "\"<>)".contains(*c)));
            }
            None => cleaned += word,
        }
        if cleaned.len() > limit {
            cleaned.truncate(cleaned.floor_char_boundary(limit.saturating_sub(CUT.len())));
            return cleaned + &CUT[..limit.min(CUT.len())];
        }
    }
    cleaned
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_query_strings_and_keeps_questions() {
        let text = "GET (https://s3/b/k?X-Amz-Signature=abc&x=1) failed. Why? See /b/k?sig=abc";
        assert_eq!(clean(text, 100), "GET (https://s3/b/k) failed. Why? See /b/k");
    }

    #[test]
    fn cuts_between_characters() {
        assert_eq!(clean("ééééé", 8), "éé...");
        assert_eq!(clean("ééééé", 10), "ééééé");
    }
}
