//! Why a constraint does not match an object.

use serde_json::Value;

use super::matching::{Clause, Match, namespace_of};
use crate::{
    glob::Glob,
    identity::{Gvk, Names},
};

/// The first clause of `spec.match` that excludes an object.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mismatch {
    /// The clause's field, such as `excludedNamespaces`.
    pub field: &'static str,
    /// What the clause asks for, and what the object has.
    pub reason: String,
}

impl Match {
    pub fn explain(
        &self,
        clause: Clause,
        object: &Names,
        namespace_object: Option<&Value>,
    ) -> Mismatch {
        let namespace = namespace_of(object, namespace_object);
        let globs = |globs: &[Glob]| {
            globs
                .iter()
                .map(Glob::as_str)
                .collect::<Vec<_>>()
                .join(", ")
        };
        let (field, reason) = match clause {
            Clause::Kinds => {
                let Gvk { group, kind, .. } = &object.gvk;
                let entries = self.kinds.iter();
                let entries = entries
                    .map(|entry| format!("{:?} in the groups {:?}", entry.kinds, entry.api_groups));
                let wanted = entries.collect::<Vec<_>>().join(" or ");
                (
                    "kinds",
                    format!("{kind} in the group {group:?} is not among {wanted}"),
                )
            }
            Clause::Scope => ("scope", format!("only {} objects match", self.scope)),
            Clause::Namespaces => (
                "namespaces",
                format!(
                    "the namespace {namespace} fits none of {}",
                    globs(&self.namespaces)
                ),
            ),
            Clause::ExcludedNamespaces => (
                "excludedNamespaces",
                format!(
                    "the namespace {namespace} fits one of {}",
                    globs(&self.excluded_namespaces)
                ),
            ),
            Clause::LabelSelector => {
                let unmet = self
                    .label_selector
                    .iter()
                    .filter_map(|s| s.unmet(&object.labels));
                ("labelSelector", unmet.collect())
            }
            Clause::NamespaceSelector => {
                let holder = namespace_object.filter(|_| !object.gvk.is_namespace());
                let labels = holder.map_or(&object.labels, |it| &it["metadata"]["labels"]);
                let unmet: String = self
                    .namespace_selector
                    .iter()
                    .filter_map(|s| s.unmet(labels))
                    .collect();
                (
                    "namespaceSelector",
                    format!("on the Namespace {namespace}, {unmet}"),
                )
            }
            Clause::Name => (
                "name",
                format!(
                    "the name {} does not fit {}",
                    object.name,
                    self.name.as_str()
                ),
            ),
            Clause::Source => ("source", format!("only {} objects match", self.source)),
        };
        Mismatch { field, reason }
    }
}
