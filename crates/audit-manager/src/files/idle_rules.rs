//! Details that quietly keep an admission policy, or one of Kyverno's, from judging the files.

use std::collections::BTreeSet;

use audit_core::Warning;
use flotilla_policy::{Gvk, KnownKind};
use serde_json::Value;

use super::near_misses::is_meant;
use crate::{
    builtin_kinds,
    idle::texts,
    policies::{LoadedPolicy, Policies},
};

/// `kinds` are those of the files.
pub fn warnings(kinds: &[KnownKind], policies: &Policies) -> BTreeSet<Warning> {
    let builtin = builtin_kinds::all();
    let mut warnings = BTreeSet::new();
    for (id, loaded) in &policies.loaded {
        let mut problems = Vec::from_iter(missing_parameter(loaded, policies));
        for rule in &loaded.resource_rules {
            for resource in texts(&rule["resources"]) {
                let plural = resource.split('/').next().unwrap_or_default();
                let problem = why_idle(rule, plural, kinds, &builtin);
                problems.extend(problem.map(|it| format!("it cannot fire on {resource}: {it}")));
            }
        }
        warnings.extend(problems.into_iter().map(|it| Warning::about(id, it)));
    }
    warnings
}

/// Files need not hold every kind. So a resource is doubted only if Kubernetes would have it, or if
/// the files have one that it was likely meant for.
fn why_idle(
    rule: &Value,
    plural: &str,
    in_files: &[KnownKind],
    builtin: &[KnownKind],
) -> Option<String> {
    let (groups, versions) = (texts(&rule["apiGroups"]), texts(&rule["apiVersions"]));
    let allows = |list: &[&str], value: &str| list.contains(&"*") || list.contains(&value);
    let is_named = |it: &&KnownKind| {
        allows(&groups, &it.gvk.group) && (plural == "*" || it.likely_plural() == plural)
    };
    let named = Vec::from_iter(in_files.iter().chain(builtin).filter(is_named));
    if named.is_empty() {
        let is_closed = |group: &&str| {
            let gvk = Gvk {
                group: (*group).to_owned(),
                ..Gvk::default()
            };
            group.contains('/') || (*group != "*" && builtin_kinds::is_in_builtin_group(&gvk))
        };
        let is_alike =
            |it: &&KnownKind| is_meant(plural, &it.gvk.kind) || it.likely_plural() == plural;
        let problem = format!("there is no such resource in the API groups {groups:?}");
        return match in_files.iter().find(is_alike) {
            Some(it) => Some(format!(
                "{problem}; {} is {} in {:?}",
                it.gvk.kind,
                it.likely_plural(),
                it.gvk.group
            )),
            None => groups.iter().all(is_closed).then_some(problem),
        };
    }
    let is_out_of_scope = |it: &&KnownKind| match it.namespaced {
        Some(true) => rule["scope"] == "Cluster",
        Some(false) => rule["scope"] == "Namespaced",
        None => false,
    };
    if plural == "*" {
        return None;
    } else if named.iter().all(is_out_of_scope) {
        return Some("its scope excludes that resource".to_owned());
    }
    let mut present = in_files.iter().filter(is_named);
    let first = present.clone().next()?;
    (!present.any(|it| allows(&versions, &it.gvk.version))).then(|| {
        format!(
            "it names the versions {versions:?}, and the files have {}",
            first.gvk
        )
    })
}

/// With `Deny`, a missing parameter shows as violations.
fn missing_parameter(loaded: &LoadedPolicy, policies: &Policies) -> Option<String> {
    let (query, reference) = (loaded.parameter_query.as_ref()?, &loaded.parameters);
    let name = reference["name"].as_str().filter(|it| !it.is_empty())?;
    let wanted = reference["namespace"].as_str().unwrap_or_default();
    let mut found = policies.documents.found(query).documents.keys();
    let is_found = found.any(|(namespace, it)| {
        it == name && (wanted.is_empty() || namespace.is_empty() || namespace == wanted)
    });
    (!is_found && reference["parameterNotFoundAction"] == "Allow").then(|| {
        let kind = &query.gvk.kind;
        format!("it allows every object, as its spec.paramRef finds no {kind} {name:?}")
    })
}
