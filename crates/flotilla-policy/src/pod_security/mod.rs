//! The Pod Security Standards, decided as the API server's admission plugin decides them.
//!
//! A [`Standard`] is a [`Level`] at a [`Version`], and consists of *controls*, such as `hostPorts`.
//! Each level is one policy, a [`PodSecurity`]. It applies either to every namespace, or to those
//! whose [`Labels`] ask for it.

mod controls;
mod findings;
mod labels;
mod lesser;
mod pod;
mod policy;
mod spelling;
mod standard;

pub(crate) use controls::control_names;
pub use labels::{BadLabel, LABEL_PREFIX, Labels};
pub use lesser::is_within;
pub use pod::has_pod;
pub(crate) use pod::{KINDS, is_in_group, path_in};
pub use policy::{Grade, KIND, PodSecurity, Scope};
pub use spelling::{misspelt_fields, workload_like};
pub use standard::{Level, Standard, Version};
