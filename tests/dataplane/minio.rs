//! A MinIO server on loopback, with dummy keys.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use stowage::api::StoreRef;
use stowage::storage::{Audience, Keys, Store};

pub const USER: &str = "dummy-user";
pub const PASSWORD: &str = "dummy-password";
/// The server and its data go when stdin closes, so they cannot outlive this process however it ends.
const SCRIPT: &str = r#"data=$(mktemp -d); minio server --quiet --address "$1" "$data" >/dev/null &
read -r _; kill -9 $!; wait; rm -rf "$data""#;

pub struct Minio {
    pub address: String,
    _shell: Child,
}

impl Minio {
    pub fn start() -> Self {
        assert!(Command::new("minio").arg("--version").output().is_ok(), "these tests need minio on PATH");
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let shell = Command::new("sh")
            .args(["-c", SCRIPT, "sh", &address])
            .envs([("MINIO_ROOT_USER", USER), ("MINIO_ROOT_PASSWORD", PASSWORD)])
            .envs([("MINIO_UPDATE", "off"), ("MINIO_CALLHOME_ENABLE", "off"), ("MINIO_BROWSER", "off")])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { address, _shell: shell };
        let listening = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(&server.address).is_ok()
        };
        assert!((0..1200).any(listening), "minio did not start");
        server
    }

    /// Makes a bucket, and returns how to reach it.
    pub async fn bucket(&self) -> StoreRef {
        let url = format!("s3://b{:x}", rand::random::<u64>());
        let settings =
            StoreRef { url, endpoint: Some(format!("http://{}", self.address)), ..StoreRef::default() };
        let link = store(&settings)
            .sign(http::Method::PUT, &settings.url.parse().unwrap(), Audience::ThisSite)
            .await
            .unwrap();
        for _ in 0..600 {
            if client().put(&link).header("content-length", 0).send().await.unwrap().status().is_success() {
                return settings;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        panic!("minio made no bucket");
    }
}

pub fn keys(password: &str) -> Keys {
    [("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", password)]
        .map(|(key, value)| (key.into(), value.into()))
        .into()
}

pub fn store(settings: &StoreRef) -> Arc<Store> {
    Arc::new(Store::new(settings.clone(), Box::new(|| async { Ok(keys(PASSWORD)) }.boxed())))
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}
