//! Kubernetes' structural schemas: what makes one valid, and what it does to a value.

mod defaults;
mod keywords;
mod structure;
mod validate;

pub(crate) use defaults::{apply_defaults, drop_nulls, find_unknown_field};
pub(crate) use structure::{allow_unknown_fields, check_structural};
pub(crate) use validate::validate;
