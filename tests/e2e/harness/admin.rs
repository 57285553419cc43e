//! What an administrator does to the sandbox. Each change is undone when its value is dropped, so that a test that
//! fails leaves the others a sound sandbox. Only an exclusive [`super::Tenant`] may make one.

use serde_json::{Value, json};
use stowage::api::API_VERSION;

use super::{Cmd, HUB, SITES, await_sites, eventually, kubectl, resource, sandbox, wait_until};

#[must_use = "the change is undone when this is dropped"]
pub struct Undo(Vec<Cmd>);

impl Undo {
    pub fn with(commands: impl IntoIterator<Item = Cmd>) -> Self {
        Self(Vec::from_iter(commands))
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        for output in self.0.drain(..).filter_map(|command| command.outcome().err()) {
            eprintln!("cannot undo a change: {output}");
        }
    }
}

fn until_ready() -> Cmd {
    kubectl(HUB, "wait datacenters --all --for condition=Ready --timeout 240s")
}

pub fn data_center(site: &str) -> Value {
    resource(SITES[0], &format!("datacenters/{site}"))
}

/// Merges `changes` into a DataCenter's spec, and waits until the hub has seen them.
#[track_caller]
pub fn edit(site: &str, changes: Value) -> Undo {
    let patch = |kind, patch: Value| {
        kubectl(HUB, &format!("patch datacenter {site} --type {kind} --patch")).arg(patch.to_string())
    };
    let restore =
        patch("json", json!([{"op": "replace", "path": "/spec", "value": data_center(site)["spec"]}]));
    let undo = Undo::with([restore, until_ready()]);
    patch("merge", json!({"spec": changes})).text();
    await_sites();
    undo
}

/// Adds a DataCenter.
#[track_caller]
pub fn add_site(name: &str, spec: &Value) -> Undo {
    let manifest =
        json!({"apiVersion": API_VERSION, "kind": "DataCenter", "metadata": {"name": name}, "spec": spec});
    kubectl(HUB, "create --filename -").stdin(manifest.to_string()).text();
    Undo::with([kubectl(HUB, &format!("delete datacenter {name} --ignore-not-found"))])
}

/// Waits until a DataCenter is not Ready for this reason, and returns the message.
#[track_caller]
pub fn await_unready(site: &str, reason: &str) -> String {
    eventually(&format!("{site} to report {reason}"), || {
        let center = data_center(site);
        let conditions = center["status"]["conditions"].as_array()?;
        let ready = conditions.iter().find(|it| it["type"] == "Ready" && it["reason"] == reason)?;
        ready["message"].as_str().map(str::to_owned)
    })
}

/// Adds a Secret to Stowage's namespace in one cluster.
#[track_caller]
pub fn add_secret(context: &str, name: &str, data: Value) -> Undo {
    let manifest =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    kubectl(context, "--namespace stowage create --filename -").stdin(manifest.to_string()).text();
    Undo::with([kubectl(context, &format!("--namespace stowage delete secret {name}"))])
}

/// Takes a site off the network.
#[track_caller]
pub fn cut(site: &str) -> Undo {
    sandbox(&format!("cut {site}")).text();
    Undo::with([sandbox(&format!("heal {site}")), until_ready()])
}

/// `kubectl VERB deployment/stowage-COMPONENT ARGUMENTS`, until `kubectl VERB ... UNDO`.
#[track_caller]
fn redeploy(context: &str, component: &str, verb: &str, arguments: &str, undo: &str) -> Undo {
    let name = format!("deployment/stowage-{component}");
    let commands = |arguments| {
        [format!("{verb} {name} {arguments}"), format!("rollout status {name}")]
            .map(|command| kubectl(context, &format!("--namespace stowage {command}")))
    };
    let undo = Undo::with(commands(undo).into_iter().chain([until_ready()]));
    commands(arguments).into_iter().for_each(|command| _ = command.text());
    undo
}

#[track_caller]
pub fn change_hub(verb: &str, arguments: &str, undo: &str) -> Undo {
    let undo = redeploy(HUB, "hub", verb, arguments, undo);
    wait_until("a hub to lead", || leader().is_some());
    undo
}

/// Sets a variable of a site's agent.
#[track_caller]
pub fn set_agent(site: &str, variable: &str, value: &str) -> Undo {
    redeploy(site, "agent", "set env", &format!("{variable}={value}"), &format!("{variable}-"))
}

#[track_caller]
pub fn stop_agent(site: &str) -> Undo {
    let undo = redeploy(site, "agent", "scale", "--replicas 0", "--replicas 1");
    kubectl(site, "--namespace stowage wait pods --selector app.kubernetes.io/component=agent --for delete")
        .text();
    undo
}

/// Stops one of a node's programs without ending it, so that its clients get no answer.
#[track_caller]
pub fn freeze(site: &str, program: &str) -> Undo {
    sandbox(&format!("kill {site} {program} STOP")).text();
    Undo::with([sandbox(&format!("kill {site} {program} CONT")), until_ready()])
}

/// Has the hub plan around a site that has been away for this long.
#[track_caller]
pub fn outage_grace(duration: &str) -> Undo {
    change_hub("set env", &format!("STOWAGE_OUTAGE_GRACE={duration}"), "STOWAGE_OUTAGE_GRACE-")
}

/// The pod that holds the hub's lease, if it exists and is not being deleted.
pub fn leader() -> Option<Value> {
    let get = |object: &str| {
        let found =
            kubectl(HUB, &format!("--namespace stowage get {object} --output json")).outcome().ok()?;
        serde_json::from_slice::<Value>(&found).ok()
    };
    let pod = get(&format!("pod/{}", get("lease/stowage-hub")?["spec"]["holderIdentity"].as_str()?))?;
    pod["metadata"]["deletionTimestamp"].is_null().then_some(pod)
}

/// Sends SIGKILL to a pod's containers, and deletes it. Returns whether any was running.
pub fn crash(site: &str, pod: &Value) -> bool {
    let containers = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
    let ids =
        containers.filter_map(|container| container["containerID"].as_str()?.strip_prefix("containerd://"));
    let kill = |id| sandbox(&format!("enter {site} ctr --namespace k8s.io tasks kill --signal KILL {id}"));
    let killed = ids.filter(|&id| kill(id).outcome().is_ok()).count();
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    kubectl(site, &format!("--namespace {namespace} delete pod {name} --force --grace-period 0"))
        .outcome()
        .ok();
    killed > 0
}
