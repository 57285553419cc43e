//! Which pools can run each task, and why none can when that is so.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Context;
use crate::api::Quantity;
use crate::model::{DatasetId, Pool, PoolId, Problem, SiteId, SiteSet, TaskId};

/// Tasks that the same pools can run form a class, and most workflows have only a few.
#[derive(Default)]
pub struct Eligibility {
    pub classes: Vec<Class>,
    pub class_of: Vec<usize>,
}

pub struct Class {
    pub pools: Vec<PoolId>,
    pub has_pool: Vec<bool>,
    pub sites: SiteSet,
}

impl Eligibility {
    pub fn new(cx: &Context) -> Result<Self, String> {
        let problem = cx.problem;
        let origins = cx.origins();
        check_data_exists(cx, &origins)?;
        let mut sites = vec![SiteSet::default(); problem.tasks.len()];
        let working = SiteSet::from_fn(problem.sites.len(), |site| {
            cx.usable.contains(site) && !problem.sites[site].cordoned
        });
        for &task in &cx.tasks {
            sites[task] = with_room(cx, &origins, task, problem.tasks[task].sites.intersection(&working))?;
        }
        let eligibility = Self::classify(cx, &sites)?;
        let pairs = || cx.usable.iter().cartesian_product(cx.usable.iter().collect_vec());
        if pairs().all(|(from, to)| problem.link(from, to).price_per_gib.is_some()) {
            return Ok(eligibility);
        }
        cx.tasks.iter().for_each(|&task| sites[task] = eligibility.class(task).sites.clone());
        keep_connected(cx, &origins, &mut sites)?;
        Self::classify(cx, &sites)
    }

    pub fn class(&self, task: TaskId) -> &Class {
        &self.classes[self.class_of[task]]
    }

    fn classify(cx: &Context, sites: &[SiteSet]) -> Result<Self, String> {
        let problem = cx.problem;
        let sizes =
            |size: fn(&Pool) -> u64| problem.pools.iter().map(size).sorted_unstable().dedup().collect_vec();
        let sizes =
            [sizes(|pool| pool.cpu), sizes(|pool| pool.memory), sizes(|pool| pool.disk.unwrap_or(u64::MAX))];
        let (mut classes, mut class_of, mut known) = (Vec::new(), vec![0; sites.len()], FxHashMap::default());
        for &id in &cx.tasks {
            let (task, bytes) = (&problem.tasks[id], problem.footprint(id));
            let needs = [task.cpu, task.memory, bytes];
            let steps = [0, 1, 2].map(|kind| sizes[kind].partition_point(|&size| size < needs[kind]));
            class_of[id] = *known.entry((&sites[id], steps, &task.devices)).or_insert(classes.len());
            if class_of[id] == classes.len() {
                let can_run = |(pool, &limit): (&Pool, _)| {
                    limit > 0 && sites[id].contains(pool.site) && pool.fits(task, bytes)
                };
                let has_pool = problem.pools.iter().zip(&cx.limits).map(can_run).collect_vec();
                let pools = has_pool.iter().positions(|&has| has).collect_vec();
                if pools.is_empty() {
                    return Err(no_pool(cx, id));
                }
                let has_site = |site: SiteId| has_pool[problem.sites[site].pools.clone()].contains(&true);
                classes.push(Class {
                    sites: SiteSet::from_fn(problem.sites.len(), has_site),
                    pools,
                    has_pool,
                });
            }
        }
        Ok(Self { classes, class_of })
    }
}

fn check_data_exists(cx: &Context, origins: &[Vec<SiteId>]) -> Result<(), String> {
    for (id, data) in cx.problem.datasets.iter().enumerate() {
        let needed = cx.readers_left[id] > 0 || cx.to_deliver[id];
        let comes = cx.is_free(id) || data.producer.is_some_and(|task| cx.is_pending(task));
        let name = |site: SiteId| &cx.problem.sites[site].name;
        if needed && !comes && origins[id].is_empty() {
            return Err(match data.source_site() {
                Some(site) => format!(
                    "the source of dataset {:?} is in DataCenter {}, which is unavailable",
                    data.name,
                    name(site)
                ),
                None => format!("dataset {:?} is in no DataCenter that is available", data.name),
            });
        }
        if let Some(site) = cx.destination(id).filter(|&site| !cx.usable.contains(site)) {
            return Err(format!(
                "the destination of dataset {:?} is in DataCenter {}, which is unavailable",
                data.name,
                name(site)
            ));
        }
    }
    Ok(())
}

/// Those of `sites` whose stores are large enough for the inputs of `task`, and for its outputs.
fn with_room(cx: &Context, origins: &[Vec<SiteId>], id: TaskId, sites: SiteSet) -> Result<SiteSet, String> {
    let (problem, task) = (cx.problem, &cx.problem.tasks[id]);
    let needs = |site: SiteId| {
        let copied = task.inputs.iter().filter(|&&input| !origins[input].contains(&site));
        copied.map(|&input| cx.sizes[input]).sum::<f64>().max(cx.jobs[id].written)
    };
    let too_small = |site: SiteId| cx.capacities[site].is_some_and(|capacity| capacity < needs(site));
    let Some(small) = sites.iter().find(|&site| too_small(site)) else { return Ok(sites) };
    let large = SiteSet::from_fn(problem.sites.len(), |site| sites.contains(site) && !too_small(site));
    if large
        .iter()
        .any(|site| problem.pools[problem.sites[site].pools.clone()].iter().any(|pool| pool.fits(task, 0)))
    {
        return Ok(large);
    }
    let bytes = |bytes: f64| Quantity::from_bytes(bytes as u64);
    Err(format!(
        "task {:?} needs {} in the store of DataCenter {}, whose storage.capacity leaves {}, and it can run nowhere else",
        task.name,
        bytes(needs(small)),
        problem.sites[small].name,
        bytes(cx.capacities[small].unwrap_or_default()),
    ))
}

fn no_pool(cx: &Context, id: TaskId) -> String {
    let (problem, task, bytes) = (cx.problem, &cx.problem.tasks[id], cx.problem.footprint(id));
    let large_enough = problem
        .pools
        .iter()
        .enumerate()
        .filter(|(_, pool)| task.sites.contains(pool.site) && pool.fits(task, 0));
    let reasons = large_enough.map(|(index, pool)| {
        let site = &problem.sites[pool.site];
        match pool.disk.filter(|&disk| disk < bytes) {
            _ if !cx.usable.contains(pool.site) => format!("DataCenter {} is unavailable", site.name),
            _ if site.cordoned => format!("DataCenter {} is cordoned", site.name),
            Some(disk) => {
                let (bytes, disk) = (Quantity::from_bytes(bytes), Quantity::from_bytes(disk));
                format!(
                    "its datasets take {bytes}, and pool {} in {} has a disk of {disk}",
                    pool.name, site.name
                )
            }
            None if cx.limits[index] == 0 => {
                format!("maxInstances leaves no instance of pool {} in {}", pool.name, site.name)
            }
            None => format!("the storage.capacity of DataCenter {} is too small", site.name),
        }
    });
    format!("task {:?} fits no pool: {}", task.name, reasons.dedup().take(3).join("; "))
}

/// Drops the sites that a task's inputs cannot reach, or that its outputs cannot leave, for want of a price.
fn keep_connected(cx: &Context, origins: &[Vec<SiteId>], sites: &mut [SiteSet]) -> Result<(), String> {
    let problem = cx.problem;
    let narrowed = |sites: &SiteSet, keep: &dyn Fn(SiteId) -> bool| {
        Some(SiteSet::from_fn(problem.sites.len(), |site| sites.contains(site) && keep(site)))
            .filter(|sites| !sites.is_empty())
    };
    let connects = |dataset, from, to| from == to || cx.paths(dataset).cheapest(from, to).exists();
    let first = |sites: &SiteSet| sites.iter().next().unwrap_or_default();
    for &task in &cx.tasks {
        for &input in problem.tasks[task].inputs.iter().filter(|&&input| !cx.is_free(input)) {
            let holders = match problem.datasets[input].producer.filter(|&producer| cx.is_pending(producer)) {
                Some(producer) => sites[producer].iter().collect(),
                None => origins[input].clone(),
            };
            sites[task] = narrowed(&sites[task], &|to| holders.iter().any(|&from| connects(input, from, to)))
                .ok_or_else(|| no_way(problem, input, holders.first().copied(), first(&sites[task])))?;
        }
    }
    for &task in cx.tasks.iter().rev() {
        for &output in &problem.tasks[task].outputs {
            let destination = cx.destination(output);
            let destination = destination.map(|to| SiteSet::from_fn(problem.sites.len(), |site| site == to));
            for targets in cx
                .readers(output)
                .map(|reader| sites[reader].clone())
                .dedup()
                .chain(destination)
                .collect_vec()
            {
                sites[task] =
                    narrowed(&sites[task], &|from| targets.iter().any(|to| connects(output, from, to)))
                        .ok_or_else(|| no_way(problem, output, Some(first(&sites[task])), first(&targets)))?;
            }
        }
    }
    Ok(())
}

/// Says which price is missing for `dataset` to get from one site to another.
pub fn no_way(problem: &Problem, dataset: DatasetId, from: Option<SiteId>, to: SiteId) -> String {
    let (dataset, to) = (&problem.datasets[dataset].name, &problem.sites[to]);
    let Some(from) = from.map(|from| &problem.sites[from]) else {
        return format!("dataset {dataset:?} cannot reach DataCenter {}", to.name);
    };
    let price = if from.provider == to.provider { "interRegionPricePerGiB" } else { "egressPricePerGiB" };
    format!(
        "dataset {dataset:?} cannot be copied from {} to {}, as that link has no price: set spec.transfer.{price} of \
         CloudProvider {}, or pricePerGiB in spec.links of DataCenter {} (write 0 for free)",
        from.name, to.name, from.provider, from.name,
    )
}
