//! Start-up, leader election, backoff, events and metrics for Kubernetes controllers.
//!
//! A program flattens [`Args`] into its flags, reads them with [`parse`] and hands its body to
//! [`run`], which calls it with a [`Context`] once this replica leads. The body is any future:
//! a periodic loop, or a [`Controller`] fed by a [`watch()`].
//!
//! # A whole controller
//!
//! This one answers `name` with `greeting` in every ConfigMap that is labelled `greeter`.
//!
//! ```no_run
//! use std::{process::ExitCode, sync::Arc};
//!
//! use ctrl_common::{Args, Context, Controller, Defaults, Failure, Limits, Need, Next, watch};
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::{Api, ResourceExt, api::Patch, runtime::watcher};
//!
//! struct Greeter;
//!
//! impl Defaults for Greeter {
//!     const NAME: &str = "greeter";
//! }
//!
//! #[derive(clap::Parser)]
//! struct Cli {
//!     #[command(flatten)]
//!     shared: Args<Greeter>,
//! }
//!
//! #[tokio::main]
//! async fn main() -> ExitCode {
//!     let cli: Cli = ctrl_common::parse();
//!     ctrl_common::run(&cli.shared, async |context| {
//!         context.require(&[Need::of::<ConfigMap>(&["list", "watch", "patch"])]).await;
//!         let labelled = watcher::Config::default().labels("greeter");
//!         Controller::new(&context, "greeter", Limits::default())
//!             .watching(watch(context.client(), None, labelled))
//!             .run(move |map| greet(map, context.clone()))
//!             .await;
//!         Ok(())
//!     })
//!     .await
//! }
//!
//! async fn greet(map: Arc<ConfigMap>, context: Context) -> Result<Next, Failure> {
//!     let value = |key| map.data.as_ref()?.get(key);
//!     let name = value("name").ok_or_else(|| Failure::Stall {
//!         reason: "NoName",
//!         field: "data.name",
//!         problem: "is missing".into(),
//!     })?;
//!     let greeting = format!("Hello, {name}");
//!     if value("greeting") != Some(&greeting) {
//!         // The cache may be stale, so the write carries the version that it was planned on.
//!         let patch = Patch::Merge(serde_json::json!({
//!             "metadata": {"resourceVersion": map.resource_version()},
//!             "data": {"greeting": greeting},
//!         }));
//!         Api::<ConfigMap>::namespaced(context.client().clone(), &map.namespace().unwrap_or_default())
//!             .patch(&map.name_any(), &Default::default(), &patch)
//!             .await
//!             .map_err(Failure::retry("write the greeting"))?;
//!     }
//!     Ok(Next::OnChange)
//! }
//! ```

mod access;
mod args;
mod backoff;
mod client;
mod context;
pub mod duration;
mod election;
mod events;
mod fence;
mod go_flags;
pub mod log;
mod metrics;
mod reconcile;
mod run;
mod server;
mod watch;

pub use crate::{
    access::Need,
    args::{Args, Defaults},
    backoff::Backoff,
    client::{client, client_config, describe},
    context::Context,
    events::Events,
    go_flags::{parse, try_parse_from},
    reconcile::{Cache, Controller, Failure, Limits, Next, Object},
    run::run,
    server::{NotReady, Readiness},
    watch::{Change, Key, watch},
};
