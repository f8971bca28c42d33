//! Reads the Kubernetes objects that a repository deploys.
//!
//! [`read`] walks the folders, renders each Helm chart and kustomize overlay with the user's own
//! programs, reads the remaining files, and follows Flux and Argo CD to what they deploy.
//!
//! A pull request controls every file. So no text of a file becomes an argument of a program, and
//! each path that a file names is checked against the checkout before any program sees it.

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

pub use options::{NamedValues, Options};
pub use reader::{Summary, read};
