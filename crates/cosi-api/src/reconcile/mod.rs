//! What cosi-controller and cosi-sidecar share. It is no part of this crate's stable API.

mod cluster;
mod dependents;
mod klog;
mod locks;
mod mirror;
mod problem;
mod queue;

use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    cluster::Cluster,
    dependents::Dependents,
    klog::KlogArgs,
    locks::Locks,
    mirror::Mirror,
    problem::{LastError, Problem},
    queue::{Outcome, Queue, Reconciler},
};

/// A typed Kubernetes resource.
pub trait Kind:
    kube::Resource<DynamicType = ()>
    + Clone
    + Debug
    + PartialEq
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: kube::Resource<DynamicType = ()>
        + Clone
        + Debug
        + PartialEq
        + Serialize
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}
