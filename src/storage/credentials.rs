//! Builds a bucket's client from explicit credentials. Left alone, `object_store` would ask the cloud's
//! metadata address for whatever is missing.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::multipart::MultipartStore;
use object_store::signer::Signer;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use super::{Error, Result};
use crate::api::StoreRef;

/// The values of a Secret. Only the keys that this module names are ever looked at.
pub type Keys = BTreeMap<String, String>;

/// Reads the store's Secret, given its name, as it is now.
pub type Credentials = Box<dyn Fn(Option<String>) -> BoxFuture<'static, Result<Keys>> + Send + Sync>;

pub(super) trait Bucket: ObjectStore + MultipartStore + Signer {}

impl<T: ObjectStore + MultipartStore + Signer> Bucket for T {}

pub(super) fn connect(
    store: &StoreRef,
    keys: &Keys,
    bucket: &str,
    endpoint: Option<&str>,
) -> Result<Arc<dyn Bucket>> {
    let key = |name: &str| match (keys.get(name).map(|value| value.trim()), &store.secret) {
        (Some(value), _) if !value.is_empty() => Ok(value),
        (_, Some(secret)) => Err(Error::Unavailable(format!("the Secret {secret} has no key {name}"))),
        (_, None) => {
            Err(Error::Unavailable("the store needs storage.secretRef or storage.workloadIdentity".into()))
        }
    };
    // These go into headers, where `object_store` panics on what is not visible ASCII.
    let word = |name: &str| match key(name)? {
        value if value.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(value),
        _ => Err(Error::Unavailable(format!("{name} holds a space or a character that is not ASCII"))),
    };
    let endpoint = endpoint.map(|endpoint| endpoint.trim_end_matches('/'));
    if let Some(endpoint) =
        endpoint.filter(|url| url::Url::parse(url).is_err() || url.parse::<http::Uri>().is_err())
    {
        return Err(Error::Unavailable(format!("the store's endpoint {endpoint:?} is not a URL")));
    }
    let plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http:"));
    let options = ClientOptions::new()
        .with_allow_http(plain)
        .with_no_system_certificates(plain && !store.workload_identity)
        .with_timeout_disabled()
        .with_read_timeout(Duration::from_secs(120))
        .with_pool_idle_timeout(Duration::from_secs(15));
    // Callers retry for ever, and show the error meanwhile.
    let retry =
        RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };

    macro_rules! build {
        ($builder:expr) => {
            match $builder.with_url(bucket).with_client_options(options).with_retry(retry).build() {
                Ok(client) => Ok(Arc::new(client)),
                // The cause is left out, since a parser's error can quote the key.
                Err(_) => {
                    Err(Error::Unavailable(format!("the credentials or settings for {bucket} are malformed")))
                }
            }
        };
    }
    if bucket.starts_with("s3:") {
        let mut builder = match store.workload_identity {
            true => AmazonS3Builder::from_env(),
            false => AmazonS3Builder::new()
                .with_access_key_id(word("AWS_ACCESS_KEY_ID")?)
                .with_secret_access_key(key("AWS_SECRET_ACCESS_KEY")?),
        };
        if key("AWS_SESSION_TOKEN").is_ok() {
            builder = builder.with_token(word("AWS_SESSION_TOKEN")?);
        }
        let region = store.region.as_deref().unwrap_or("us-east-1");
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            return Err(Error::Unavailable(format!("{region:?} is not a region's name")));
        }
        build!(endpoint.into_iter().fold(builder.with_region(region), AmazonS3Builder::with_endpoint))
    } else if bucket.starts_with("gs:") {
        let builder = match store.workload_identity {
            true => GoogleCloudStorageBuilder::from_env(),
            false => {
                GoogleCloudStorageBuilder::new().with_service_account_key(key("GOOGLE_SERVICE_ACCOUNT_KEY")?)
            }
        };
        // Always set, or else the key itself could name the address.
        build!(builder.with_base_url(endpoint.unwrap_or("https://storage.googleapis.com")))
    } else {
        let builder = match store.workload_identity {
            true => MicrosoftAzureBuilder::from_env(),
            false => MicrosoftAzureBuilder::new()
                .with_account(word("AZURE_STORAGE_ACCOUNT_NAME")?)
                .with_access_key(key("AZURE_STORAGE_ACCOUNT_KEY")?),
        };
        let builder = builder.with_crypto_provider(Arc::new(super::azure::SignsNames));
        build!(endpoint.into_iter().fold(builder, |builder, endpoint| builder.with_endpoint(endpoint.into())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_keys_are_named_and_no_client_is_built() {
        let store = StoreRef { secret: Some("keys".into()), ..StoreRef::default() };
        let cases = [
            ("s3://b", "AWS_ACCESS_KEY_ID"),
            ("gs://b", "GOOGLE_SERVICE_ACCOUNT_KEY"),
            ("az://b", "AZURE_STORAGE_ACCOUNT_NAME"),
        ];
        for (bucket, key) in cases {
            let error = connect(&store, &Keys::new(), bucket, None).err().unwrap();
            assert_eq!(error.to_string(), format!("the Secret keys has no key {key}"));
            assert!(connect(&StoreRef::default(), &Keys::new(), bucket, None).is_err());
        }
    }
}
