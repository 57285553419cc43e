//! A task pod's spec.
//!
//! An init container would cost more than the rest of a pod's start, so a pod with runners has none. The kubelet
//! starts containers in order and waits for each one's `postStart` hook, and the stager's hook puts the runner in
//! place. Were a lane to start sooner, it would fail before running anything, and the pod would be replaced. Only
//! an unwrapped task, whose program starts with its container, has an init container: it stages the inputs.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::room::Room;
use crate::api::{BoundTask, Id, Quantity, TaskBinding, labels};
use crate::worker::layout::{self, BINARY, RUNNER, SCRATCH, TOOLS};
use crate::worker::stream;

/// On a pod: the UID of its TaskBinding.
pub const BINDING: &str = "stowage.dev/binding";
/// On a pod: its planned instance.
pub const INSTANCE: &str = "stowage.dev/instance";
/// On a pod: its [`Shape`].
const SHAPE: &str = "stowage.dev/shape";
/// The names of the stager's containers.
pub const STAGER: &str = "stager";
pub const INPUTS: &str = "inputs";
const STAGER_USER: u32 = 65532;

/// What a pod is for. An agent that adopts the pod reads this back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shape {
    /// Counts the binding's pods, and ends the pod's name.
    pub number: u32,
    pub lanes: u32,
    /// What each lane requests.
    pub lane: Room,
    /// Each lane's memory limit, in bytes.
    pub memory_limit: Option<u64>,
    /// The pod serves one attempt of this task, and nothing else.
    pub only: Option<Id>,
    /// That task's container runs the image's entrypoint, with no runner.
    pub unwrapped: bool,
}

impl Shape {
    pub fn of(pod: &Pod) -> Option<Self> {
        let shape: Self = serde_json::from_str(pod.annotations().get(SHAPE)?).ok()?;
        // Any pod of the cluster can carry the annotation.
        ((shape.lanes as usize) < pod.spec.as_ref()?.containers.len()).then_some(shape)
    }
}

/// The stager's image, and how it finds its agent.
#[derive(Clone, Debug, Default)]
pub struct Stager {
    pub image: String,
    pub pull_policy: String,
    pub address: String,
    /// The agent's certificate, in base64.
    pub certificate: String,
}

pub struct Blueprint<'a> {
    pub binding: &'a TaskBinding,
    pub shape: Shape,
    pub stager: &'a Stager,
    pub token: String,
    /// The number of the unwrapped task's attempt.
    pub attempt: u32,
    /// Meet the `restricted` Pod Security level, which only images with a numeric user other than root can.
    pub restricted: bool,
}

pub fn name(binding: &TaskBinding, number: u32) -> String {
    labels::shorten(&format!("{}-{number}", binding.name_any()))
}

pub fn lane_name(lane: u32) -> String {
    format!("lane-{lane}")
}

/// The resize after which these lanes request nothing.
pub fn shed(lanes: &[u32]) -> Value {
    let lane = |&lane: &u32| json!({"name": lane_name(lane), "resources": {"requests": {"cpu": "0", "memory": "0"}}});
    json!({"spec": {"containers": Vec::from_iter(lanes.iter().map(lane))}})
}

/// The variables that a task gets beside those of its lane.
pub fn task_env(task: &BoundTask, attempt: u32) -> BTreeMap<String, String> {
    let ours = [("STOWAGE_TASK", task.name.clone()), ("STOWAGE_ATTEMPT", attempt.to_string())];
    ours.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(task.env.clone()).collect()
}

impl Blueprint<'_> {
    pub fn build(&self) -> serde_json::Result<Pod> {
        let (spec, shape) = (&self.binding.spec, self.shape);
        let instance = json!({labels::RUN: spec.run.uid, INSTANCE: spec.instance.name});
        let mut labels = self.binding.labels().clone();
        labels.retain(|key, _| key.starts_with("stowage.dev/"));
        labels.insert(labels::RUN.into(), spec.run.uid.clone());
        labels.insert(INSTANCE.into(), spec.instance.name.clone());
        labels.insert(BINDING.into(), self.binding.uid().unwrap_or_default());

        let mut annotations = BTreeMap::from([
            ("cluster-autoscaler.kubernetes.io/safe-to-evict".to_owned(), "false".to_owned()),
            ("karpenter.sh/do-not-disrupt".to_owned(), "true".to_owned()),
            ("kubectl.kubernetes.io/default-container".to_owned(), lane_name(0)),
        ]);
        annotations.extend(spec.instance.pod_annotations.clone());
        annotations.insert(SHAPE.into(), serde_json::to_string(&shape)?);

        let (init, stager) = match shape.unwrapped {
            true => (vec![self.stager(INPUTS, "inputs")], self.stager(STAGER, "outputs")),
            false => (vec![], self.stager(STAGER, "all")),
        };
        let containers: Vec<_> = [stager].into_iter().chain((0..shape.lanes).map(|n| self.lane(n))).collect();
        serde_json::from_value(json!({
            "metadata": {
                "name": name(self.binding, shape.number),
                "namespace": self.binding.namespace(),
                "labels": labels,
                "annotations": annotations,
                "ownerReferences": [self.binding.controller_owner_ref(&())],
            },
            "spec": {
                "restartPolicy": "Never",
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
                "imagePullSecrets": spec.lanes.image_pull_secrets,
                "nodeSelector": spec.instance.node_selector,
                "tolerations": spec.instance.tolerations,
                "affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{
                    "weight": 100,
                    "podAffinityTerm": {
                        "labelSelector": {"matchLabels": instance},
                        "topologyKey": "kubernetes.io/hostname",
                    },
                }]}},
                "initContainers": init,
                "containers": containers,
                "volumes": self.volumes(),
            },
        }))
    }

    fn volumes(&self) -> Vec<Value> {
        let disk = self.binding.spec.instance.disk.map(|disk| disk.bytes().to_string());
        let mut volumes = vec![json!({"name": "scratch", "emptyDir": {"sizeLimit": disk}})];
        if !self.shape.unwrapped {
            volumes.push(json!({"name": "tools", "emptyDir": {}}));
        }
        for lane in 0..self.shape.lanes {
            for (name, path) in self.own_directories(lane) {
                let medium = (path == layout::SHM).then_some("Memory");
                volumes.push(json!({"name": name, "emptyDir": {"medium": medium}}));
            }
        }
        volumes
    }

    /// The volumes that a runner empties between tasks. Lanes would otherwise share the pod's `/dev/shm`.
    fn own_directories(&self, lane: u32) -> Vec<(String, &'static str)> {
        let all = [("tmp", layout::TMP), ("work", layout::WORK), ("shm", layout::SHM)];
        let count = if self.shape.unwrapped { 1 } else { all.len() };
        all[..count].iter().map(|(name, path)| (format!("{name}-{lane}"), *path)).collect()
    }

    fn stager(&self, name: &str, part: &str) -> Value {
        let lanes = format!("--lanes={}", self.shape.lanes);
        let field = |path: &str| json!({"fieldRef": {"fieldPath": path}});
        let mut mounts = vec![json!({"name": "scratch", "mountPath": SCRATCH})];
        let mut lifecycle = None;
        if !self.shape.unwrapped {
            mounts.push(json!({"name": "tools", "mountPath": TOOLS}));
            lifecycle =
                Some(json!({"postStart": {"exec": {"command": [BINARY, "worker", "prepare", lanes]}}}));
        }
        let scratch = self.binding.spec.lanes.scratch.map_or(0, Quantity::bytes);
        // With no runner to open up the outputs, only root can read whatever the task's user wrote.
        let root = part == "outputs" && !self.restricted;
        json!({
            "name": name,
            "image": self.stager.image,
            "imagePullPolicy": self.stager.pull_policy,
            "command": [BINARY, "worker", "stager", lanes, format!("--part={part}")],
            "env": [
                {"name": stream::ADDRESS, "value": self.stager.address},
                {"name": stream::CERTIFICATE, "value": self.stager.certificate},
                {"name": stream::TOKEN, "value": self.token},
                {"name": stream::BINDING, "value": self.binding.uid()},
                {"name": stream::POD_NAME, "valueFrom": field("metadata.name")},
                {"name": stream::POD_UID, "valueFrom": field("metadata.uid")},
            ],
            "lifecycle": lifecycle,
            // Zero, and not nothing, which a LimitRange would fill in.
            "resources": {"requests": {"cpu": "0", "memory": "0", "ephemeral-storage": scratch.to_string()}},
            "volumeMounts": mounts,
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "runAsUser": if root { 0 } else { STAGER_USER },
                "runAsNonRoot": !root,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"], "add": root.then_some(["DAC_OVERRIDE"])},
            },
        })
    }

    fn lane(&self, lane: u32) -> Value {
        let (spec, shape) = (&self.binding.spec, self.shape);
        let mut env: Vec<_> = (spec.lanes.env.iter())
            .map(|var| {
                json!({"name": var.name, "value": var.value.as_deref().map(literal), "valueFrom": var.value_from})
            })
            .collect();
        let mut mounts = vec![
            json!({"name": "scratch", "subPath": layout::lane_in(lane), "mountPath": layout::IN, "readOnly": true}),
            json!({"name": "scratch", "subPath": layout::lane_out(lane), "mountPath": layout::OUT}),
        ];
        mounts.extend(
            self.own_directories(lane).iter().map(|(name, path)| json!({"name": name, "mountPath": path})),
        );
        let mut container =
            match spec.tasks.iter().find(|task| shape.unwrapped && shape.only == Some(task.id)) {
                Some(task) => {
                    let own = task_env(task, self.attempt);
                    env.extend(
                        own.iter().map(|(name, value)| json!({"name": name, "value": literal(value)})),
                    );
                    let args: Vec<_> = task.args.iter().map(|arg| literal(arg)).collect();
                    json!({"args": args, "workingDir": task.working_dir})
                }
                None => {
                    mounts.push(json!({"name": "tools", "mountPath": TOOLS, "readOnly": true}));
                    json!({"command": [RUNNER, "worker", "runner"]})
                }
            };

        let millis = |cpu: u64| format!("{cpu}m");
        let limits = [
            ("cpu", spec.lanes.resources.limits.cpu.map(Quantity::millis).map(millis)),
            ("memory", shape.memory_limit.map(|bytes| bytes.to_string())),
        ];
        let devices =
            spec.lanes.extended_resources.iter().map(|(name, count)| (&**name, Some(count.to_string())));
        let limits: BTreeMap<_, _> =
            limits.into_iter().chain(devices).filter(|(_, limit)| limit.is_some()).collect();
        container["name"] = json!(lane_name(lane));
        container["image"] = json!(spec.lanes.image);
        container["env"] = json!(env);
        container["volumeMounts"] = json!(mounts);
        container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
        container["resources"] = json!({
            "requests": {"cpu": millis(shape.lane.cpu), "memory": shape.lane.memory.to_string()},
            "limits": limits,
        });
        container["securityContext"] = match self.restricted {
            true => {
                json!({"allowPrivilegeEscalation": false, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}})
            }
            false => json!({"allowPrivilegeEscalation": false}),
        };
        let (wanted, context) = (spec.lanes.security_context, &mut container["securityContext"]);
        (context["runAsUser"], context["runAsGroup"]) =
            (json!(wanted.run_as_user), json!(wanted.run_as_group));
        context["readOnlyRootFilesystem"] = json!(wanted.read_only_root_filesystem);
        container
    }
}

/// The kubelet expands `$(NAME)` and turns `$$` into `$`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::TaskBindingSpec;

    fn build(shape: Shape) -> Pod {
        let task = BoundTask { args: vec!["$(HOME) $$".into()], ..BoundTask::default() };
        let mut binding = TaskBinding::new("b", TaskBindingSpec { tasks: vec![task], ..Default::default() });
        binding.metadata.uid = Some("uid".into());
        let (stager, token) = (&Stager::default(), "MARKER".to_owned());
        Blueprint { binding: &binding, shape, stager, token, attempt: 1, restricted: false }.build().unwrap()
    }

    #[test]
    fn lanes_hold_no_token_and_share_nothing_that_they_can_write() {
        let shape = Shape { lanes: 2, ..Shape::default() };
        let pod = build(shape);
        assert_eq!(Shape::of(&pod), Some(shape));
        let lanes = &pod.spec.unwrap().containers[1..];
        assert!(!serde_json::to_string(lanes).unwrap().contains("MARKER"));
        let mounts = lanes.iter().flat_map(|lane| lane.volume_mounts.iter().flatten());
        let writable: Vec<_> =
            mounts.filter(|m| m.read_only.is_none()).map(|m| (&m.name, &m.sub_path)).collect();
        assert_eq!(writable.iter().collect::<std::collections::HashSet<_>>().len(), 8);
        assert_eq!(writable.len(), 8);
    }

    #[test]
    fn a_pod_that_claims_lanes_it_does_not_have_is_not_ours() {
        let mut pod = build(Shape { lanes: 1, ..Shape::default() });
        let claimed = serde_json::to_string(&Shape { lanes: u32::MAX, ..Shape::default() }).unwrap();
        pod.annotations_mut().insert(SHAPE.into(), claimed);
        assert_eq!(Shape::of(&pod), None);
    }

    #[test]
    fn an_unwrapped_task_keeps_its_entrypoint_and_its_dollars() {
        let spec =
            build(Shape { lanes: 1, only: Some(0), unwrapped: true, ..Shape::default() }).spec.unwrap();
        assert_eq!(spec.init_containers.unwrap().len(), 1);
        assert_eq!(spec.containers[1].command, None);
        assert_eq!(spec.containers[1].args, Some(vec!["$$(HOME) $$$$".into()]));
    }
}
