//! The one form in which a violation leaves the audit.

use std::sync::Arc;

use flotilla_policy::{Enforcement, PolicyId};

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
}
