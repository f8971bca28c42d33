//! A constraint's `spec.match`.

mod glob;
mod selector;

use serde::Deserialize;
use serde_json::Value;

pub(crate) use glob::Glob;
use selector::Selector;

use crate::{LoadError, Review, error::read, identity::text};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Match {
    kinds: Vec<Kinds>,
    scope: String,
    namespaces: Vec<Glob>,
    excluded_namespaces: Vec<Glob>,
    label_selector: Option<Selector>,
    namespace_selector: Option<Selector>,
    name: Glob,
    source: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Kinds {
    api_groups: Vec<String>,
    kinds: Vec<String>,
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
        self.namespace_selector.is_some()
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

    /// The kinds that it spells out, wildcards aside.
    pub fn named_kinds(&self) -> impl Iterator<Item = &str> {
        self.kinds
            .iter()
            .flat_map(|entry| &entry.kinds)
            .map(String::as_str)
            .filter(|kind| *kind != "*")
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

    /// An admission request matches if its object or its old object does.
    pub fn matches(&self, review: &Review) -> Result<bool, UnknownNamespace> {
        for object in review.objects() {
            if self.matches_object(object, review.namespace_object())? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    // The order is Gatekeeper's: it decides whether an unknown Namespace is ever asked for.
    fn matches_object(
        &self,
        object: &Value,
        namespace_object: Option<&Value>,
    ) -> Result<bool, UnknownNamespace> {
        let metadata = &object["metadata"];
        let (name, labels, kind) = (
            text(&metadata["name"]),
            &metadata["labels"],
            text(&object["kind"]),
        );
        let group = text(&object["apiVersion"])
            .split_once('/')
            .map_or("", |(group, _)| group);
        let is_namespace = group.is_empty() && kind == "Namespace";
        let namespace = match namespace_object {
            _ if is_namespace => name,
            Some(known) => text(&known["metadata"]["name"]),
            None => text(&metadata["namespace"]),
        };
        let fits = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(namespace));
        let in_namespaces = namespace.is_empty()
            || ((self.namespaces.is_empty() || fits(&self.namespaces))
                && !fits(&self.excluded_namespaces));
        if !(self.covers_kind(group, kind)
            && self.covers_scope(!is_namespace && !namespace.is_empty())
            && in_namespaces
            && self
                .label_selector
                .as_ref()
                .is_none_or(|selector| selector.matches(labels)))
        {
            return Ok(false);
        }
        let namespace_is_selected = match &self.namespace_selector {
            Some(selector) if is_namespace => selector.matches(labels),
            Some(selector) if !namespace.is_empty() => {
                selector.matches(&namespace_object.ok_or(UnknownNamespace)?["metadata"]["labels"])
            }
            _ => true,
        };
        let is_named = self.name.is_empty()
            || self.name.matches(name)
            || self.name.matches_prefix(text(&metadata["generateName"]));
        Ok(namespace_is_selected && is_named && self.covers_originals())
    }
}

fn allows(list: &[String], value: &str) -> bool {
    list.is_empty() || list.iter().any(|entry| entry == "*" || entry == value)
}
