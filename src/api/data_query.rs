//! DataQuery and StoreQuery: how `stowage ls` and `cp` reach a store whose credentials only its agent has.
//!
//! They are apart from [`super::Query`] so that a viewer, who may read logs and costs, can neither read nor write data.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Page, Source, StoreRef, is_default};

/// The most objects, or parts of objects, in one request.
pub const REQUEST_LIMIT: usize = 256;

/// What a tenant wants of a store.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "DataQuery", plural = "dataqueries", namespaced)]
#[kube(status = "Page", doc = "A request from the stowage command to the hub, for its own namespace's data.")]
pub struct DataQuerySpec {
    /// The object or prefix. With neither `path` nor `url`, all of the namespace's, which can only be listed.
    pub place: Source,
    /// What to do there.
    pub request: StoreRequest,
    /// The page of the answer that is wanted. Raise it by one after each.
    #[serde(default)]
    pub page: u32,
}

/// What a hub wants of a store.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[kube(group = "stowage.dev", version = "v1alpha1", kind = "StoreQuery", plural = "storequeries", namespaced)]
#[kube(status = "Page", doc = "A request from the hub to a site's agent, to list objects or to sign URLs.")]
pub struct StoreQuerySpec {
    /// This site's name.
    pub data_center: String,
    /// This site's store.
    pub store: StoreRef,
    /// The object or prefix, which the hub has checked against the grants.
    pub url: String,
    /// What to do there.
    pub request: StoreRequest,
    /// The page of the answer that is wanted. Raise it by one after each.
    #[serde(default)]
    pub page: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreRequest {
    /// What is done.
    pub verb: Verb,
    /// For `Match`: a list's `files`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pattern: String,
    /// What is read or written.
    #[schemars(length(max = REQUEST_LIMIT))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<Piece>,
    /// For `Complete`: the ETag of each part.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub etags: Vec<String>,
}

/// `List`, `ListAll`: the objects directly below a prefix, or all below it. `Match`: the items of a pattern.
/// `Describe`: the place as a dataset. `Read`, `Write`: a signed URL for each of `objects`. `Begin`, `Complete`,
/// `Abort`: an upload in parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Verb {
    #[default]
    List,
    ListAll,
    Match,
    Describe,
    Read,
    Write,
    Begin,
    Complete,
    Abort,
}

impl Verb {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Begin | Self::Complete | Self::Abort)
    }
}

impl From<Verb> for StoreRequest {
    fn from(verb: Verb) -> Self {
        Self { verb, ..Self::default() }
    }
}

/// An object, or one part of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Piece {
    /// Relative to the place. Empty for the place itself.
    #[serde(default)]
    pub path: String,
    /// For a part: the id that `Begin` gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<String>,
    /// For a part: which, from 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub part: u32,
}

/// One line of a listing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// Relative to the place. A directory's ends in a slash.
    pub path: String,
    pub size: Option<u64>,
    pub modified: Option<jiff::Timestamp>,
}
