//! The agent's end of the stagers' stream: its certificate, the pods' tokens, and the listener.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, Service};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::Site;
use super::run::Event;
use crate::agent::Settings;
use crate::worker::stream::{self, Frames, Hello};

const CERTIFICATE: &str = "certificate.der";
const KEY: &str = "key.der";
/// How many peers may be on their way to showing a token, and for how long.
const STRANGERS: usize = 256;
const GREETING: Duration = Duration::from_secs(5);

/// It lies in a Secret, so that a restarted agent and the pods of the last one still know each other.
pub struct Identity {
    certificate: Vec<u8>,
    tls: TlsAcceptor,
    token_key: [u8; 32],
}

impl Identity {
    pub async fn load(client: &Client, settings: &Settings) -> anyhow::Result<Self> {
        let api = Api::<Secret>::namespaced(client.clone(), &settings.namespace);
        let name = format!("{}-stream", settings.service);
        let secret = match api.get_opt(&name).await.with_context(|| format!("cannot read Secret {name}"))? {
            Some(secret) => secret,
            None => (api.create(&PostParams::default(), &generate(&name)?).await)
                .with_context(|| format!("cannot create Secret {name}"))?,
        };
        Self::from_secret(secret).with_context(|| format!("cannot use Secret {name}"))
    }

    fn from_secret(secret: Secret) -> anyhow::Result<Self> {
        let mut data = secret.data.unwrap_or_default();
        let mut take = |key| data.remove(key).with_context(|| format!("it has no key {key}"));
        let (ByteString(certificate), ByteString(key)) = (take(CERTIFICATE)?, take(KEY)?);
        let token_key = blake3::derive_key("stowage.dev stager tokens 1", &key);
        let config = ServerConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate.clone().into()], PrivatePkcs8KeyDer::from(key).into())?;
        Ok(Self { certificate, tls: Arc::new(config).into(), token_key })
    }

    pub fn certificate(&self) -> String {
        BASE64_STANDARD.encode(&self.certificate)
    }

    /// Good for one pod of one binding. Hashes compare in constant time.
    pub fn token(&self, binding: &str, pod: &str) -> blake3::Hash {
        blake3::keyed_hash(&self.token_key, format!("{binding}/{pod}").as_bytes())
    }
}

fn generate(name: &str) -> anyhow::Result<Secret> {
    let made = rcgen::generate_simple_self_signed([stream::SERVER_NAME.to_owned()])?;
    let data = [(CERTIFICATE, made.cert.der().to_vec()), (KEY, made.signing_key.serialize_der())];
    Ok(Secret {
        metadata: ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() },
        data: Some(BTreeMap::from(data.map(|(key, bytes)| (key.to_owned(), ByteString(bytes))))),
        ..Secret::default()
    })
}

/// Where stagers find the agent. It is an IP address, because a cluster need not have DNS.
pub async fn address(client: &Client, settings: &Settings) -> anyhow::Result<SocketAddr> {
    let name = &settings.service;
    let service = Api::<Service>::namespaced(client.clone(), &settings.namespace).get(name).await;
    let spec = service.with_context(|| format!("cannot read Service {name}"))?.spec.unwrap_or_default();
    let ip = spec.cluster_ip.and_then(|ip| ip.parse().ok());
    Ok(SocketAddr::new(ip.with_context(|| format!("Service {name} has no cluster IP"))?, stream::PORT))
}

/// Listens in the Service's address family.
pub async fn listen(service: SocketAddr) -> anyhow::Result<TcpListener> {
    let any: IpAddr =
        if service.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    TcpListener::bind((any, stream::PORT))
        .await
        .with_context(|| format!("cannot listen on port {}", stream::PORT))
}

pub async fn accept(listener: TcpListener, site: Arc<Site>) {
    let strangers = Arc::new(Semaphore::new(STRANGERS));
    for connection in 0.. {
        let Ok(turn) = strangers.clone().acquire_owned().await else { return };
        let Ok((socket, peer)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let site = site.clone();
        tokio::spawn(async move {
            let greeted = timeout(GREETING, greet(socket, &site.identity)).await;
            drop(turn);
            match greeted.map_err(anyhow::Error::from).flatten() {
                Ok((hello, frames)) => relay(connection, hello, frames, &site).await,
                Err(error) => tracing::info!(%peer, "refused a stream: {error:#}"),
            }
        });
    }
}

async fn greet(
    socket: TcpStream,
    identity: &Identity,
) -> anyhow::Result<(Hello, Frames<TlsStream<TcpStream>>)> {
    socket.set_nodelay(true)?;
    let mut frames = stream::frames(identity.tls.accept(socket).await?, stream::LONGEST_HELLO);
    let hello: Hello = stream::decode(&frames.next().await.context("the peer hung up")??)?;
    let shown = blake3::Hash::from_hex(&hello.token).ok();
    ensure!(shown == Some(identity.token(&hello.binding, &hello.pod)), "the token is not that of the pod");
    frames.codec_mut().set_max_frame_length(stream::LONGEST_FRAME);
    Ok((hello, frames))
}

/// Hands a stream to its binding, which ends it by dropping the sender. If there is none yet, the stager retries.
async fn relay(connection: u64, hello: Hello, frames: Frames<TlsStream<TcpStream>>, site: &Site) {
    let Some(inbox) = site.board.inbox(&hello.binding) else { return };
    let (sender, outbox) = mpsc::unbounded_channel();
    let (pod, readable) = (hello.pod.clone(), hello.version == stream::VERSION);
    let tell = |event| drop(inbox.send(event));
    tell(Event::Connected { connection, hello, sender });
    if readable
        && let Err(error) = stream::exchange(frames, outbox, |said| tell(Event::Said(connection, said))).await
    {
        tracing::debug!(pod, %error, "a stream ended");
    }
    tell(Event::Disconnected(connection));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::stager::Dialer;

    fn identity() -> Identity {
        Identity::from_secret(generate("s").unwrap()).unwrap()
    }

    /// Whether `agent` accepts pod `p` of binding `b`, which trusts the certificate of `trusted`.
    async fn accepts(agent: &Identity, trusted: &Identity, token: blake3::Hash) -> bool {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (binding, pod, token) = ("b".into(), "p".into(), token.to_string());
        let hello = Hello { version: stream::VERSION, binding, pod, pod_uid: "u".into(), token };
        let dialer =
            Dialer::new(listener.local_addr().unwrap().to_string(), &trusted.certificate(), hello).unwrap();
        let serve = async { greet(listener.accept().await.unwrap().0, agent).await };
        tokio::join!(serve, dialer.dial()).0.is_ok()
    }

    #[tokio::test]
    async fn a_stream_needs_the_pods_own_token_and_the_agents_own_certificate() {
        let (agent, other) = (identity(), identity());
        assert!(accepts(&agent, &agent, agent.token("b", "p")).await);
        for token in [agent.token("b", "q"), agent.token("c", "p"), other.token("b", "p")] {
            assert!(!accepts(&agent, &agent, token).await);
        }
        assert!(!accepts(&other, &agent, other.token("b", "p")).await);
    }
}
