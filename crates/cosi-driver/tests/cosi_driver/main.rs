//! The shipped driver on a real store, called over gRPC as a sidecar calls it.

mod aws;
mod buckets;
#[path = "../../src/store/minio/crypto.rs"]
mod crypto;
mod isolation;
mod lifecycle;
mod listen;
mod parameters;
mod proxy;
mod repeats;
mod rights;
mod stores;
mod support;
mod upgrade;
