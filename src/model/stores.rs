//! Which objects a namespace may name: those under its own prefix in each store, and those of its grants.

use kube::ResourceExt;

use super::invalid::unknown;
use super::location::{self, OWN_DIRECTORY};
use super::{Endpoint, SiteId};
use crate::api::{DataCenter, Residency};

/// A field of a source or destination, and what is wrong with it.
type Fault = (&'static str, String);

pub struct Stores<'a> {
    /// By [`SiteId`].
    centers: Vec<&'a DataCenter>,
    namespace: String,
}

impl<'a> Stores<'a> {
    pub fn new(centers: Vec<&'a DataCenter>, namespace: &str) -> Self {
        Self { centers, namespace: namespace.to_owned() }
    }

    pub fn endpoint(
        &self,
        center: &str,
        path: Option<&str>,
        url: Option<&str>,
        write: bool,
    ) -> Result<Endpoint, Fault> {
        let namespace = &self.namespace;
        let site = self.centers.iter().position(|other| other.metadata.name.as_deref() == Some(center));
        let site = site.ok_or_else(|| {
            let open = self.centers.iter().filter(|center| center.spec.is_open_to(namespace));
            ("dataCenter", unknown("DataCenter", center, open.filter_map(|it| it.metadata.name.as_deref())))
        })?;
        if !self.centers[site].spec.is_open_to(namespace) {
            return Err(("dataCenter", format!("DataCenter {center} is not open to namespace {namespace}")));
        }
        let (field, url) = match (path, url) {
            (None, None) => return Ok(Endpoint { site, url: None, overwrite: false }),
            (Some(_), Some(_)) => return Err(("url", "set path or url, not both".into())),
            (Some(path), None) => {
                location::check_path(path).map_err(|cause| ("path", cause))?;
                ("path", location::join(&self.home(site), path))
            }
            (None, Some(url)) => {
                self.check_granted(site, url, write).map_err(|cause| ("url", cause))?;
                ("url", url.to_owned())
            }
        };
        self.check_not_reserved(site, &url).map_err(|cause| (field, cause))?;
        Ok(Endpoint { site, url: Some(url), overwrite: false })
    }

    /// `<storage.url>/<namespace>`.
    pub fn home(&self, site: SiteId) -> String {
        location::join(&self.centers[site].spec.storage.url, &self.namespace)
    }

    /// The address of a site's store. Sites that share it share their buckets.
    pub(super) fn store(&self, site: SiteId) -> Option<&str> {
        let storage = &self.centers[site].spec.storage;
        storage.external_endpoint.as_deref().or(storage.endpoint.as_deref())
    }

    fn sharing_a_store(&self, site: SiteId) -> impl Iterator<Item = SiteId> {
        (0..self.centers.len()).filter(move |&other| self.store(other) == self.store(site))
    }

    fn check_granted(&self, site: SiteId, url: &str, write: bool) -> Result<(), String> {
        location::check_url(url)?;
        let (center, namespace) = (self.centers[site].name_any(), &self.namespace);
        let writable = (self.centers[site].spec.storage.grants.iter())
            .filter(|grant| grant.namespaces.contains(namespace) && location::contains(&grant.url, url))
            .map(|grant| grant.writable)
            .max();
        match writable {
            None => Err(format!("no grant of DataCenter {center} opens {url:?} to namespace {namespace}")),
            Some(false) if write => {
                Err(format!("the grant of DataCenter {center} for {url:?} is not writable"))
            }
            Some(_) => Ok(()),
        }
    }

    /// Whatever a grant says, other namespaces' prefixes and Stowage's own stay closed.
    fn check_not_reserved(&self, site: SiteId, url: &str) -> Result<(), String> {
        let root = |site: SiteId| self.centers[site].spec.storage.url.as_str();
        // Where one site's prefix lies within another's, the inner one rules.
        let innermost = (self.sharing_a_store(site).filter(|&other| location::contains(root(other), url)))
            .max_by_key(|&other| root(other).trim_end_matches('/').len());
        let holds_a_root = self.sharing_a_store(site).any(|other| location::contains(url, root(other)));
        match innermost.map(|owner| self.home(owner)) {
            home if holds_a_root || home.as_ref().is_some_and(|home| !location::contains(home, url)) => {
                Err(format!("{url:?} leaves the namespace: it overlaps the prefixes of other namespaces"))
            }
            Some(home) if location::overlaps(&location::join(&home, OWN_DIRECTORY), url) => {
                Err(format!("{url:?} overlaps Stowage's own prefix, {home}/{OWN_DIRECTORY}/"))
            }
            _ => Ok(()),
        }
    }

    /// The residency of every grant that `url` touches.
    pub fn residencies(&self, site: SiteId, url: &str) -> impl Iterator<Item = &Residency> {
        (self.sharing_a_store(site).flat_map(|site| &self.centers[site].spec.storage.grants))
            .filter(move |grant| location::overlaps(&grant.url, url))
            .filter_map(|grant| grant.residency.as_ref())
    }
}
