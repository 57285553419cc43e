//! The fields of an Argo Workflow that Stowage can express. Any other is refused, with its place.

use std::collections::BTreeMap;

use anyhow::anyhow;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use crate::api::{EnvVar, LocalRef, Quantity, SecurityContext};

pub fn read<T: DeserializeOwned>(value: &Value) -> anyhow::Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| match error.inner().to_string() {
        cause if cause.starts_with("unknown ") => anyhow!("{}: Stowage cannot express this", error.path()),
        cause => anyhow!("{}: {cause}", error.path()),
    })
}

/// Declares structs whose fields are all optional, and that refuse any other.
macro_rules! strict {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields, default)]
        pub struct $name { $(pub $field: $type),* }
    )*};
}

strict! {
    Manifest { metadata: ObjectMeta, spec: Spec }
    Spec { entrypoint: String, arguments: Arguments, templates: Vec<Value>, image_pull_secrets: Vec<LocalRef> }
    Template {
        name: String,
        inputs: Arguments,
        outputs: Arguments,
        container: Option<Container>,
        script: Option<Container>,
        dag: Option<Dag>,
        steps: Option<Vec<Vec<Step>>>,
        retry_strategy: Option<Retries>,
        active_deadline_seconds: Option<Value>,
    }
    Arguments { parameters: Vec<Parameter>, artifacts: Vec<Artifact> }
    Parameter { name: String, value: Option<Value>, default: Option<Value>, value_from: Option<ValueFrom> }
    ValueFrom { path: Option<String>, parameter: Option<String>, default: Option<Value> }
    Artifact { name: String, path: Option<String>, from: Option<String> }
    Container {
        image: String,
        command: Vec<String>,
        args: Vec<String>,
        source: Option<String>,
        env: Vec<EnvVar>,
        working_dir: Option<String>,
        resources: Resources,
        security_context: Option<SecurityContext>,
    }
    Resources { requests: BTreeMap<String, Quantity>, limits: BTreeMap<String, Quantity> }
    Dag { tasks: Vec<Step> }
    Step {
        name: String,
        template: String,
        arguments: Arguments,
        dependencies: Vec<String>,
        depends: Option<String>,
        with_items: Option<Vec<Value>>,
        with_param: Option<String>,
        with_sequence: Option<Sequence>,
    }
    Sequence { count: Option<Value>, start: Option<Value>, end: Option<Value> }
    Retries { limit: Option<Value>, retry_policy: Option<Policy>, backoff: Option<IgnoredAny> }
}

#[derive(Deserialize)]
pub enum Policy {
    OnFailure,
    Always,
}
