//! A Workflow and the clouds that it may use, validated once so that later code can trust them.

use super::cloud::Cloud;
use super::graph::Graph;
use super::invalid::Subject;
use super::{DatasetId, Invalid, Link, Pool, Site, SiteId, SiteSet, TaskId, placement};
use crate::api::{CloudProvider, DataCenter, ExtendedResources, Goal, WorkflowSpec};

/// The seconds that a task is taken to need when it states no `runtime`.
pub const DEFAULT_RUNTIME: f64 = 60.0;
/// The bytes that a dataset is taken to have when it states no `size`.
pub const DEFAULT_SIZE: u64 = 16 << 20;

/// Everything that a planner needs to know.
///
/// The goal, sizes, runtimes and link speeds may be overwritten before planning: the planner derives
/// nothing from them in advance.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub namespace: String,
    pub name: String,
    pub goal: Goal,
    /// Every DataCenter, by name.
    pub sites: Vec<Site>,
    /// By site, then as written.
    pub pools: Vec<Pool>,
    /// As written.
    pub tasks: Vec<Task>,
    /// The declared ones as written, then the others by first mention.
    pub datasets: Vec<Dataset>,
    /// All tasks, each after its parents. Of those that could come next, the lowest does.
    pub order: Vec<TaskId>,
    links: Vec<Link>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub name: String,
    /// In seconds at speed 1, without staging.
    pub runtime: f64,
    /// Whether `runtime` is only [`DEFAULT_RUNTIME`].
    pub guessed: bool,
    /// In thousandths.
    pub cpu: u64,
    pub memory: u64,
    pub devices: ExtendedResources,
    pub deterministic: bool,
    pub inputs: Vec<DatasetId>,
    pub outputs: Vec<DatasetId>,
    pub after: Vec<TaskId>,
    /// The producers of `inputs` and the tasks in `after`, in rising order.
    pub parents: Vec<TaskId>,
    /// The tasks that have this one as a parent, in rising order.
    pub children: Vec<TaskId>,
    /// The sites that may hold all its inputs and outputs.
    pub sites: SiteSet,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dataset {
    pub name: String,
    pub size: u64,
    /// Whether `size` is only [`DEFAULT_SIZE`].
    pub guessed: bool,
    pub producer: Option<TaskId>,
    /// In rising order.
    pub readers: Vec<TaskId>,
    pub source: Option<Endpoint>,
    pub destination: Option<Endpoint>,
    /// The sites that may hold it, given pins, residency and the namespace.
    pub sites: SiteSet,
}

/// Where a source lies or a result is delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub site: SiteId,
    /// The full URL of the object or prefix, if the Workflow gives a `path` or a `url`.
    pub url: Option<String>,
    /// Whether a destination may replace what is there.
    pub overwrite: bool,
}

impl Dataset {
    /// Whether it is an output that outlives the run: one with a destination, or one that no task reads.
    pub fn is_result(&self) -> bool {
        self.producer.is_some() && (self.destination.is_some() || self.readers.is_empty())
    }

    pub fn source_site(&self) -> Option<SiteId> {
        self.source.as_ref().map(|source| source.site)
    }

    pub fn destination_site(&self) -> Option<SiteId> {
        self.destination.as_ref().map(|destination| destination.site)
    }

    /// Replaces the size with one that was looked up or measured.
    pub fn set_size(&mut self, bytes: u64) {
        (self.size, self.guessed) = (bytes, false);
    }
}

impl Task {
    /// The datasets that it reads, then those that it writes.
    pub fn datasets(&self) -> impl Iterator<Item = DatasetId> + '_ {
        self.inputs.iter().chain(&self.outputs).copied()
    }
}

/// Makes the checks of an expanded Workflow that need no DataCenters, and refuses one that cannot be run.
pub fn check_workflow(spec: &WorkflowSpec, name: &str) -> Result<(), Invalid> {
    let subject = Subject::new("Workflow", name);
    check_goal(&subject, spec)?;
    check_runnable(&subject, spec, &Graph::new(&subject, spec)?.datasets)
}

fn check_goal(subject: &Subject, spec: &WorkflowSpec) -> Result<(), Invalid> {
    subject.price("spec.goal.budget", spec.goal.budget)?;
    subject.within("spec.goal.reliability", spec.goal.reliability, 0.0, 1.0)
}

fn check_runnable(subject: &Subject, spec: &WorkflowSpec, datasets: &[Dataset]) -> Result<(), Invalid> {
    if let Some(task) = spec.tasks.iter().find(|task| task.image.as_deref().is_none_or(str::is_empty)) {
        return Err(subject.entry("tasks", &task.name, "image", "a task needs an image to run"));
    }
    for task in &spec.tasks {
        super::packing::check_size(task)
            .map_err(|cause| subject.entry("tasks", &task.name, "inputs", cause))?;
    }
    // Every dataset that no task writes has an entry, and those come first.
    let entries = spec.datasets.iter().zip(datasets);
    entries.filter(|(_, data)| data.producer.is_none() && !data.readers.is_empty()).try_for_each(
        |(entry, _)| {
            let cause = match &entry.source {
                None => "no task writes this input, so it needs a source",
                Some(source) if source.path.is_none() && source.url.is_none() => {
                    "a source needs a path or a url"
                }
                Some(_) => return Ok(()),
            };
            Err(subject.entry("datasets", &entry.name, "source", cause))
        },
    )
}

impl Problem {
    /// Makes every check that needs no cluster and does not depend on how far a run has come. The planner
    /// makes the rest: cordons, disks, capacity and missing link prices.
    pub fn new(
        providers: &[CloudProvider],
        data_centers: &[DataCenter],
        spec: &WorkflowSpec,
        namespace: &str,
        name: &str,
    ) -> Result<Self, Invalid> {
        let Cloud { centers, sites, pools, links } = Cloud::new(providers, data_centers, namespace)?;
        let subject = Subject::new("Workflow", name);
        check_goal(&subject, spec)?;
        let Graph { tasks, datasets, order } = Graph::new(&subject, spec)?;
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        let mut problem =
            Self { namespace, name, goal: spec.goal, sites, pools, tasks, datasets, order, links };
        placement::resolve(&mut problem, &subject, &centers, spec)?;
        Ok(problem)
    }

    /// Refuses what can be planned but not run: a task with no image, or an input that lies nowhere.
    pub fn check_runnable(&self, spec: &WorkflowSpec) -> Result<(), Invalid> {
        check_runnable(&Subject::new("Workflow", &self.name), spec, &self.datasets)
    }

    pub fn link(&self, from: SiteId, to: SiteId) -> &Link {
        &self.links[from * self.sites.len() + to]
    }

    pub fn link_mut(&mut self, from: SiteId, to: SiteId) -> &mut Link {
        &mut self.links[from * self.sites.len() + to]
    }

    /// The speed of a copy that has both uplinks to itself, in bytes per second.
    pub fn copy_speed(&self, from: SiteId, to: SiteId) -> f64 {
        self.link(from, to).speed.min(self.sites[from].uplink_speed).min(self.sites[to].uplink_speed)
    }

    pub fn site_named(&self, name: &str) -> Option<SiteId> {
        self.sites.binary_search_by(|site| site.name.as_str().cmp(name)).ok()
    }

    /// The bytes of a task's inputs and outputs together.
    pub fn footprint(&self, task: TaskId) -> u64 {
        self.tasks[task].datasets().fold(0, |sum, dataset| sum.saturating_add(self.datasets[dataset].size))
    }

    /// The names of `sites`, for a message.
    pub fn site_names(&self, sites: &SiteSet) -> String {
        const SHOWN: usize = 5;
        let names: Vec<_> = sites.iter().map(|site| self.sites[site].name.as_str()).collect();
        match names.len() {
            0 => "no DataCenter".to_owned(),
            1..=SHOWN => names.join(", "),
            all => format!("{} and {} more", names[..SHOWN].join(", "), all - SHOWN),
        }
    }
}
