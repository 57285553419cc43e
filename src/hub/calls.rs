//! What every call to an API server needs.

use std::time::Duration;

use anyhow::anyhow;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde::Serialize;
use serde_json::json;

use crate::service::clean;

/// The client has no read timeout of its own.
const CALL_DEADLINE: Duration = Duration::from_secs(15);
const LONGEST_MESSAGE: usize = 2048;
pub const FIELD_MANAGER: &str = "stowage-hub";

pub async fn timely<T>(call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    match tokio::time::timeout(CALL_DEADLINE, call).await {
        Ok(answer) => answer.map_err(|error| match error {
            kube::Error::Api(status) => ApiRefusal { code: status.code, message: status.message }.into(),
            other => other.into(),
        }),
        Err(_) => Err(anyhow!("the API server did not answer within {CALL_DEADLINE:?}")),
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct ApiRefusal {
    code: u16,
    message: String,
}

/// Turns an answer with this HTTP status into `None`.
pub fn unless<T>(code: u16, answer: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match answer {
        Err(error) if error.downcast_ref::<ApiRefusal>().is_some_and(|refusal| refusal.code == code) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;
pub const CONFLICT: u16 = 409;

/// Replaces an object's whole status. The UID keeps it off a newer object of the same name.
pub async fn write_status<K>(
    api: &Api<K>,
    name: &str,
    uid: &str,
    status: &impl Serialize,
) -> anyhow::Result<()>
where
    K: kube::Resource<DynamicType = ()> + Clone,
{
    let object = json!({
        "apiVersion": K::api_version(&()),
        "kind": K::kind(&()),
        "metadata": {"uid": uid},
        "status": status,
    });
    // The answer is not parsed as `K`: a malformed spec must not keep its own refusal from being written.
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let request = kube::core::Request::new(api.resource_url());
    let request = request.patch_subresource("status", name, &params, &Patch::Apply(object))?;
    let client = api.clone().into_client();
    unless(NOT_FOUND, timely(client.request::<serde::de::IgnoredAny>(request)).await).map(drop)
}

pub fn condition(kind: &str, holds: bool, reason: &str, message: &str, generation: Option<i64>) -> Condition {
    Condition {
        type_: kind.to_owned(),
        status: if holds { "True" } else { "False" }.to_owned(),
        reason: reason.to_owned(),
        message: clean(message, LONGEST_MESSAGE),
        observed_generation: generation,
        last_transition_time: time(crate::service::now_ms()),
    }
}

/// In whole seconds, as the API server stores times, so that an unchanged status compares equal.
pub fn time(unix_millis: i64) -> Time {
    Time(jiff::Timestamp::from_second(unix_millis / 1000).unwrap_or_default())
}
