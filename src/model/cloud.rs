//! Sites, pools and links, made from CloudProviders and DataCenters.

use std::ops::Range;

use itertools::Itertools;
use kube::ResourceExt;

use super::invalid::{Subject, unknown};
use super::{Invalid, PoolId, SiteId, Task, Weibull, location};
use crate::api::{self, CloudProvider, CloudProviderSpec, DataCenter, Failures};

const DEFAULT_MBPS: f64 = 1000.0;
pub const BYTES_PER_MEGABIT: f64 = 1e6 / 8.0;

/// A DataCenter. Speeds are in bytes per second, and infinite where there is no limit.
#[derive(Clone, Debug, PartialEq)]
pub struct Site {
    pub name: String,
    pub provider: String,
    pub pools: Range<PoolId>,
    /// Whether the Workflow's namespace may use the site at all.
    pub open: bool,
    /// No new task is planned here, as the site is cordoned or being drained.
    pub cordoned: bool,
    pub capacity: Option<u64>,
    pub price_per_gib_month: f64,
    /// Between the store and an instance.
    pub staging_speed: f64,
    /// Of all copies together, each way.
    pub uplink_speed: f64,
}

/// A pool, with its instance type and its provider's billing filled in. Times are in seconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub name: String,
    pub site: SiteId,
    pub max_instances: u32,
    /// In thousandths.
    pub cpu: u64,
    pub memory: u64,
    pub devices: api::ExtendedResources,
    pub disk: Option<u64>,
    pub speed: f64,
    pub price_per_hour: f64,
    pub failures: Option<Weibull>,
    pub startup: f64,
    pub idle: f64,
    pub increment: f64,
    pub minimum: f64,
}

/// One direction between two sites.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// Of one copy, in bytes per second.
    pub speed: f64,
    /// Nothing is copied over a link that has none.
    pub price_per_gib: Option<f64>,
}

impl Pool {
    /// Whether one instance can run `task`, whose inputs and outputs take `bytes`.
    pub fn fits(&self, task: &Task, bytes: u64) -> bool {
        task.cpu <= self.cpu
            && task.memory <= self.memory
            && self.device_share(task) <= api::ALL_DEVICES
            && self.disk.is_none_or(|disk| bytes <= disk)
    }

    pub fn device_share(&self, task: &Task) -> u64 {
        api::device_share(&task.devices, &self.devices)
    }
}

/// Checks a CloudProvider on its own.
pub fn check_provider(provider: &CloudProvider) -> Result<(), Invalid> {
    let (subject, spec) = (Subject::new("CloudProvider", provider.name_any()), &provider.spec);
    if spec.billing.increment.is_some_and(|increment| increment.seconds() < 1e-3) {
        return Err(subject.invalid("spec.billing.increment", "must be at least 1ms"));
    }
    subject.price("spec.storagePricePerGiBMonth", Some(spec.storage_price_per_gib_month))?;
    subject.price("spec.transfer.interRegionPricePerGiB", spec.transfer.inter_region_price_per_gib)?;
    subject.price("spec.transfer.egressPricePerGiB", spec.transfer.egress_price_per_gib)?;
    subject.price("spec.transfer.ingressPricePerGiB", Some(spec.transfer.ingress_price_per_gib))?;
    check_unique(&subject, "spec.instanceTypes", spec.instance_types.iter().map(|kind| kind.name.as_str()))?;
    spec.instance_types.iter().try_for_each(|kind| {
        let field = format!("spec.instanceTypes[{:?}]", kind.name);
        check_machine(&subject, &field, kind.speed, Some(kind.price_per_hour), kind.failures)
    })
}

/// Checks a DataCenter against the `providers`, which must be valid. A link may name any site.
pub fn check_data_center(center: &DataCenter, providers: &[CloudProvider]) -> Result<(), Invalid> {
    let (subject, spec) = (Subject::new("DataCenter", center.name_any()), &center.spec);
    let provider = provider_of(center, providers)?;
    location::check_url(&spec.storage.url).map_err(|cause| subject.invalid("spec.storage.url", cause))?;
    for (index, grant) in spec.storage.grants.iter().enumerate() {
        location::check_url(&grant.url)
            .map_err(|cause| subject.invalid(format!("spec.storage.grants[{index}].url"), cause))?;
    }
    subject.rate("spec.storage.bandwidthMbps", spec.storage.bandwidth_mbps)?;
    subject.price("spec.storage.pricePerGiBMonth", spec.storage.price_per_gib_month)?;
    subject.rate("spec.bandwidthMbps", spec.bandwidth_mbps)?;
    subject.rate("spec.uplinkMbps", spec.uplink_mbps)?;
    check_unique(&subject, "spec.links", spec.links.iter().map(|link| link.to.as_str()))?;
    for link in &spec.links {
        subject.rate(format_args!("spec.links[{:?}].bandwidthMbps", link.to), link.bandwidth_mbps)?;
        subject.price(format_args!("spec.links[{:?}].pricePerGiB", link.to), link.price_per_gib)?;
    }
    check_unique(&subject, "spec.pools", spec.pools.iter().map(api::Pool::name))?;
    spec.pools.iter().try_for_each(|pool| {
        instance_type(center, provider, pool)?;
        let field = format!("spec.pools[{:?}]", pool.name());
        check_machine(&subject, &field, pool.speed, pool.price_per_hour, pool.failures)
    })
}

fn check_unique<'a>(
    subject: &Subject,
    field: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), Invalid> {
    names
        .duplicates()
        .next()
        .map_or(Ok(()), |name| Err(subject.invalid(field, format!("{name:?} appears twice"))))
}

fn check_machine(
    subject: &Subject,
    field: &str,
    speed: Option<f64>,
    price: Option<f64>,
    failures: Option<Failures>,
) -> Result<(), Invalid> {
    subject.rate(format_args!("{field}.speed"), speed)?;
    subject.price(format_args!("{field}.pricePerHour"), price)?;
    subject.rate(format_args!("{field}.failures.scale"), failures.map(|law| law.scale.seconds()))?;
    subject.within(format_args!("{field}.failures.shape"), failures.map(|law| law.shape), 0.01, 100.0)
}

fn name_of(object: &impl ResourceExt) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}

fn provider_of<'a>(
    center: &DataCenter,
    providers: &'a [CloudProvider],
) -> Result<&'a CloudProviderSpec, Invalid> {
    let name = &center.spec.provider;
    providers.iter().find(|provider| name_of(*provider) == name).map(|provider| &provider.spec).ok_or_else(
        || {
            let cause = unknown("CloudProvider", name, providers.iter().map(name_of));
            Subject::new("DataCenter", name_of(center)).invalid("spec.provider", cause)
        },
    )
}

fn instance_type<'a>(
    center: &DataCenter,
    provider: &'a CloudProviderSpec,
    pool: &api::Pool,
) -> Result<&'a api::InstanceType, Invalid> {
    provider.instance_types.iter().find(|kind| kind.name == pool.instance_type).ok_or_else(|| {
        let known = provider.instance_types.iter().map(|kind| kind.name.as_str());
        let cause = unknown("instance type", &pool.instance_type, known);
        let cause = format!("in CloudProvider {}, {cause}", center.spec.provider);
        Subject::new("DataCenter", name_of(center)).entry("pools", pool.name(), "instanceType", cause)
    })
}

/// The DataCenters in order of name, and what the planner needs of them.
pub(super) struct Cloud<'a> {
    pub centers: Vec<&'a DataCenter>,
    pub sites: Vec<Site>,
    pub pools: Vec<Pool>,
    pub links: Vec<Link>,
}

impl<'a> Cloud<'a> {
    pub fn new(
        providers: &[CloudProvider],
        centers: &'a [DataCenter],
        namespace: &str,
    ) -> Result<Self, Invalid> {
        let provider_twice = providers.iter().map(name_of).duplicates().map(|name| ("CloudProvider", name));
        let center_twice = centers.iter().map(name_of).duplicates().map(|name| ("DataCenter", name));
        if let Some((kind, name)) = provider_twice.chain(center_twice).next() {
            return Err(Subject::new(kind, name).invalid("metadata.name", "two objects have this name"));
        }
        providers.iter().try_for_each(check_provider)?;
        centers.iter().try_for_each(|center| check_data_center(center, providers))?;

        let centers = centers.iter().sorted_by_key(|center| name_of(*center)).collect_vec();
        let prices: Vec<_> = centers.iter().map(|center| provider_of(center, providers)).try_collect()?;
        let (mut sites, mut pools) = (Vec::new(), Vec::new());
        for (site, (center, provider)) in centers.iter().zip(&prices).enumerate() {
            let first = pools.len();
            for pool in &center.spec.pools {
                pools.push(make_pool(site, pool, instance_type(center, provider, pool)?, provider));
            }
            sites.push(make_site(center, provider, namespace, first..pools.len()));
        }
        let ends = centers.iter().copied().zip(prices);
        let links = ends.clone().cartesian_product(ends).map(|(from, to)| make_link(from, to)).collect();
        Ok(Self { centers, sites, pools, links })
    }
}

fn make_site(
    center: &DataCenter,
    provider: &CloudProviderSpec,
    namespace: &str,
    pools: Range<PoolId>,
) -> Site {
    let spec = &center.spec;
    let speed = |mbps: Option<f64>| mbps.map_or(f64::INFINITY, |mbps| mbps * BYTES_PER_MEGABIT);
    Site {
        name: center.name_any(),
        provider: spec.provider.clone(),
        pools,
        open: spec.is_open_to(namespace),
        cordoned: spec.cordon || spec.drain,
        capacity: spec.storage.capacity.map(|capacity| capacity.value() as u64),
        price_per_gib_month: spec.storage.price_per_gib_month.unwrap_or(provider.storage_price_per_gib_month),
        staging_speed: speed(spec.storage.bandwidth_mbps),
        uplink_speed: speed(spec.uplink_mbps),
    }
}

fn make_pool(site: SiteId, pool: &api::Pool, kind: &api::InstanceType, provider: &CloudProviderSpec) -> Pool {
    Pool {
        name: pool.name().to_owned(),
        site,
        max_instances: pool.max_instances,
        cpu: pool.cpu.unwrap_or(kind.cpu).millis(),
        memory: pool.memory.unwrap_or(kind.memory).bytes(),
        devices: pool.extended_resources.as_ref().unwrap_or(&kind.extended_resources).clone(),
        disk: pool.disk.or(kind.disk).map(|disk| disk.value() as u64),
        speed: pool.speed.or(kind.speed).unwrap_or(1.0),
        price_per_hour: pool.price_per_hour.unwrap_or(kind.price_per_hour),
        failures: pool.failures.or(kind.failures).map(Weibull::from),
        startup: pool.startup_time.seconds(),
        idle: pool.idle_time.seconds(),
        increment: provider.billing.increment.map_or(1.0, api::Duration::seconds),
        minimum: provider.billing.minimum.map_or(0.0, api::Duration::seconds),
    }
}

fn make_link(
    (from, out): (&DataCenter, &CloudProviderSpec),
    (to, into): (&DataCenter, &CloudProviderSpec),
) -> Link {
    if name_of(from) == name_of(to) {
        return Link { speed: f64::INFINITY, price_per_gib: Some(0.0) };
    }
    let own = from.spec.links.iter().find(|link| link.to == name_of(to));
    let listed = match from.spec.provider == to.spec.provider {
        true => out.transfer.inter_region_price_per_gib,
        false => out.transfer.egress_price_per_gib.map(|egress| egress + into.transfer.ingress_price_per_gib),
    };
    let mbps = |center: &DataCenter| center.spec.bandwidth_mbps.unwrap_or(DEFAULT_MBPS);
    Link {
        speed: own.and_then(|link| link.bandwidth_mbps).unwrap_or(mbps(from).min(mbps(to)))
            * BYTES_PER_MEGABIT,
        price_per_gib: own.and_then(|link| link.price_per_gib).or(listed),
    }
}
