//! Files in and out: manifests, other systems' workflows, and generated ones.

mod json;
pub mod manifests;
pub mod text;
mod yaml;
