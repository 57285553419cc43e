//! Azure's storage emulator on loopback, with a dummy account.

use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use stowage::api::StoreRef;

use crate::server::{AZURE_ACCOUNT, AZURE_KEY, Server};
use crate::site::send;

pub struct Azurite(pub Server);

impl Azurite {
    pub fn start() -> Self {
        let arguments =
            "--silent --disableTelemetry --inMemoryPersistence --blobHost 127.0.0.1 --blobPort $port";
        let accounts = format!("{AZURE_ACCOUNT}:{AZURE_KEY}");
        Self(Server::start("azurite-blob", arguments, &[("AZURITE_ACCOUNTS", &accounts)]))
    }

    /// Makes a container, and returns how to reach it.
    pub async fn bucket(&self) -> StoreRef {
        let (name, endpoint) =
            (format!("b{:x}", rand::random::<u64>()), format!("http://{}/{AZURE_ACCOUNT}", self.0.address));
        let url = format!("{endpoint}/{name}?restype=container");
        let mut request: HttpRequest =
            http::Request::put(&url).header("content-length", 0).body(HttpRequestBody::empty()).unwrap();
        let credential = AzureCredential::AccessKey(AzureAccessKey::try_new(AZURE_KEY).unwrap());
        AzureAuthorizer::new(&credential, AZURE_ACCOUNT).try_authorize(&mut request).unwrap();
        send(&request).await;
        StoreRef { url: format!("az://{name}"), endpoint: Some(endpoint), ..StoreRef::default() }
    }
}
