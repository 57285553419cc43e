//! Stores on loopback, with dummy keys.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use stowage::api::StoreRef;
use stowage::storage::{Audience, Keys, Store};

pub const USER: &str = "dummy-user";
pub const PASSWORD: &str = "dummy-password";
pub const AZURE_ACCOUNT: &str = "dummy";
pub const AZURE_KEY: &str = "ZHVtbXkta2V5";

pub struct Server {
    pub address: String,
    _shell: Child,
}

impl Server {
    /// `arguments` may name a free `$port` and an empty directory, `$data`. The server and its data go when stdin
    /// closes, so they cannot outlive this process however it ends.
    pub fn start(program: &str, arguments: &str, env: &[(&str, &str)]) -> Self {
        assert!(
            Command::new(program).arg("--version").output().is_ok(),
            "these tests need {program} on PATH"
        );
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let script = format!(
            r#"data=$(mktemp -d); {program} {arguments} & read -r _; kill -9 $!; wait; rm -rf "$data""#
        );
        let shell = Command::new("sh")
            .args(["-c", &script])
            .env("port", address.port().to_string())
            .envs(env.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let server = Self { address: address.to_string(), _shell: shell };
        let listening = |_| {
            std::thread::sleep(Duration::from_millis(50));
            TcpStream::connect(address).is_ok()
        };
        assert!((0..1200).any(listening), "{program} did not start");
        server
    }
}

pub struct Minio(pub Server);

impl Minio {
    pub fn start() -> Self {
        let env = [
            ("MINIO_ROOT_USER", USER),
            ("MINIO_ROOT_PASSWORD", PASSWORD),
            ("MINIO_UPDATE", "off"),
            ("MINIO_CALLHOME_ENABLE", "off"),
            ("MINIO_BROWSER", "off"),
        ];
        Self(Server::start("minio", r#"server --quiet --address 127.0.0.1:$port "$data""#, &env))
    }

    /// Makes a bucket, and returns how to reach it.
    pub async fn bucket(&self) -> StoreRef {
        let url = format!("s3://b{:x}", rand::random::<u64>());
        let settings =
            StoreRef { url, endpoint: Some(format!("http://{}", self.0.address)), ..StoreRef::default() };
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
    let s3 = [("AWS_ACCESS_KEY_ID", USER), ("AWS_SECRET_ACCESS_KEY", password)];
    let azure = [("AZURE_STORAGE_ACCOUNT_NAME", AZURE_ACCOUNT), ("AZURE_STORAGE_ACCOUNT_KEY", AZURE_KEY)];
    s3.into_iter().chain(azure).map(|(key, value)| (key.into(), value.into())).collect()
}

pub fn store(settings: &StoreRef) -> Arc<Store> {
    Arc::new(Store::new(settings.clone(), Box::new(|_| async { Ok(keys(PASSWORD)) }.boxed())))
}

pub fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap()
}
