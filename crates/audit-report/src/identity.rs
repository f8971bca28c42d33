//! What makes two violations the same one, from one audit to the next.

use std::borrow::Cow;

use audit_core::Violation;
use flotilla_policy::PolicyId;

use crate::replica;

/// What stays the same of a violation when a replica is replaced, or an API version changes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Identity<'a> {
    pub policy: &'a PolicyId,
    /// Group, kind, namespace, the workload's kind if it has one, and its or the object's name.
    pub object: [&'a str; 5],
    pub message: Cow<'a, str>,
}

impl<'a> Identity<'a> {
    pub fn of(violation: &'a Violation) -> Self {
        let (object, message) = (&violation.object, violation.message.as_str());
        let (owner_kind, name, message) = match object.owner() {
            Some(owner) => (
                &*owner.kind,
                &*owner.name,
                replica::generalise(owner, message, object.name()),
            ),
            None => ("", object.name(), message.into()),
        };
        let gvk = &object.gvk;
        Self {
            policy: &violation.policy,
            object: [&gvk.group, &gvk.kind, object.namespace(), owner_kind, name],
            message,
        }
    }
}
