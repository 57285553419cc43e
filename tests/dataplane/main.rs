//! The data plane against a real S3 server on loopback. It needs `minio` on PATH, and no cluster.
//! `make test-azure` runs the same tests against Azure's emulator, but for those with `on_s3` in their name.

mod azurite;
mod catalog;
mod copies;
mod files;
mod loans;
pub mod proxy;
mod results;
mod server;
mod site;
mod sources;
mod trees;
