//! Small policies and objects, for benchmarks that need no library.

use serde_json::{Value, json};

const FLAG_BAD: &str = r#"package flagbad
violation[{"msg": "it has the label bad"}] {
  input.review.object.metadata.labels.bad
}"#;

/// A Rego template and its one constraint.
pub struct Policy {
    pub template: Value,
    pub constraint: Value,
}

impl Policy {
    /// A policy on these kinds of these API groups. `*` stands for any.
    pub fn new(kind: &str, rego: &str, groups: &[&str], kinds: &[&str]) -> Self {
        Self {
            template: json!({
                "apiVersion": "templates.gatekeeper.sh/v1", "kind": "ConstraintTemplate",
                "metadata": {"name": kind.to_lowercase()},
                "spec": {
                    "crd": {"spec": {"names": {"kind": kind}}},
                    "targets": [{"target": "admission.k8s.gatekeeper.sh", "rego": rego}],
                },
            }),
            constraint: json!({
                "apiVersion": "constraints.gatekeeper.sh/v1beta1", "kind": kind,
                "metadata": {"name": "all"},
                "spec": {"match": {"kinds": [{"apiGroups": groups, "kinds": kinds}]}},
            }),
        }
    }

    /// A trivial policy, which each [`bad_object`] violates once.
    pub fn flag_bad(groups: &[&str], kinds: &[&str]) -> Self {
        Self::new("FlagBad", FLAG_BAD, groups, kinds)
    }

    pub fn documents(&self) -> [Value; 2] {
        [self.template.clone(), self.constraint.clone()]
    }
}

/// An object in `default` with the label `bad`.
pub fn bad_object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({
        "apiVersion": api_version, "kind": kind,
        "metadata": {"name": name, "namespace": "default", "labels": {"bad": "yes"}},
    })
}

/// Documents as the text of a file.
pub fn json_lines(documents: impl IntoIterator<Item = Value>) -> String {
    let line = |document| format!("{document}\n");
    documents.into_iter().map(line).collect()
}
