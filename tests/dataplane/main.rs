//! The data plane against a real S3 server on loopback. It needs `minio` on PATH, and no cluster.
#![cfg(feature = "cluster")]

mod catalog;
mod copies;
mod files;
mod loans;
mod minio;
pub mod proxy;
mod results;
mod site;
mod sources;
mod trees;
