//! `stowage ls` and `cp`. The site's agent lists objects and signs URLs, and bytes go straight to and from its store.

pub mod cp;
mod download;
mod links;
pub mod ls;
mod upload;

use std::fmt;

use serde::de::DeserializeOwned;

use super::connection::Session;
use crate::api::{Source, StoreRequest, labels};

/// `DATACENTER:PATH`, or `DATACENTER:URL` for a grant.
#[derive(Clone)]
struct Remote {
    data_center: String,
    path: String,
}

impl Remote {
    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.split_once(':') {
            Some((center, path)) if labels::is_object_name(center) && !path.starts_with("//") => {
                Ok(Self { data_center: center.to_owned(), path: path.to_owned() })
            }
            _ => Err("expected DATACENTER:PATH, or DATACENTER:URL for a grant"),
        }
    }

    async fn ask<T: DeserializeOwned>(&self, hub: &Session, request: StoreRequest) -> anyhow::Result<T> {
        let stated = Some(self.path.clone()).filter(|path| !path.is_empty());
        let (path, url) = if self.path.contains("://") { (None, stated) } else { (stated, None) };
        hub.request(Source { data_center: self.data_center.clone(), path, url }, request).await
    }

    /// The last segment of the path.
    fn name(&self) -> &str {
        self.path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.data_center, self.path)
    }
}
