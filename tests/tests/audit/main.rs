//! The audit-manager binary: on files, and on a real API server under its shipped RBAC.

mod broken_watches;
mod check_cluster;
mod check_defaults;
mod check_explain;
mod check_files;
mod check_gate;
mod check_namespaces;
mod check_reports;
mod controller;
mod coverage;
mod election;
mod equivalence;
mod exceptions;
mod exceptions_cluster;
mod kyverno;
mod openshift;
mod pod_security;
mod pod_security_oracle;
mod slow_policy;
mod status;
mod support;
mod templates;
mod vap;
mod vap_oracle;
mod verify;
mod watching;
