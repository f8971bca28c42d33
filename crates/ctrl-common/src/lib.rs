//! Start-up, leader election, backoff, events and metrics for Kubernetes controllers.
//!
//! A program flattens [`Args`] into its flags, reads them with [`parse`] and hands its body to
//! [`run`], which calls it with a [`Context`] once this replica leads. The body is any future:
//! a periodic loop, or a [`Controller`] fed by a [`watch()`]. With [`Sharding`], several replicas
//! run the body, and a controller reconciles only the objects of its replica's shards.
//!
//! # A whole controller
//!
//! ```no_run
#![doc = include_str!("../examples/greeter.rs")]
//! ```

mod access;
mod args;
mod backoff;
mod cli;
mod client;
mod context;
mod continuity;
mod election;
mod events;
mod fence;
mod go_flags;
pub mod log;
mod metrics;
mod reconcile;
mod run;
mod server;
mod shards;
mod watch;

pub use crate::{
    access::Need,
    args::{Args, Defaults},
    backoff::Backoff,
    client::{ClusterArgs, describe},
    context::Context,
    continuity::{Continuity, Witness},
    events::Events,
    go_flags::{parse, try_parse_from},
    reconcile::{Cache, Controller, Failure, Limits, Next, Object},
    run::{run, run_prepared, run_warm},
    server::{NotReady, Readiness},
    shards::{Group, Sharding, Shards, Term},
    watch::{Change, Key, watch},
};
