//! Writes a batch out as the object that an agent acts on.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::Run;
use super::batch::{Batch, Item, Placement, Work};
use super::progress::{Home, TaskState};
use crate::api::{
    self, BoundInstance, BoundTask, DatasetReplica, DatasetReplicaSpec, Duration, EnvSource, EnvVar,
    ImageCheck, KeyRef, Lanes, LocalRef, Mount, Quantity, ReplicaItem, ResourceAmounts, Resources, Role,
    RunRef, TaskBinding, TaskBindingSpec, labels,
};
use crate::model::{DatasetId, SiteId, location};

const NAME_LENGTH: usize = 24;
const HASH_LENGTH: usize = 12;

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "it travels in a box")]
pub enum BatchObject {
    Tasks(TaskBinding),
    Datasets(DatasetReplica),
}

impl BatchObject {
    pub fn name(&self) -> String {
        match self {
            Self::Tasks(binding) => binding.name_any(),
            Self::Datasets(replica) => replica.name_any(),
        }
    }
}

/// A Secret that a binding's pods need in the member cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct SecretCopy {
    pub name: String,
    pub origin: SecretOrigin,
}

/// What to copy from the Workflow's namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum SecretOrigin {
    /// One key, which keeps its name.
    SecretKey(KeyRef),
    ConfigMapKey(KeyRef),
    /// A whole Secret, with which to pull an image.
    PullSecret(String),
}

impl SecretOrigin {
    /// All that a task names.
    pub fn of(task: &api::Task) -> impl Iterator<Item = Self> {
        let keys = references(task).map(|(_, key, secret)| match secret {
            true => Self::SecretKey(key.clone()),
            false => Self::ConfigMapKey(key.clone()),
        });
        keys.chain(task.image_pull_secrets.iter().map(|secret| Self::PullSecret(secret.name.clone())))
    }
}

/// A task's variables that come from elsewhere: the name, the key, and whether that is a Secret's.
pub(super) fn references(task: &api::Task) -> impl Iterator<Item = (&str, &KeyRef, bool)> {
    task.env.iter().filter_map(|variable| {
        let EnvSource { secret_key_ref, config_map_key_ref, .. } = variable.value_from.as_ref()?;
        Some((
            &*variable.name,
            secret_key_ref.as_ref().or(config_map_key_ref.as_ref())?,
            secret_key_ref.is_some(),
        ))
    })
}

impl Run {
    fn run_hash(&self) -> String {
        blake3::hash(self.record.identity.run.as_bytes()).to_hex()[..HASH_LENGTH].to_owned()
    }

    pub(super) fn batch_name(&self, index: usize) -> String {
        let name: String = self.record.identity.name.chars().take(NAME_LENGTH).collect();
        format!("{}-{}-{index}", name.replace('.', "-"), self.run_hash())
    }

    /// Where a source lies, or where a result is delivered at `site`.
    pub(super) fn url_of(&self, dataset: DatasetId, site: SiteId) -> String {
        let data = &self.problem.datasets[dataset];
        let stated =
            data.source.as_ref().or(data.destination.as_ref()).and_then(|endpoint| endpoint.url.clone());
        stated.unwrap_or_else(|| {
            let super::Identity { namespace, name, .. } = &self.record.identity;
            let path = format!("{namespace}/results/{name}/{}/{}", self.run_hash(), data.name);
            location::join(&self.record.cloud.data_centers[site].spec.storage.url, &path)
        })
    }

    /// The Secrets that this hub or an earlier one may have copied, with their sites.
    pub fn copied_secrets(&self) -> impl Iterator<Item = (SiteId, String)> {
        let batches = self.record.batches.iter().enumerate();
        batches
            .flat_map(|(index, batch)| self.secrets_of(index).into_iter().map(|copy| (batch.site, copy.name)))
    }

    pub(super) fn secrets_of(&self, index: usize) -> Vec<SecretCopy> {
        let batch = &self.record.batches[index];
        let task = batch.pods().map(|_| &self.record.spec.tasks[self.model_task(batch)]);
        let name = |place: usize| format!("{}-{place}", self.batch_name(index));
        task.into_iter()
            .flat_map(SecretOrigin::of)
            .enumerate()
            .map(|(place, origin)| SecretCopy { name: name(place), origin })
            .collect()
    }

    pub(super) fn render(&self, index: usize) -> BatchObject {
        let (batch, identity) = (&self.record.batches[index], &self.record.identity);
        let marks = [
            (labels::RUN, identity.run.clone()),
            (labels::TENANT, identity.namespace.clone()),
            (labels::WORKFLOW, labels::shorten(&identity.name)),
        ];
        let metadata = ObjectMeta {
            name: Some(self.batch_name(index)),
            labels: Some(marks.map(|(key, value)| (key.to_owned(), value)).into()),
            finalizers: Some(vec![labels::FINALIZER.to_owned()]),
            ..ObjectMeta::default()
        };
        let run = RunRef {
            uid: identity.run.clone(),
            namespace: identity.namespace.clone(),
            workflow: identity.name.clone(),
            data_center: self.problem.sites[batch.site].name.clone(),
            store: (&self.record.cloud.data_centers[batch.site].spec.storage).into(),
        };
        let orders = batch.orders.clone();
        let (role, peer) = match &batch.work {
            Work::Tasks(placement) | Work::Image(placement) => {
                let (instance, lanes) = (self.instance(placement), self.lanes(index, placement));
                let tasks = batch.items.iter().map(|item| match batch.work {
                    Work::Image(_) => BoundTask { id: item.id, ..BoundTask::default() },
                    _ => self.bound_task(batch, placement, item),
                });
                let spec = TaskBindingSpec { run, instance, lanes, tasks: tasks.collect(), orders };
                return BatchObject::Tasks(TaskBinding { metadata, spec, status: None });
            }
            Work::Source => (Role::Source, None),
            Work::Offer => (Role::Offer, Some(self.record.batches[index + 1].site)),
            Work::Copy { from } => (Role::Copy, Some(*from)),
            Work::Result => (Role::Result, None),
            Work::Loan { .. } => (Role::Loan, None),
        };
        let (lender, lent_ids) = match &batch.work {
            Work::Loan { lender, ids } => (Some(lender.clone()), &ids[..]),
            _ => (None, &[][..]),
        };
        let datasets = batch.items.iter().enumerate().map(|(position, item)| {
            let data = &self.problem.datasets[item.index()];
            // The agent knows what an earlier attempt of this run wrote, and replaces that unasked.
            let allowed = data.destination.as_ref().is_some_and(|destination| destination.overwrite);
            ReplicaItem {
                id: item.id,
                name: data.name.clone(),
                url: matches!(role, Role::Source | Role::Result)
                    .then(|| self.url_of(item.index(), batch.site)),
                overwrite: role == Role::Result && allowed,
                lent_as: lent_ids.get(position).copied(),
            }
        });
        let (datasets, peer) = (datasets.collect(), peer.map(|site| self.problem.sites[site].name.clone()));
        let spec = DatasetReplicaSpec { run, role, peer, lender, datasets, orders };
        BatchObject::Datasets(DatasetReplica { metadata, spec, status: None })
    }

    fn instance(&self, placement: &Placement) -> BoundInstance {
        let (index, place) = placement.slot;
        let pool = &self.problem.pools[index];
        let spec = &self.record.cloud.data_centers[pool.site].spec.pools
            [index - self.problem.sites[pool.site].pools.start];
        BoundInstance {
            name: format!("p{index}-{place}"),
            pool: pool.name.clone(),
            cpu: Quantity::from_millis(pool.cpu),
            memory: Quantity::from_bytes(pool.memory),
            extended_resources: pool.devices.clone(),
            disk: pool.disk.map(Quantity::from_bytes),
            startup_time: spec.startup_time,
            patience: Some(Duration::rounded(placement.patience)),
            node_selector: spec.node_selector.clone(),
            tolerations: spec.tolerations.clone(),
            pod_annotations: spec.pod_annotations.clone(),
        }
    }

    fn lanes(&self, index: usize, placement: &Placement) -> Lanes {
        let batch = &self.record.batches[index];
        let first = self.model_task(batch);
        let (task, mut copies) = (&self.record.spec.tasks[first], self.secrets_of(index).into_iter());
        let env = references(task).zip(copies.by_ref()).map(|((name, key, _), copy)| {
            let secret_key_ref = Some(KeyRef { name: copy.name, key: key.key.clone() });
            let value_from = Some(EnvSource { secret_key_ref, ..EnvSource::default() });
            EnvVar { name: name.to_owned(), value: None, value_from }
        });
        let requests = ResourceAmounts {
            cpu: Some(Quantity::from_millis(self.problem.tasks[first].cpu)),
            memory: Some(Quantity::from_bytes(placement.memory)),
        };
        Lanes {
            count: placement.lanes,
            image: task.image.clone().unwrap_or_default(),
            resources: Resources { requests, limits: task.resources.limits },
            extended_resources: self.problem.tasks[first].devices.clone(),
            scratch: batch.placement().and_then(|placement| self.scratch(batch, placement)),
            security_context: task.security_context.unwrap_or_default(),
            env: env.collect(),
            image_pull_secrets: copies.map(|copy| LocalRef { name: copy.name }).collect(),
            isolate: task.is_isolated(),
            image_check: match batch.work {
                Work::Image(_) => Some(ImageCheck::LookUp),
                _ => batch
                    .items
                    .iter()
                    .any(|item| self.needs_digest(item.index()))
                    .then_some(ImageCheck::Report),
            },
        }
    }

    /// Guesses are left out, since a request that no node can meet would stop a task that might have fitted.
    fn scratch(&self, batch: &Batch, placement: &Placement) -> Option<Quantity> {
        let known = |item: &Item| {
            let datasets =
                self.problem.tasks[item.index()].datasets().map(|data| &self.problem.datasets[data]);
            datasets.filter(|data| !data.guessed).fold(0, |sum: u64, data| sum.saturating_add(data.size))
        };
        let disk = self.problem.pools[placement.slot.0].disk.unwrap_or(u64::MAX);
        batch
            .items
            .iter()
            .map(known)
            .max()
            .filter(|&bytes| bytes > 0)
            .map(|bytes| Quantity::from_bytes(bytes.min(disk)))
    }

    fn bound_task(&self, batch: &Batch, placement: &Placement, item: &Item) -> BoundTask {
        let (spec, task) = (&self.record.spec.tasks[item.index()], &self.problem.tasks[item.index()]);
        let mounts = |datasets: &[DatasetId]| {
            let mount = |&dataset: &DatasetId| Mount {
                id: self.record.dataset_id(&self.problem, dataset),
                name: self.problem.datasets[dataset].name.clone(),
            };
            datasets.iter().map(mount).collect()
        };
        let mut outputs: Vec<Mount> = mounts(&task.outputs);
        if spec.command == api::SPLIT {
            outputs.iter_mut().zip(0..).for_each(|(output, place)| output.name = u32::to_string(&place));
        }
        // The others are done already, or the task is held until they are.
        let after = task.after.iter().filter(|&&other| {
            self.progress.tasks[other] != TaskState::Succeeded
                && self.progress.homes[other] == Home::One(batch.site)
        });
        let plain = spec.env.iter().filter(|variable| variable.value_from.is_none());
        let env: BTreeMap<_, _> = plain
            .map(|variable| (variable.name.clone(), variable.value.clone().unwrap_or_default()))
            .collect();
        BoundTask {
            id: item.id,
            name: spec.name.clone(),
            rank: item.rank(),
            runtime: (!task.guessed)
                .then(|| Duration::rounded(task.runtime / self.problem.pools[placement.slot.0].speed)),
            command: spec.command.clone(),
            args: spec.args.clone(),
            env,
            working_dir: spec.working_dir.clone(),
            inputs: mounts(&task.inputs),
            outputs,
            lists: self.record.patterns_of(item.index()),
            paths: spec.paths.clone(),
            values: spec.values().map(|(name, input)| (name.clone(), input.clone())).collect(),
            after: after.map(|&other| self.record.task_id(other)).collect(),
            retries: spec.retries.unwrap_or_default(),
            timeout: spec.timeout,
        }
    }
}
