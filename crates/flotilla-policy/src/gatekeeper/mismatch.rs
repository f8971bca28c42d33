//! Why a constraint does not match an object.

use serde_json::Value;

use crate::{
    glob::Glob,
    identity::{Gvk, Names},
    mismatch::Mismatch,
    object_match::{Clause, Match, namespace_of},
};

impl Match {
    pub fn explain(
        &self,
        clause: Clause,
        object: &Names,
        namespace_object: Option<&Value>,
    ) -> Mismatch {
        let namespace = namespace_of(object, namespace_object);
        let globs = |globs: &[Glob]| Vec::from_iter(globs.iter().map(Glob::as_str)).join(", ");
        let reason = match clause {
            Clause::Kinds => {
                let Gvk { group, kind, .. } = &object.gvk;
                let entries = self.kinds.iter();
                let entries = entries
                    .map(|entry| format!("{:?} in the groups {:?}", entry.kinds, entry.api_groups));
                let wanted = entries.collect::<Vec<_>>().join(" or ");
                format!("{kind} in the group {group:?} is not among {wanted}")
            }
            Clause::Scope => format!("only {} objects match", self.scope),
            Clause::Namespaces => {
                let wanted = globs(&self.namespaces);
                format!("the namespace {namespace} fits none of {wanted}")
            }
            Clause::ExcludedNamespaces => {
                let excluded = globs(&self.excluded_namespaces);
                format!("the namespace {namespace} fits one of {excluded}")
            }
            Clause::LabelSelector => {
                let selector = self.label_selector.iter();
                selector.filter_map(|it| it.unmet(&object.labels)).collect()
            }
            Clause::NamespaceSelector => {
                let of_holder = self.namespace_labels(namespace, namespace_object);
                let of_holder = of_holder.filter(|_| !object.gvk.is_namespace());
                let labels = of_holder.as_deref().unwrap_or(&object.labels);
                let selector = self.namespace_selector.iter();
                let unmet: String = selector.filter_map(|it| it.unmet(labels)).collect();
                format!("on the Namespace {namespace}, {unmet}")
            }
            Clause::Name => {
                let wanted = self.name.as_str();
                format!("the name {} does not fit {wanted}", object.name)
            }
            Clause::Source => format!("only {} objects match", self.source),
        };
        let field = match clause {
            Clause::Kinds => "kinds",
            Clause::Scope => "scope",
            Clause::Namespaces => "namespaces",
            Clause::ExcludedNamespaces => "excludedNamespaces",
            Clause::LabelSelector => "labelSelector",
            Clause::NamespaceSelector => "namespaceSelector",
            Clause::Name => "name",
            Clause::Source => "source",
        };
        Mismatch::new(field, reason)
    }
}
