//! External data: the Providers that Rego's `external_data` and mutators ask.

mod cache;
mod client;
mod provider;
mod registry;
mod wire;

pub use client::Settings;
pub use registry::Registry;
pub use wire::{Reply, Response};
