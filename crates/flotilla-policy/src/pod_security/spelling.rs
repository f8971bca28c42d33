//! Finds what was meant as a workload, or as a field that a control reads, but is spelt otherwise.

use std::collections::BTreeSet;

use serde_json::Value;

use super::pod::{self, CONTAINER_LISTS, KINDS, OF_BOTH, OF_CONTAINER, OF_POD};
use crate::identity::Gvk;

/// The workload that has this kind's name in any letter case, as Kubernetes serves it.
pub fn workload_like(gvk: &Gvk) -> Option<Gvk> {
    let (group, kind, _) = KINDS
        .iter()
        .find(|(_, kind, _)| kind.eq_ignore_ascii_case(&gvk.kind))?;
    let [group, version, kind] = [*group, "v1", *kind].map(str::to_owned);
    Some(Gvk {
        group,
        version,
        kind,
    })
}

/// Each field of a workload that the controls would read in another letter case, with that spelling.
pub fn misspelt_fields(object: &Value) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    let Some(path) = pod::path_in(&Gvk::of(object)) else {
        return found;
    };
    let prefix = pod::prefix(path);
    let containers = format!("spec.{}.*.", CONTAINER_LISTS.join("|"));
    let parts: [(&str, &[&str]); 5] = [
        ("", &OF_POD),
        ("spec.", &["volumes.*.hostPath"]),
        ("spec.", &OF_BOTH),
        (&containers, &OF_CONTAINER),
        (&containers, &OF_BOTH),
    ];
    for (part, patterns) in parts {
        for pattern in patterns {
            search(
                object,
                &format!("{prefix}{part}{pattern}"),
                &mut Vec::new(),
                &mut found,
            );
        }
    }
    found
}

fn search<'a>(
    value: &'a Value,
    pattern: &str,
    path: &mut Vec<&'a str>,
    found: &mut BTreeSet<String>,
) {
    let (step, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
    if step == "*" {
        for item in value.as_array().into_iter().flatten() {
            search(item, rest, path, found);
        }
        return;
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        let Some(right) = step.split('|').find(|it| it.eq_ignore_ascii_case(key)) else {
            continue;
        };
        path.push(key);
        if right != key {
            found.insert(format!("{} must be spelt {right}", path.join(".")));
        } else if !rest.is_empty() {
            search(field, rest, path, found);
        }
        path.pop();
    }
}
