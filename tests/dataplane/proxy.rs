//! A proxy in front of a test's MinIO, which spoils the requests that a test picks.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode, header};

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    /// Changes a byte of the answer, and keeps its success code.
    Alter,
    /// Drops the second half of the answer, likewise.
    Shorten,
    AlterRequest,
    Refuse,
    /// Answers with this status and S3 error code.
    Error(u16, &'static str),
    /// Carries the request out, and answers that it failed.
    LoseAnswer,
    Hang,
}

struct Rule {
    method: Method,
    pattern: &'static str,
    fault: Fault,
    times: usize,
}

#[derive(Default)]
pub struct Proxy {
    pub endpoint: String,
    rules: Mutex<Vec<Rule>>,
    /// The chance that the answer to any GET is altered.
    corruption: Mutex<f64>,
    faults: AtomicUsize,
    /// The bytes of the answers to GETs, by request.
    served: Mutex<Vec<(String, u64)>>,
    requests: AtomicU64,
}

impl Proxy {
    pub async fn start(upstream: &str) -> Arc<Self> {
        Self::start_on("127.0.0.1", upstream).await
    }

    pub async fn start_on(address: &str, upstream: &str) -> Arc<Self> {
        let listener = tokio::net::TcpListener::bind((address, 0)).await.unwrap();
        let proxy = Arc::new(Self {
            endpoint: format!("http://{}", listener.local_addr().unwrap()),
            ..Self::default()
        });
        let (shared, upstream, client) = (proxy.clone(), upstream.to_owned(), client());
        let routes = axum::Router::new()
            .fallback(move |request| async move { shared.forward(&client, &upstream, request).await });
        tokio::spawn(async { axum::serve(listener, routes).await });
        proxy
    }

    /// Spoils the next `times` requests whose path or query contains `pattern`.
    pub fn spoil(&self, method: Method, pattern: &'static str, fault: Fault, times: usize) {
        self.rules.lock().unwrap().push(Rule { method, pattern, fault, times });
    }

    pub fn corrupt(&self, share: f64) {
        *self.corruption.lock().unwrap() = share;
    }

    pub fn heal(&self) {
        self.rules.lock().unwrap().clear();
    }

    pub fn faults(&self) -> usize {
        self.faults.load(Ordering::SeqCst)
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Ordering::SeqCst)
    }

    pub fn bytes_served(&self, pattern: &str) -> u64 {
        self.served
            .lock()
            .unwrap()
            .iter()
            .filter(|(uri, _)| uri.contains(pattern))
            .map(|(_, bytes)| bytes)
            .sum()
    }

    fn pick(&self, method: &Method, uri: &str) -> Option<Fault> {
        if method == Method::GET && rand::random_bool(*self.corruption.lock().unwrap()) {
            self.faults.fetch_add(1, Ordering::SeqCst);
            return Some(Fault::Alter);
        }
        let mut rules = self.rules.lock().unwrap();
        let rule = rules
            .iter_mut()
            .find(|rule| rule.times > 0 && rule.method == method && uri.contains(rule.pattern))?;
        rule.times -= 1;
        self.faults.fetch_add(1, Ordering::SeqCst);
        Some(rule.fault)
    }

    async fn forward(&self, client: &reqwest::Client, upstream: &str, request: Request) -> Response {
        self.requests.fetch_add(1, Ordering::SeqCst);
        let (head, body) = request.into_parts();
        let uri = head.uri.to_string();
        let Ok(body) = to_bytes(body, usize::MAX).await else {
            return StatusCode::BAD_REQUEST.into_response();
        };
        let (fault, mut body) = (self.pick(&head.method, &uri), body.to_vec());
        match fault {
            Some(Fault::Refuse) => return StatusCode::FORBIDDEN.into_response(),
            Some(Fault::Error(status, code)) => {
                let body = format!("<Error><Code>{code}</Code></Error>");
                return (StatusCode::from_u16(status).unwrap(), body).into_response();
            }
            Some(Fault::Hang) => return std::future::pending().await,
            Some(Fault::AlterRequest) => alter(&mut body),
            _ => {}
        }
        let sent = client
            .request(head.method.clone(), format!("http://{upstream}{uri}"))
            .headers(head.headers)
            .body(body);
        let Ok(answer) = sent.send().await else { return StatusCode::BAD_GATEWAY.into_response() };
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        let mut body = answer.bytes().await.unwrap_or_default().to_vec();
        match fault {
            Some(Fault::LoseAnswer) => return StatusCode::BAD_GATEWAY.into_response(),
            Some(Fault::Alter) => alter(&mut body),
            Some(Fault::Shorten) => {
                body.truncate(body.len() / 2);
                headers.remove(header::CONTENT_LENGTH);
            }
            _ => {}
        }
        if head.method == Method::GET {
            self.served.lock().unwrap().push((uri, body.len() as u64));
        }
        headers.remove(header::TRANSFER_ENCODING);
        (status, headers, Body::from(body)).into_response()
    }
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}

/// At another place each time, as a bad link would.
fn alter(body: &mut [u8]) {
    /// A prime larger than any body, so that its multiples reach every position.
    const STRIDE: usize = 2_654_435_761;
    static COUNT: AtomicUsize = AtomicUsize::new(1);
    if !body.is_empty() {
        body[COUNT.fetch_add(1, Ordering::SeqCst) * STRIDE % body.len()] ^= 1;
    }
}
