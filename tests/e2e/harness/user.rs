//! Someone with a tenant's rights in one namespace, and none elsewhere.

use serde_json::{Value, json};
use stowage::api::API_VERSION;

use super::{Cmd, Tenant, stowage, wait_until};

pub struct User<'a>(&'a Tenant);

impl<'a> User<'a> {
    pub fn of(tenant: &'a Tenant) -> Self {
        let name = &tenant.namespace;
        tenant.kubectl(&format!("create rolebinding user --clusterrole stowage-tenant --user {name}")).text();
        let can = || tenant.kubectl(&format!("auth can-i --as {name} create queries")).outcome().is_ok();
        wait_until("the binding", can);
        Self(tenant)
    }

    pub fn stowage(&self, arguments: &str) -> Cmd {
        stowage(&format!("--as {0} --namespace {0} {arguments}", self.0.namespace))
    }

    pub fn with_manifest(&self, arguments: &str, spec: Value) -> Cmd {
        let metadata = json!({"name": "w", "labels": {"team": "red"}});
        let manifest =
            json!({"apiVersion": API_VERSION, "kind": "Workflow", "metadata": metadata, "spec": spec});
        self.stowage(&format!("{arguments} --filename -")).stdin(manifest.to_string())
    }
}
