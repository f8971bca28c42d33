//! Reads the Kubernetes objects that a repository deploys.
//!
//! [`read`] walks the folders, renders each Helm chart and kustomize overlay with the user's own
//! programs, reads the remaining files, and follows Flux and Argo CD to what they deploy.
//!
//! A pull request controls every file. So no text of a file but a DNS name becomes an argument of
//! a program, and each path that a file names is checked against the checkout first.

mod checkout;
mod fields;
mod git;
mod helm;
mod ignored;
mod kustomize;
mod options;
mod program;
mod reader;
mod releases;
mod rendering;
mod url;

pub use options::{NamedValues, Options};
pub use program::TimeLimit;
pub use reader::{Summary, read};
