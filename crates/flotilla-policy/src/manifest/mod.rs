//! Judges a document by what applying it would lead to.
//!
//! Most policies are written for Pods, and most documents are workloads. And a cluster's Namespace
//! may get new labels from the same files that its objects come from.

mod pods;
mod policy;

pub use pods::PodMaker;
pub use policy::{ManifestPolicy, ProposedNamespaces};
