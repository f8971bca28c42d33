//! What a source of policies asks of the files or the cluster, and what that finds.

use std::collections::BTreeMap;

use audit_core::{Gap, Reason, Warning};
use flotilla_policy::{Gvk, KnownKind, ObjectRef};
use serde_json::{Map, Value, json};

use super::document::Document;

/// The objects of one kind. They are held whole, and a change to any has the policies loaded again.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    /// The kind may be given as its plural, in lower case. Without a version, a cluster is asked
    /// for the one that it prefers, and only a change to a `spec`, the labels, the annotations or the owners counts.
    pub gvk: Gvk,
    /// Whether the audited files are searched even with `--policies`. They may come from a pull
    /// request, so this is not for what can loosen a policy, such as its parameters.
    pub searches_audited_files: bool,
    /// Whether a cluster is not asked, as the audit itself follows the kind there.
    pub is_for_files: bool,
    /// If set, it finds only the objects that have a label whose key starts so, and only their names
    /// and those labels. Beside a cluster, files do not answer it.
    pub label_prefix: Option<&'static str>,
}

impl Query {
    /// All objects of a kind.
    pub fn all(gvk: Gvk) -> Self {
        Self {
            gvk,
            ..Self::default()
        }
    }

    /// Whether it asks for this kind, in any version.
    pub fn is_for_kind(&self, kind: &KnownKind) -> bool {
        let Gvk {
            group, kind: asked, ..
        } = &self.gvk;
        *group == kind.gvk.group && (*asked == kind.gvk.kind || *asked == kind.likely_plural())
    }

    /// What it finds of an object, if anything.
    pub fn narrow(&self, object: Value) -> Option<Value> {
        let Some(prefix) = self.label_prefix else {
            return Some(object);
        };
        let metadata = &object["metadata"];
        let labels = metadata["labels"].as_object()?.iter();
        let labels = labels.filter(|(key, _)| key.starts_with(prefix));
        let labels = Map::from_iter(labels.map(|(key, value)| (key.clone(), value.clone())));
        (!labels.is_empty()).then(|| {
            json!({
                "apiVersion": object["apiVersion"],
                "kind": object["kind"],
                "metadata": {"name": metadata["name"], "namespace": metadata["namespace"], "labels": labels},
            })
        })
    }

    /// What to add to a role that may not list this kind.
    pub fn needed_rule(&self) -> String {
        let (plural, group) = (
            KnownKind::unknown(self.gvk.clone()).likely_plural(),
            &self.gvk.group,
        );
        format!("grant list and watch on {plural} in the API group {group:?}")
    }

    /// The gap of a query that could not be answered.
    pub fn gap(&self, message: impl ToString) -> Gap {
        let Gvk { group, kind, .. } = &self.gvk;
        let subject = match self.gvk.version.as_str() {
            "" => format!("{group} {kind}"),
            _ => self.gvk.to_string(),
        };
        Gap::new(Reason::PoliciesUnreadable, subject.trim_start(), message)
    }
}

/// The answer to a [`Query`].
#[derive(Debug, Clone, Default)]
pub struct Found {
    /// Whether the kind is namespaced. `None` if the cluster does not serve it, or if files neither
    /// have nor define it.
    pub is_namespaced: Option<bool>,
    /// By namespace and name.
    pub documents: BTreeMap<(String, String), Document>,
    /// Why documents may be missing. The source need not report these.
    pub gaps: Vec<Gap>,
    /// Whether the cause of those is that RBAC refused the list.
    pub is_forbidden: bool,
    /// One for each of the cluster's documents that a file has replaced.
    pub warnings: Vec<Warning>,
}

impl Found {
    pub const NOTHING: Self = Self {
        is_namespaced: None,
        documents: BTreeMap::new(),
        gaps: Vec::new(),
        is_forbidden: false,
        warnings: Vec::new(),
    };

    pub fn unreadable(gap: Gap) -> Self {
        Self {
            gaps: vec![gap],
            ..Self::NOTHING
        }
    }

    /// Adds an object of the cluster. One that could not be parsed is a gap.
    pub fn add_listed(&mut self, query: &Query, object: Result<Value, String>) {
        match object {
            Ok(value) => self.add(
                query,
                Document {
                    value,
                    origin: None,
                },
            ),
            Err(error) => self.gaps.push(query.gap(error)),
        }
    }

    /// Adds a document of the query's kind, in place of any of the same name.
    pub fn add(&mut self, query: &Query, document: Document) {
        let ObjectRef {
            namespace, name, ..
        } = ObjectRef::of(&document.value);
        let key = (namespace, name);
        let Some(value) = query.narrow(document.value) else {
            self.documents.remove(&key);
            return;
        };
        let document = Document { value, ..document };
        if let Some(old) = self
            .documents
            .get(&key)
            .filter(|_| query.gvk.version.is_empty())
        {
            match (old.is_stub(), document.is_stub()) {
                (true, _) => {}
                (false, true) => return,
                (false, false) => self.gaps.extend(old.conflict_with(&document)),
            }
            self.warnings.extend(old.replacement_by(&document));
        }
        self.documents.insert(key, document);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_rule_to_add() {
        let query = Query::all(Gvk::new("policies.kyverno.io/v1", "ValidatingPolicy"));
        let rule =
            r#"grant list and watch on validatingpolicies in the API group "policies.kyverno.io""#;
        assert_eq!(query.needed_rule(), rule);
    }

    #[test]
    fn a_kind_is_asked_for_by_its_name_or_its_plural() {
        let cases = [
            ("ConfigMap", "v1", "ConfigMap", true),
            ("configmaps", "v2", "ConfigMap", true),
            ("ingresses", "v1", "Ingress", true),
            ("policies", "v1", "Policy", true),
            ("endpoints", "v1", "Endpoints", true),
            ("pods", "v1", "PodTemplate", false),
            ("ConfigMap", "other/v1", "ConfigMap", false),
        ];
        for (asked, api_version, kind, expected) in cases {
            let query = Query::all(Gvk::new("v1", asked));
            assert_eq!(
                query.is_for_kind(&KnownKind::unknown(Gvk::new(api_version, kind))),
                expected,
                "{asked}"
            );
        }
    }
}
