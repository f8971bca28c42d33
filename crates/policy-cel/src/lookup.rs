//! The other objects that Kyverno's `resource.Get` and `resource.List` read.

use std::fmt;

use serde_json::Value as Json;

/// A kind, as a URL of the API names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// `v1` or `group/version`.
    pub api_version: String,
    /// Such as `configmaps`.
    pub plural: String,
}

/// This is also the key under which a read-set's inventory has what is read of each such object.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.plural)
    }
}

/// A lookup whose namespace or name the policy spells out. What it finds is the policy's own data,
/// such as an allow-list, and not a companion of the object that is judged.
#[derive(Clone, Debug)]
pub struct FixedLookup {
    /// The kind that is looked up.
    pub resource: Resource,
    /// Empty if it is computed, or if there is none.
    pub namespace: String,
    /// Empty if it is computed, or for a list.
    pub name: String,
}

/// Answers the lookups of one evaluation.
pub trait Objects {
    /// Why this kind cannot be looked up, if so. The lookup then fails, and an exception that has
    /// it is left out.
    fn refusal(&self, resource: &Resource) -> Option<&str>;

    /// One object. `namespace` is empty for a cluster-scoped one.
    fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Option<&Json>;

    /// The objects in one namespace, or with `""` in all, by namespace and name.
    fn list(&self, resource: &Resource, namespace: &str) -> Vec<&Json>;
}
