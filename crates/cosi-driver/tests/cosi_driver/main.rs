//! The shipped driver on a real store, called over gRPC as a sidecar calls it.

mod buckets;
mod isolation;
mod listen;
mod proxy;
mod repeats;
mod rights;
mod support;
mod upgrade;
