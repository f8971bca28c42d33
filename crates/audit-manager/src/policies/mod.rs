//! From documents, wherever they were read, to the policies that one audit runs.
//!
//! Gatekeeper's documents have statuses and depend on each other, so [`Policies`] loads them itself.
//! Every other source of policies is a [`PolicySource`]. Both give [`LoadedPolicy`]s, which are all
//! that reports, logs and metrics know.

mod admission;
mod compiler;
mod document;
mod documents;
mod exceptions;
mod expansions;
mod for_files;
mod gatekeeper;
mod kind;
mod kyverno;
mod load;
mod loaded;
mod mistyped;
mod pod_security;
mod policy_exceptions;
mod query;
mod role;
mod source;
mod unsupported;
mod vap;

pub use compiler::{Compiled, Compiler};
pub use document::{Document, is_same_version, name_of, uid_of};
pub use documents::Documents;
pub use exceptions::{EXCEPTIONS, ExceptionSource, ExceptionStatus, unused_exceptions};
pub use kind::PolicyKind;
pub use kyverno::KyvernoPolicies;
pub use load::Policies;
pub use loaded::LoadedPolicy;
pub use mistyped::intended_type;
pub use pod_security::PodSecuritySource;
pub use pod_security::unreadable_labels;
pub use query::{Found, Query};
pub use role::{GatekeeperKind, Role};
pub use source::{PolicySource, PolicySources, Purpose};
pub use unsupported::Unsupported;
pub use vap::AdmissionPolicies;
