//! scan-operator and the lurker, on a real API server and a real store, under the shipped RBAC.

mod cli;
mod deletion;
mod endings;
mod faults;
mod flow;
mod hooks;
mod lurker;
mod queue;
mod schedules;
mod support;
mod urls;
