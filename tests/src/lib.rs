//! A real local control plane, and what tests need to run the shipped binaries on it.
//!
//! It needs Linux and nothing else: no root, no container engine. Servers listen on free loopback
//! ports, so tests can run in parallel, and no child process outlives the process that started it.
//!
//! ```no_run
//! use anyhow::ensure;
//! use testbed::{ControlPlane, Process, Proxy, Verdict, eventually};
//!
//! # async fn test() -> anyhow::Result<()> {
//! let cluster = ControlPlane::start().await?;
//! cluster.apply_path(testbed::workspace_root().join("deploy/audit-manager/crds.yaml")).await?;
//!
//! let proxy = Proxy::start(cluster.kubeconfig()).await?;
//! proxy.set_rule(|request| match request.path() {
//!     "/api/v1/pods" => Verdict::Status(403),
//!     _ => Verdict::Forward,
//! });
//!
//! let controller = Process::command(testbed::binary("audit-manager")?)
//!     .env("KUBECONFIG", proxy.kubeconfig())
//!     .spawn()?;
//! controller.wait_for_log("audit_finished").await?;
//! eventually("a Lease is taken", async || {
//!     let leases = cluster.get("/apis/coordination.k8s.io/v1/namespaces/default/leases").await?;
//!     ensure!(leases["items"][0].is_object(), "there is none");
//!     Ok(())
//! })
//! .await
//! # }
//! ```

mod api;
mod cargo;
mod child;
mod control_plane;
pub mod faults;
pub mod helm;
mod kubeconfig;
mod manifests;
mod net;
pub mod node;
mod object_store;
mod process;
pub mod programs;
mod proxy;
pub mod rbac;
mod relay;
pub mod scan;
mod scratch;
mod wait;

pub use cargo::*;
pub use control_plane::{ControlPlane, ControlPlaneBuilder};
pub use manifests::{parse_yaml, read_manifests};
pub use net::{free_port, http_get};
pub use nix::sys::signal::Signal;
pub use object_store::{ObjectStore, S3Key, StoreKind};
pub use process::{Launch, Output, Process};
pub use proxy::*;
pub use relay::Relay;
pub use scratch::Scratch;
pub use wait::{PATIENCE, eventually, eventually_within};
