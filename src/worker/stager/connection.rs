//! The stager's end of the stream: it connects, and connects again, for as long as the pod lives.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::SinkExt;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use super::{Event, Events};
use crate::worker::stream::{self, Frames, Hello};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Packets to a Service whose pod has just gone are dropped, and a new connection finds the next one sooner.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Dialer {
    address: String,
    tls: TlsConnector,
    hello: Hello,
}

impl Dialer {
    pub fn from_env() -> anyhow::Result<Self> {
        let var = |name: &str| std::env::var(name).with_context(|| format!("{name} is not set"));
        let hello = Hello {
            version: stream::VERSION,
            binding: var(stream::BINDING)?,
            pod: var(stream::POD_NAME)?,
            pod_uid: var(stream::POD_UID)?,
            token: var(stream::TOKEN)?,
        };
        Self::new(var(stream::ADDRESS)?, &var(stream::CERTIFICATE)?, hello)
    }

    /// It trusts only `certificate`, which is in base64.
    pub fn new(address: String, certificate: &str, hello: Hello) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(BASE64_STANDARD.decode(certificate)?.into())?;
        let config = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self { address, tls: Arc::new(config).into(), hello })
    }

    pub(super) async fn stay_connected(self, events: Events) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let began = Instant::now();
            if let Err(error) = self.converse(&events).await {
                tracing::warn!(address = self.address, "no stream to the agent: {error:#}");
            }
            pause = if began.elapsed() > stream::PATIENCE {
                SHORTEST_PAUSE
            } else {
                LONGEST_PAUSE.min(pause * 2)
            };
            sleep(pause).await;
        }
    }

    pub async fn dial(&self) -> anyhow::Result<Frames<TlsStream<TcpStream>>> {
        let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(&self.address)).await??;
        socket.set_nodelay(true)?;
        let socket =
            timeout(stream::PATIENCE, self.tls.connect(stream::SERVER_NAME.try_into()?, socket)).await??;
        let mut frames = stream::frames(socket, stream::LONGEST_FRAME);
        frames.send(stream::encode(&self.hello)?).await?;
        Ok(frames)
    }

    async fn converse(&self, events: &Events) -> anyhow::Result<()> {
        let frames = self.dial().await?;
        let (sender, outbox) = mpsc::unbounded_channel();
        events.send(Event::Connected(sender));
        Ok(stream::exchange(frames, outbox, |message| events.send(Event::Agent(message))).await?)
    }
}
