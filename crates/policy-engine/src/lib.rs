//! Gatekeeper's policies without a cluster: no client, no async, no I/O.
//!
//! A [`Template`] is compiled once, a [`Constraint`] binds it to parameters and a match, and a
//! [`Reviewer`] (one per thread) evaluates constraints on [`Review`]s. An [`Assessor`] does the
//! same for an audit: on [`Projection`]s, and not again for what a constraint cannot tell apart.
//!
//! ```
//! use policy_engine::{Constraint, EnforcementPoint, Inventory, Options, Review, Reviewer, Template};
//! use serde_json::json;
//! use std::sync::Arc;
//!
//! let template = Template::load(&json!({
//!     "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate",
//!     "metadata": {"name": "owned"},
//!     "spec": {"crd": {"spec": {"names": {"kind": "Owned"}}}, "targets": [{
//!         "target": "admission.k8s.gatekeeper.sh",
//!         "rego": r#"package owned
//!             violation[{"msg": "no owner"}] { not input.review.object.metadata.labels.owner }"#,
//!     }]},
//! }), &Options::default())?;
//! let constraints = [Constraint::load(
//!     &json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Owned", "metadata": {"name": "all"}}),
//!     Arc::new(template),
//!     EnforcementPoint::Audit,
//! )?];
//!
//! let pod = Review::of_object(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}));
//! let verdict = Reviewer::new(&constraints, &Inventory::default()).review(0, &pod.prepare());
//! assert_eq!(verdict.unwrap().violations[0].message, "no owner");
//! # Ok::<(), policy_engine::LoadError>(())
//! ```

mod assess;
mod constraint;
mod crd;
mod enforcement;
mod error;
pub mod expansion;
mod identity;
mod inventory;
mod matching;
mod program;
mod reads;
mod review;
mod reviewer;
mod schema;
mod settings;
mod template;

pub use assess::{Assessment, Assessor, Subject};
pub use constraint::Constraint;
pub use enforcement::{Enforcement, EnforcementPoint};
pub use error::{LoadError, LoadErrorKind};
pub use identity::{Gvk, ObjectRef};
pub use inventory::Inventory;
pub use matching::Mismatch;
pub use policy_rego::{Answer, Providers, Topic, is_builtin as is_rego_builtin};
pub use program::Options;
pub use reads::{Projection, Reads, Twins};
pub use review::Review;
pub use reviewer::{Failure, FailureKind, Prepared, Reviewer, Verdict, Violation};

pub use settings::Settings;
pub use template::Template;

/// The API group of every constraint.
pub const CONSTRAINT_GROUP: &str = "constraints.gatekeeper.sh";

/// The stack, in bytes, that a thread needs to run a [`Reviewer`] on any accepted policy.
pub const STACK_SIZE: usize = 64 << 20;
