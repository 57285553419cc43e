//! What a pod's status says, cut down to what the agent acts on.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;

use super::pod::{self, Shape};
use super::room::Room;

/// How long an obstacle is waited out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hope {
    /// The pod's spec is at fault.
    None,
    /// An image, a Secret or an admission rule is, which someone may be about to fix.
    Some,
    /// The cluster is full or slow, which tends to pass by itself.
    Much,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub hope: Hope,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Container {
    #[default]
    Waiting,
    Running,
    Ended(Ending),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ending {
    pub code: i32,
    pub reason: String,
    /// The runtime's error, or the end of the log.
    pub message: String,
    pub milliseconds: i64,
}

impl Ending {
    pub const TIMEOUT: &str = "DeadlineExceeded";

    /// For a container that is about to be deleted because its time is up.
    pub fn timeout() -> Self {
        Self { code: 137, reason: Self::TIMEOUT.into(), ..Self::default() }
    }

    pub fn is_out_of_memory(&self) -> bool {
        self.reason == "OOMKilled" && self.code != 0
    }

    pub fn never_started(&self) -> bool {
        matches!(self.reason.as_str(), "StartError" | "ContainerCannotRun")
    }

    pub fn describe(&self, container: &str) -> String {
        let last_line = self.message.lines().last().unwrap_or_default();
        format!("container {container} ended with code {} ({}) {last_line}", self.code, self.reason)
            .trim()
            .into()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Health {
    pub name: String,
    pub uid: String,
    pub shape: Shape,
    /// In Unix milliseconds.
    pub created: i64,
    pub node: Option<String>,
    /// Why the pod can do no more.
    pub lost: Option<String>,
    pub obstacle: Option<Obstacle>,
    /// A stager has started, and should be heard from.
    pub staging: bool,
    /// It is the one that runs before an unwrapped task.
    pub staging_inputs: bool,
    pub lanes: Vec<Container>,
    /// The digest of the lanes' image.
    pub image: Option<String>,
    /// How many lanes have given their room back, on the word of the kubelet.
    pub shed: u32,
}

impl Health {
    /// What the pod holds of its instance.
    pub fn room(&self) -> Room {
        self.shape.lane.times(self.shape.lanes - self.shed)
    }

    /// Whether the pod has been able to run a task, and has not ended.
    pub fn is_up(&self) -> bool {
        let started = |lane: &Container| match lane {
            Container::Ended(ending) => !ending.never_started(),
            other => *other == Container::Running,
        };
        self.lost.is_none() && self.lanes.iter().any(started)
    }

    pub fn of(pod: &Pod) -> Option<Self> {
        let shape = Shape::of(pod)?;
        let status = pod.status.clone().unwrap_or_default();
        let containers = || status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
        let find = |name: &str| containers().find(|status| status.name == name);
        let named = |name: &str| find(name).map(state).unwrap_or_default();
        let is_shed = |lane: &u32| find(&pod::lane_name(*lane)).is_some_and(requests_nothing);
        let condition = |kind: &str, value: &str| {
            let mut conditions = status.conditions.iter().flatten();
            let found = conditions.find(|condition| condition.type_ == kind && condition.status == value)?;
            Some(sentence(&found.reason, &found.message))
        };

        let (inputs, stager) = (named(pod::INPUTS), named(pod::STAGER));
        let lost = match (&inputs, &stager) {
            _ if pod.metadata.deletion_timestamp.is_some() => Some("it was deleted".to_owned()),
            _ if status.phase.as_deref() == Some("Failed") && status.reason.is_some() => {
                Some(sentence(&status.reason, &status.message))
            }
            (Container::Ended(ending), _) if ending.code != 0 => Some(ending.describe(pod::INPUTS)),
            (_, Container::Ended(ending)) => Some(ending.describe(pod::STAGER)),
            _ => matches!(status.phase.as_deref(), Some("Failed" | "Succeeded"))
                .then(|| "it has ended".to_owned()),
        };
        let unschedulable =
            condition("PodScheduled", "False").map(|message| Obstacle { hope: Hope::Much, message });
        Some(Self {
            name: pod.name_any(),
            uid: pod.uid()?,
            shape,
            created: pod.creation_timestamp().map_or(0, |time| time.0.as_millisecond()),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()),
            lost: lost.map(|cause| condition("DisruptionTarget", "True").unwrap_or(cause)),
            obstacle: unschedulable.or_else(|| containers().find_map(obstacle)),
            staging: inputs == Container::Running || stager == Container::Running,
            staging_inputs: inputs == Container::Running,
            lanes: (0..shape.lanes).map(|lane| named(&pod::lane_name(lane))).collect(),
            image: find(&pod::lane_name(0)).and_then(super::image::digest),
            shed: (0..shape.lanes).filter(is_shed).count() as u32,
        })
    }
}

fn state(status: &ContainerStatus) -> Container {
    let state = status.state.clone().unwrap_or_default();
    let Some(ended) = state.terminated else {
        return if state.running.is_some() { Container::Running } else { Container::Waiting };
    };
    let times = ended.started_at.zip(ended.finished_at);
    Container::Ended(Ending {
        code: ended.exit_code,
        reason: ended.reason.unwrap_or_default(),
        message: ended.message.unwrap_or_default(),
        milliseconds: times.map_or(0, |(start, end)| end.0.as_millisecond() - start.0.as_millisecond()),
    })
}

fn requests_nothing(status: &ContainerStatus) -> bool {
    let requests = status.resources.as_ref().and_then(|resources| resources.requests.as_ref());
    let is_zero =
        |name| requests.and_then(|requests| requests.get(name)).is_some_and(|amount| amount.0 == "0");
    is_zero("cpu") && is_zero("memory")
}

fn obstacle(status: &ContainerStatus) -> Option<Obstacle> {
    let waiting = status.state.as_ref()?.waiting.as_ref()?;
    let hope = match waiting.reason.as_deref()? {
        "ContainerCreating" | "PodInitializing" => return None,
        "InvalidImageName" => Hope::None,
        _ => Hope::Some,
    };
    Some(Obstacle { hope, message: sentence(&waiting.reason, &waiting.message) })
}

fn sentence(reason: &Option<String>, message: &Option<String>) -> String {
    itertools::join(reason.iter().chain(message), ": ")
}

impl Obstacle {
    /// Why the API server would not create a pod.
    pub fn refusal(error: &kube::Error) -> Self {
        let (hope, message) = match error {
            // An admission policy or webhook may answer 422 too, but can change its mind.
            kube::Error::Api(status) if status.code == 422 && status.message.contains(" is invalid") => {
                (Hope::None, status.message.clone())
            }
            kube::Error::Api(status) if !is_passing(status.code, &status.message) => {
                (Hope::Some, status.message.clone())
            }
            kube::Error::Api(status) => (Hope::Much, status.message.clone()),
            other => (Hope::Much, other.to_string()),
        };
        Self { hope, message: format!("cannot create a pod: {message}") }
    }
}

/// Whether a refusal says that the API server is overloaded or restarting, or that the namespace is full, or so
/// new that the cluster's controllers have yet to get to it.
fn is_passing(code: u16, message: &str) -> bool {
    let of_namespace = ["exceeded quota", "status unknown for quota", "error looking up service account"];
    code == 429
        || (code >= 500 && !message.contains("webhook"))
        || of_namespace.iter().any(|sign| message.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_control_plane_is_waited_for_longer_than_a_rule() {
        assert!(is_passing(403, "error looking up service account n/default: serviceaccount not found"));
        assert!(is_passing(503, "the server is shutting down"));
        assert!(!is_passing(500, "failed calling webhook") && !is_passing(403, "denied request"));
    }
}
