//! Why a policy does not match an object.

/// The first clause of a match that excludes an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    /// The clause's field, such as `excludedNamespaces`.
    pub field: String,
    /// What the clause asks for, and what the object has.
    pub reason: String,
}

impl Mismatch {
    pub(crate) fn new(field: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            field: field.into(),
            reason: reason.into(),
        }
    }
}
