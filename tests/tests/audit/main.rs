//! The audit-manager binary: on files, and on a real API server under its shipped RBAC.

mod check_cluster;
mod check_files;
mod controller;
mod coverage;
mod election;
mod support;
mod templates;
mod verify;
