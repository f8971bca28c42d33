//! The one form in which a violation leaves the audit.

use std::sync::Arc;

use flotilla_policy::{Enforcement, FieldPath, PolicyId};
use manifests::Origin;

use crate::object::Object;

/// One way in which one object breaks one policy. Violations sort by policy, object and message.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    /// The policy that is broken.
    pub policy: Arc<PolicyId>,
    /// The object that breaks it.
    pub object: Arc<Object>,
    /// The policy's whole message.
    pub message: String,
    /// What the violation is labelled with.
    pub enforcement: Arc<Enforcement>,
    /// Rego's `details`, or `null`, as JSON.
    pub details: String,
    /// Whether the message is that of an error in the policy, which admission takes for a violation.
    pub is_error: bool,
    /// The field at fault, where that is known. Only objects of files have one.
    pub field: Option<Box<Field>>,
}

/// The field that a violation is about.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    /// Its path. The field is missing if the policy requires it.
    pub path: Arc<FieldPath>,
    /// Where it stands, or else the nearest field above it. `None` until that is looked up.
    pub origin: Option<Origin>,
}

impl Violation {
    /// The file and the line to edit: those of its field, or else those of its object.
    pub fn origin(&self) -> Option<&Origin> {
        let of_field = self.field.as_ref().and_then(|field| field.origin.as_ref());
        of_field.or(self.object.origin())
    }
}
