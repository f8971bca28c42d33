//! The rules for workloads that Kyverno generates from a policy for Pods.

use serde_json::Value;

use super::matching::{MatchResources, ResourceRule};

/// The path of a Pod's template, and the groups and resources that have it there.
pub(super) const WORKLOADS: [(&str, &[(&str, &str)]); 2] = [
    (
        "spec.template",
        &[
            ("apps", "daemonsets"),
            ("apps", "deployments"),
            ("apps", "replicasets"),
            ("apps", "statefulsets"),
            ("batch", "jobs"),
        ],
    ),
    ("spec.jobTemplate.spec.template", &[("batch", "cronjobs")]),
];

/// The match of the rule for these workloads. Only a policy that matches all Pods and nothing else has one.
pub(super) fn for_workloads(
    criteria: &MatchResources,
    kinds: &[(&str, &str)],
    chosen: Option<&[String]>,
) -> Option<MatchResources> {
    let [pods] = &criteria.resource_rules[..] else {
        return None;
    };
    let is_for_pods = criteria.object_selector.is_empty()
        && criteria.exclude_resource_rules.is_empty()
        && pods.resource_names.is_empty()
        && pods.api_groups == [""]
        && pods.api_versions == ["v1"]
        && pods.resources == ["pods"];
    let is_chosen =
        |(_, plural): &&(_, &str)| chosen.is_none_or(|all| all.iter().any(|it| it == plural));
    let rules = kinds
        .iter()
        .filter(is_chosen)
        .map(|(group, plural)| ResourceRule {
            api_groups: vec![(*group).to_owned()],
            resources: vec![(*plural).to_owned()],
            scope: Default::default(),
            ..pods.clone()
        });
    let resource_rules = Vec::from_iter(rules);
    (is_for_pods && !resource_rules.is_empty()).then(|| MatchResources {
        resource_rules,
        ..criteria.clone()
    })
}

/// The `spec` with a Pod's fields moved to its `template`. Kyverno replaces text, in messages too,
/// and leaves only the namespace where it is.
pub(super) fn moved_to(template: &str, spec: &Value) -> Value {
    let is_namespace = |rest: &str| {
        let after = rest.strip_prefix(".namespace");
        after.is_some_and(|after| {
            !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        })
    };
    let replace = |text: String, (root, field): (&str, &str)| {
        let (from, to) = (
            format!("{root}.{field}"),
            format!("{root}.{template}.{field}"),
        );
        let mut parts = text.split(&from);
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |text, rest| {
            text + if is_namespace(rest) { &from } else { &to } + rest
        })
    };
    match spec {
        Value::String(text) => {
            let paths = ["spec", "metadata"].map(|field| [("object", field), ("oldObject", field)]);
            paths
                .into_iter()
                .flatten()
                .fold(text.clone(), replace)
                .into()
        }
        Value::Array(items) => items.iter().map(|item| moved_to(template, item)).collect(),
        Value::Object(fields) => {
            let fields = fields.iter();
            fields
                .map(|(key, field)| (key.clone(), moved_to(template, field)))
                .collect()
        }
        other => other.clone(),
    }
}
