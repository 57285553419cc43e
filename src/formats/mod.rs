//! Files in and out: manifests, other systems' workflows, and generated ones.

pub mod adapt;
pub mod generate;
pub mod import;
mod json;
pub mod lines;
pub mod manifests;
mod names;
pub mod text;
mod yaml;
