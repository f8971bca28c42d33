//! Each limit of size and nesting, at it and beyond it, on the shipped binaries under a cap on
//! memory and CPU time.

mod cap;
mod cel;
mod check;
mod cluster;
mod driver;
mod findings;
mod kubeconfigs;
mod manifests;
#[path = "../cosi/other_driver.rs"]
#[expect(dead_code, reason = "the COSI tests use the rest of it")]
mod other_driver;
mod rego;
