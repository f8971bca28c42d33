//! scan-operator and the lurker, on a real API server and a real store, under the shipped RBAC.

mod cascades;
mod cli;
mod deletion;
mod discovery;
mod endings;
mod faults;
mod findings;
mod flow;
mod gate;
mod health;
mod hooks;
mod logs;
mod lurker;
mod overrides;
mod queue;
mod reports;
mod retries;
mod schedules;
mod store;
mod support;
mod takeover;
mod urls;
