//! Where data lies and where it may go: sources, destinations, grants, pins and residency.

use itertools::Itertools;
use kube::ResourceExt;

use super::invalid::Subject;
use super::location;
use super::{DatasetId, Endpoint, Invalid, Problem, SiteSet, Stores, TaskId};
use crate::api::{self, DataCenter, Quantity, Residency, WorkflowSpec};

/// Fills in the endpoints and permitted sites of every dataset and task.
pub(super) fn resolve(
    problem: &mut Problem,
    subject: &Subject,
    centers: &[&DataCenter],
    spec: &WorkflowSpec,
) -> Result<(), Invalid> {
    let open = SiteSet::from_fn(centers.len(), |site| problem.sites[site].open);
    let stores = Stores::new(centers.to_vec(), &problem.namespace);
    let mut resolver = Resolver { problem, subject, centers, stores, spec, open };
    for (id, entry) in spec.datasets.iter().enumerate() {
        resolver.locate(id, entry)?;
    }
    resolver.check_overlaps()?;
    resolver.restrict_datasets()?;
    (0..spec.tasks.len()).try_for_each(|task| resolver.restrict_task(task))
}

struct Resolver<'a> {
    problem: &'a mut Problem,
    subject: &'a Subject,
    centers: &'a [&'a DataCenter],
    stores: Stores<'a>,
    spec: &'a WorkflowSpec,
    /// The sites that the namespace may use.
    open: SiteSet,
}

impl Resolver<'_> {
    fn invalid(&self, dataset: DatasetId, field: &str, cause: String) -> Invalid {
        self.subject.entry("datasets", &self.problem.datasets[dataset].name, field, cause)
    }

    fn locate(&mut self, id: DatasetId, entry: &api::Dataset) -> Result<(), Invalid> {
        if let Some(api::Source { data_center, path, url }) = &entry.source {
            let endpoint = (self.stores.endpoint(data_center, path.as_deref(), url.as_deref(), false))
                .map_err(|(field, cause)| self.invalid(id, &format!("source.{field}"), cause))?;
            self.problem.datasets[id].source = Some(endpoint);
        }
        if let Some(api::Destination { data_center, path, url, overwrite }) = &entry.destination {
            let endpoint = (self.stores.endpoint(data_center, path.as_deref(), url.as_deref(), true))
                .map_err(|(field, cause)| self.invalid(id, &format!("destination.{field}"), cause))?;
            self.problem.datasets[id].destination = Some(Endpoint { overwrite: *overwrite, ..endpoint });
        }
        Ok(())
    }

    /// In order of segments, a prefix comes just before all that lies under it, so one pass finds overlaps.
    fn check_overlaps(&self) -> Result<(), Invalid> {
        let datasets = &self.problem.datasets;
        let places = datasets.iter().enumerate().filter_map(|(id, data)| {
            let endpoint = data.source.as_ref().or(data.destination.as_ref())?;
            Some((self.stores.store(endpoint.site), endpoint.url.as_deref()?.trim_end_matches('/'), id))
        });
        let mut outermost = None;
        for (store, url, id) in
            places.sorted_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.split('/').cmp(b.1.split('/'))))
        {
            let Some((_, _, outer)) =
                outermost.filter(|&(at, prefix, _)| at == store && location::contains(prefix, url))
            else {
                outermost = Some((store, url, id));
                continue;
            };
            let (written, other) = if datasets[id].destination.is_some() { (id, outer) } else { (outer, id) };
            if datasets[written].destination.is_some() {
                let kind = if datasets[other].source.is_some() { "source" } else { "destination" };
                let cause =
                    format!("it overlaps the {kind} of dataset {:?}, at {url:?}", datasets[other].name);
                return Err(self.invalid(written, "destination", cause));
            }
        }
        Ok(())
    }

    fn matching(&self, residency: &Residency) -> SiteSet {
        SiteSet::from_fn(self.centers.len(), |site| {
            let labels = self.centers[site].labels();
            self.open.contains(site)
                && residency.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
        })
    }

    fn stated(&self, dataset: DatasetId) -> Option<SiteSet> {
        Some(self.matching(self.spec.datasets.get(dataset)?.residency.as_ref()?))
    }

    /// The residency of an input: its own, and that of every grant that it touches.
    fn residency_of_input(&self, dataset: DatasetId) -> SiteSet {
        let stated = self.stated(dataset).unwrap_or_else(|| self.open.clone());
        let Some(Endpoint { site, url: Some(url), .. }) = &self.problem.datasets[dataset].source else {
            return stated;
        };
        self.stores
            .residencies(*site, url)
            .fold(stated, |sites, residency| sites.intersection(&self.matching(residency)))
    }

    fn restrict_datasets(&mut self) -> Result<(), Invalid> {
        let problem = &*self.problem;
        let mut residency = (0..problem.datasets.len()).map(|id| self.residency_of_input(id)).collect_vec();
        for task in problem.order.iter().map(|&task| &problem.tasks[task]) {
            let inherited = task
                .inputs
                .iter()
                .fold(self.open.clone(), |sites, &input| sites.intersection(&residency[input]));
            for &output in &task.outputs {
                if self.spec.datasets.get(output).is_none_or(|entry| entry.residency.is_none()) {
                    residency[output] = inherited.clone();
                }
            }
        }
        for (id, mut sites) in residency.into_iter().enumerate() {
            let data = &self.problem.datasets[id];
            let home = data.source_site().or(data.destination_site());
            if let Some(home) = home.filter(|&home| !sites.contains(home)) {
                let (field, rule) = match data.source {
                    Some(_) => ("source", "its residency"),
                    None => ("destination", "its residency, stated or inherited from its task's inputs,"),
                };
                let (allowed, home) = (self.problem.site_names(&sites), &self.problem.sites[home].name);
                return Err(self.invalid(id, field, format!("{rule} allows {allowed}, and not {home}")));
            }
            if self.spec.datasets.get(id).is_some_and(|entry| entry.pinned) {
                let homeless =
                    || self.invalid(id, "pinned", "needs a source or a destination to be pinned to".into());
                let home = home.ok_or_else(homeless)?;
                sites = SiteSet::from_fn(self.centers.len(), |site| site == home);
            }
            self.problem.datasets[id].sites = sites;
        }
        Ok(())
    }

    fn restrict_task(&mut self, id: TaskId) -> Result<(), Invalid> {
        let problem = &*self.problem;
        let task = &problem.tasks[id];
        let invalid = |field, cause: String| Err(self.subject.entry("tasks", &task.name, field, cause));
        if self.open.is_empty() {
            return invalid(
                "resources",
                format!("it fits no pool: no DataCenter is open to namespace {}", problem.namespace),
            );
        }
        let mut sites = self.open.clone();
        let mut limits = Vec::new();
        if let Some(selector) = &self.spec.tasks[id].data_center_selector {
            sites = self.matching(selector);
            if sites.is_empty() {
                let labels =
                    selector.match_labels.iter().map(|(key, value)| format!("{key}={value}")).join(", ");
                let cause =
                    format!("no DataCenter that is open to namespace {} has {labels}", problem.namespace);
                return invalid("dataCenterSelector", cause);
            }
            limits.push(format!("dataCenterSelector allows {}", problem.site_names(&sites)));
        }
        for data in task.datasets().map(|dataset| &problem.datasets[dataset]) {
            if !sites.is_subset(&data.sites) {
                sites = sites.intersection(&data.sites);
                limits.push(format!("{:?} may be in {}", data.name, problem.site_names(&data.sites)));
            }
        }
        let limits = limits.join("; ");
        if sites.is_empty() {
            return invalid(
                "inputs",
                format!("pins or residency conflict, so that no DataCenter may hold all its data: {limits}"),
            );
        }
        let pools = || sites.iter().flat_map(|site| &problem.pools[problem.sites[site].pools.clone()]);
        let has_devices = |pool: &&super::Pool| pool.device_share(task) <= api::ALL_DEVICES;
        if !task.devices.is_empty() && !pools().any(|pool| has_devices(&pool)) {
            let devices = task.devices.iter().map(|(name, count)| format!("{count} of {name}")).join(" and ");
            let cause = format!("it fits no pool: none in {} has {devices}", problem.site_names(&sites));
            return invalid("extendedResources", cause);
        }
        if !pools().any(|pool| pool.fits(task, 0)) {
            let size = |cpu, memory| {
                format!("{} CPUs and {} of memory", Quantity::from_millis(cpu), Quantity::from_bytes(memory))
            };
            let offer =
                match pools().filter(has_devices).max_by_key(|pool| (pool.cpu.min(task.cpu), pool.memory)) {
                    Some(pool) => format!(
                        "the nearest, {} in {}, has {}",
                        pool.name,
                        problem.sites[pool.site].name,
                        size(pool.cpu, pool.memory)
                    ),
                    None => format!("there is none in {}", problem.site_names(&sites)),
                };
            let why = if limits.is_empty() { limits } else { format!(" (by pins and residency, {limits})") };
            return invalid(
                "resources",
                format!("it fits no pool: it needs {}, and {offer}{why}", size(task.cpu, task.memory)),
            );
        }
        self.problem.tasks[id].sites = sites;
        Ok(())
    }
}
