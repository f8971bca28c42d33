//! Gatekeeper's policies.
//!
//! A [`Template`] is compiled once, and a [`Constraint`] binds it to parameters and a match. An
//! [`ExpandedConstraint`] also judges the objects that ExpansionTemplates generate.

mod code;
mod constraint;
pub(crate) mod crd;
mod enforcement;
mod expanded;
pub mod expansion;
mod facts;
mod firing;
mod mismatch;
mod program;
pub(crate) mod schema;
mod template;
mod words;

pub use constraint::Constraint;
pub use crd::CONSTRAINT_GROUP;
pub use enforcement::EnforcementPoint;
pub use expanded::{ExpandedConstraint, Expansions};
pub use firing::Firing;
pub use policy_rego::{Answer, Providers, is_builtin as is_rego_builtin};
pub use program::{Evaluator, Options};
pub use template::Template;
