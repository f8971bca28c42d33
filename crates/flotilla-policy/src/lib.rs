//! Policies without a cluster: no client, no async, no I/O.
//!
//! A [`Policy`] says what it matches and reads, and gives a [`Verdict`] on a [`Subject`]. Each
//! source of policies is a module. They are [`gatekeeper`] and [`admission`].
//!
//! ```
//! use flotilla_policy::gatekeeper::{Constraint, EnforcementPoint, Options, Template};
//! use flotilla_policy::{Inventory, Namespace, Policy, Projection, Reads, Subject};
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
//! let constraint = Constraint::load(
//!     &json!({"apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": "Owned", "metadata": {"name": "all"}}),
//!     Arc::new(template),
//!     EnforcementPoint::Audit,
//! )?;
//!
//! let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}});
//! let subject = Subject::new(&Projection::of(&pod, &Reads::whole()), Namespace::Absent);
//! let verdict = constraint.evaluate(&subject, &Inventory::default());
//! assert_eq!(verdict.unwrap().messages[0].text, "no owner");
//! # Ok::<(), flotilla_policy::LoadError>(())
//! ```

pub mod admission;
mod catalog;
mod error;
mod exception;
mod field_path;
pub mod gatekeeper;
mod glob;
mod identity;
mod inputs;
mod inventory;
mod locate;
mod manifest;
mod memo;
mod merge;
mod mismatch;
mod object_match;
mod owner;
pub mod pod_security;
mod policy;
mod reads;
mod review;
mod secrets;
mod selector;
mod serial;
mod settings;
mod store;
mod subject;
mod verdict;

pub use catalog::{Catalog, KnownKind, Usage};
pub use error::{LoadError, LoadErrorKind};
pub use exception::{EXCEPTION_API_VERSION, EXCEPTION_KIND, ExceptedPolicy, Exception};
pub use field_path::{FieldPath, Step};
pub use identity::{Gvk, NAME_LABEL, ObjectRef};
pub use inventory::Inventory;
pub use manifest::{ManifestPolicy, PodMaker, ProposedNamespaces};
pub use mismatch::Mismatch;
pub use owner::Owner;
pub use policy::{Needs, Note, Policy, PolicyId, Reach, Resolved, STACK_SIZE};
pub use policy_cel::{FixedLookup, stored_quantity};
pub use policy_reads::{Packer, Projection};
pub use policy_rego::Topic;
pub use reads::Reads;
pub use review::Review;
pub use secrets::Hidden;
pub use selector::Selector;
pub use settings::Settings;
pub use subject::{Namespace, Subject};
pub use verdict::{Enforcement, ExceptionRef, Failure, FailureKind, Message, Verdict, Work};
