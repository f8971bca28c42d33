//! Warns of constraints and ExpansionTemplates that name kinds which do not exist.

use std::collections::BTreeSet;

use audit_core::Warning;
use flotilla_policy::Gvk;
use serde_json::Value;

use crate::policies::Policies;

/// `may_exist` is asked about kinds whose group may be `*`, and whose version may be empty, for any.
pub fn unknown_kinds(policies: &Policies, may_exist: &dyn Fn(&Gvk) -> bool) -> Vec<Warning> {
    let is_unknown = |kind: &str, groups: &[&str], versions: &[&str]| {
        let pairs = groups
            .iter()
            .flat_map(|group| versions.iter().map(move |it| (group, it)));
        !pairs.into_iter().any(|(group, version)| {
            let [group, version, kind] = [*group, *version, kind].map(str::to_owned);
            may_exist(&Gvk {
                group,
                version,
                kind,
            })
        })
    };
    let mut warnings = BTreeSet::new();
    let constraints = policies.constraints.iter();
    let constraints = constraints.filter(|(_, it)| it.enforcement().applies());
    for (id, constraint) in constraints.clone() {
        for (kind, groups) in constraint.named_kinds() {
            let groups = match groups {
                [] => vec!["*"],
                _ => groups.iter().map(String::as_str).collect(),
            };
            if is_unknown(kind, &groups, &[""]) {
                let message = format!(
                    "it cannot fire on {kind}: there is no such kind in the API groups {groups:?}"
                );
                warnings.insert(Warning::about(id, message));
            }
        }
    }
    let expansions = policies.documents.expansions.values();
    for document in expansions.filter(|it| !policies.problems.contains_key(&it.id())) {
        let (spec, mut problems) = (&document.value["spec"], Vec::new());
        for entry in spec["applyTo"].as_array().into_iter().flatten() {
            let [groups, versions, kinds] =
                ["groups", "versions", "kinds"].map(|it| texts(&entry[it]));
            // An ExpansionTemplate knows no wildcards.
            let exact = Vec::from_iter(groups.iter().copied().filter(|group| *group != "*"));
            let is_idle = |kind: &&str| {
                *kind == "*" || versions == ["*"] || is_unknown(kind, &exact, &versions)
            };
            problems.extend(kinds.into_iter().filter(is_idle).map(|kind| {
                format!("it never applies to {kind}: no such kind is audited in the API groups {groups:?} and the versions {versions:?}")
            }));
        }
        let generated: Gvk =
            serde_json::from_value(spec["generatedGVK"].clone()).unwrap_or_default();
        if is_unknown(&generated.kind, &[&generated.group], &[""]) {
            problems.push(format!(
                "it generates {generated}, and there is no such kind"
            ));
        }
        let users = constraints
            .clone()
            .filter(|(_, it)| it.may_match_generated(&generated));
        let users = Vec::from_iter(users.map(|(id, _)| id));
        for message in problems.iter().map(|it| format!("{}: {it}", document.id())) {
            warnings.extend(users.iter().map(|id| Warning::about(id, message.clone())));
            warnings.extend(users.is_empty().then(|| Warning::general(message)));
        }
    }
    warnings.into_iter().collect()
}

pub fn texts(list: &Value) -> Vec<&str> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).collect()
}
