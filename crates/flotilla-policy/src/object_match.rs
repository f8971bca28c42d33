//! The `spec.match` of a constraint, a mutator or an AuditException.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::{LoadError, read},
    glob::Glob,
    identity::{NAME_LABEL, Names, text},
    selector::Selector,
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Match {
    pub kinds: Vec<Kinds>,
    pub scope: String,
    pub namespaces: Vec<Glob>,
    pub excluded_namespaces: Vec<Glob>,
    pub label_selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub name: Glob,
    pub source: String,
    /// Whether the selector of Namespaces needs no more than their names.
    #[serde(skip)]
    by_name: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Kinds {
    pub api_groups: Vec<String>,
    pub kinds: Vec<String>,
}

/// The clauses of `spec.match`.
#[derive(Clone, Copy)]
pub(crate) enum Clause {
    Kinds,
    Scope,
    Namespaces,
    ExcludedNamespaces,
    LabelSelector,
    NamespaceSelector,
    Name,
    Source,
}

/// The answer depends on the labels of a Namespace that was not supplied.
pub(crate) struct UnknownNamespace;

impl Match {
    pub fn load(constraint: &Value) -> Result<Self, LoadError> {
        let criteria: Self = read(constraint, "spec.match")?;
        for (field, selector) in [
            ("labelSelector", &criteria.label_selector),
            ("namespaceSelector", &criteria.namespace_selector),
        ] {
            if let Some(selector) = selector {
                selector.check(&format!("spec.match.{field}"))?;
            }
        }
        Ok(criteria)
    }

    pub fn selects_namespaces(&self) -> bool {
        self.namespace_selector.is_some() && !self.by_name
    }

    /// Has it rely on the label that the API server gives each Namespace.
    pub fn trust_name_label(&mut self) {
        let selector = self.namespace_selector.as_ref();
        self.by_name = selector.is_some_and(|selector| selector.reads_only(NAME_LABEL));
    }

    /// The labels of the Namespace that an object is in, as far as the selector needs them.
    pub fn namespace_labels<'a>(
        &self,
        name: &str,
        known: Option<&'a Value>,
    ) -> Option<Cow<'a, Value>> {
        match self.by_name {
            true => Some(Cow::Owned(json!({NAME_LABEL: name}))),
            false => known.map(|known| Cow::Borrowed(&known["metadata"]["labels"])),
        }
    }

    /// Whether the clauses that do not depend on its namespace let an object through.
    pub fn matches_anywhere(&self, object: &Names) -> bool {
        let mut selector = self.label_selector.iter();
        self.is_named(object) && selector.all(|it| it.matches(&object.labels))
    }

    fn is_named(&self, object: &Names) -> bool {
        self.name.is_empty()
            || self.name.matches(&object.name)
            || self.name.matches_prefix(&object.generate_name)
    }

    pub fn covers_group(&self, group: &str) -> bool {
        self.kinds.is_empty()
            || self
                .kinds
                .iter()
                .any(|entry| allows(&entry.api_groups, group))
    }

    pub fn covers_kind(&self, group: &str, kind: &str) -> bool {
        self.kinds.is_empty()
            || self
                .kinds
                .iter()
                .any(|entry| allows(&entry.api_groups, group) && allows(&entry.kinds, kind))
    }

    /// The kinds that it spells out, wildcards aside, each with the groups that it may be in.
    pub fn named_kinds(&self) -> impl Iterator<Item = (&str, &[String])> {
        let entries = self.kinds.iter();
        let named = entries.flat_map(|it| it.kinds.iter().map(|kind| (&**kind, &*it.api_groups)));
        named.filter(|(kind, _)| *kind != "*")
    }

    pub fn covers_scope(&self, namespaced: bool) -> bool {
        self.scope != if namespaced { "Cluster" } else { "Namespaced" }
    }

    pub fn covers_originals(&self) -> bool {
        self.source != "Generated"
    }

    pub fn covers_generated(&self) -> bool {
        self.source != "Original"
    }

    /// The first clause that fails. The order is Gatekeeper's: it decides whether an unknown
    /// Namespace is ever asked for.
    pub fn mismatch(
        &self,
        object: &Names,
        namespace_object: Option<&Value>,
        is_generated: bool,
    ) -> Result<Option<Clause>, UnknownNamespace> {
        if !self.covers_kind(&object.gvk.group, &object.gvk.kind) {
            return Ok(Some(Clause::Kinds));
        }
        let (labels, is_namespace) = (&object.labels, object.gvk.is_namespace());
        let namespace = namespace_of(object, namespace_object);
        let fits = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(namespace));
        let is_selected = |selector: &Selector| match is_namespace {
            true => Ok(selector.matches(labels)),
            false if namespace.is_empty() => Ok(true),
            false => (self.namespace_labels(namespace, namespace_object))
                .map(|labels| selector.matches(&labels))
                .ok_or(UnknownNamespace),
        };
        Ok(Some(
            if !self.covers_scope(!is_namespace && !namespace.is_empty()) {
                Clause::Scope
            } else if !(namespace.is_empty()
                || self.namespaces.is_empty()
                || fits(&self.namespaces))
            {
                Clause::Namespaces
            } else if !namespace.is_empty() && fits(&self.excluded_namespaces) {
                Clause::ExcludedNamespaces
            } else if (self.label_selector.as_ref())
                .is_some_and(|selector| !selector.matches(labels))
            {
                Clause::LabelSelector
            } else if !self
                .namespace_selector
                .as_ref()
                .map_or(Ok(true), is_selected)?
            {
                Clause::NamespaceSelector
            } else if !self.is_named(object) {
                Clause::Name
            } else if self.source
                == if is_generated {
                    "Original"
                } else {
                    "Generated"
                }
            {
                Clause::Source
            } else {
                return Ok(None);
            },
        ))
    }
}

/// The namespace that an object is, or is in.
pub(crate) fn namespace_of<'a>(object: &'a Names, namespace_object: Option<&'a Value>) -> &'a str {
    match namespace_object {
        _ if object.gvk.is_namespace() => &object.name,
        Some(known) if object.namespace.is_empty() => text(&known["metadata"]["name"]),
        _ => &object.namespace,
    }
}

fn allows(list: &[String], value: &str) -> bool {
    list.is_empty() || list.iter().any(|entry| entry == "*" || entry == value)
}
