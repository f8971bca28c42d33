//! Reads a cluster: once, for one audit, or through feeds that follow it.

mod api;
mod audit;
mod discovery;
mod documents;
mod events;
mod feed;
mod name;
mod pager;
pub mod plan;
mod version;

pub use api::{Api, ApiError, FIELD_MANAGER, Form};
pub use audit::{Audited, Lister, audit, find_namespace, find_namespaces, namespace};
pub use discovery::{Discovery, Resource};
pub use documents::{answer, crds_resource, form_for, read_documents, templates_resource};
pub use feed::{Delivery, Depth, Feed, Feeds};
pub use name::name;
pub use pager::{Pager, parse};
pub use version::{add_version, server_version};
