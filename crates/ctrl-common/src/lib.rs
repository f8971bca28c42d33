//! What every Flotilla controller is built from.
//!
//! A program flattens [`Args`] into its flags, reads them with [`parse`] and hands its body to
//! [`run`], which calls it with a [`Context`] once this replica leads. The body makes a [`Store`]
//! for each kind that it has to [`Watch`], and runs a [`Controller`], which calls a [`Reconciler`]
//! for each object that needs work. The reconciler reads and writes through a [`Cluster`].
//!
//! With [`Sharding`], several replicas run the body, and each reconciles the objects of its shards.
//!
//! # A whole controller
//!
//! ```no_run
#![doc = include_str!("../examples/teams.rs")]
//! ```

mod access;
mod args;
mod backoff;
mod cli;
mod client;
mod cluster;
mod context;
mod continuity;
mod election;
pub mod endpoints;
mod events;
mod failure;
mod fence;
mod go_flags;
mod key;
mod klog;
mod last_error;
mod locks;
pub mod log;
mod metrics;
mod object;
mod reconcile;
mod run;
mod server;
mod shards;
mod store;

pub use crate::{
    access::Need,
    args::{Args, Defaults},
    backoff::Backoff,
    cli::print,
    client::{ClusterArgs, describe},
    cluster::{Cluster, Kind},
    context::Context,
    continuity::{Continuity, Witness},
    events::Events,
    failure::{Failure, FailureKind},
    go_flags::{parse, try_parse_from},
    key::Key,
    klog::KlogArgs,
    last_error::LastError,
    locks::Locks,
    object::{Meta, Object, Owned},
    reconcile::{Controller, Limits, Next, Reconciler, WorkQueue},
    run::{run, run_prepared, run_warm},
    server::{NotReady, Readiness},
    shards::{Group, Sharding, Shards, Term},
    store::{Change, Index, Store, Watch, WatchEvent, watch},
};
