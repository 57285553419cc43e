//! Short ways to write the Workflows of tests.

use serde_json::{Value, json};

/// A script that holds its task until [`super::Tenant::open_gate`].
pub const GATE: &str = "until test -e /bin/go; do sleep 0.1; done";

/// A task that runs a shell script in busybox. `more` adds or replaces fields.
pub fn task(name: &str, script: &str, more: Value) -> Value {
    let mut task = json!({
        "name": name,
        "image": "busybox:1.37",
        "command": ["sh", "-ec", script],
        "runtime": "1s",
        "resources": {"requests": {"cpu": "100m"}},
    });
    task.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    task
}

/// A source under the namespace's prefix at a site.
pub fn source(name: &str, site: &str) -> Value {
    json!({"name": name, "source": {"dataCenter": site, "path": name}})
}

/// A source that never leaves its site, and so draws its readers there.
pub fn anchor(name: &str, site: &str) -> Value {
    json!({"name": name, "source": {"dataCenter": site, "path": name}, "pinned": true})
}

/// A result under the namespace's prefix at a site.
pub fn result(name: &str, site: &str) -> Value {
    json!({"name": name, "destination": {"dataCenter": site, "path": name}})
}
