//! Runs one test's policy on one case.

use std::{path::Path, sync::Arc, time::Duration};

use audit_core::{Plan, Reason};
use flotilla_policy::{Gvk, Namespace, Policy, Review};
use serde_json::json;

use super::{
    files::{located, read_all, read_one},
    suite::{Assertion, Case},
};
use crate::{
    files,
    once::{NamedObject, Once},
};

/// As in gator, `default` is assumed, without labels.
fn missing_namespace(name: &str) -> Namespace {
    let default = || json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    match name {
        "default" => Namespace::Known(default().into()),
        _ => Namespace::Absent,
    }
}

/// `prints` gets the lines of Rego's `print`, however the case ends.
pub fn run(
    folder: &Path,
    policy: &Arc<dyn Policy>,
    time_limit: Duration,
    case: &Case,
    prints: &mut Vec<String>,
) -> Result<(), String> {
    if case.assertions.is_empty() {
        return Err("assertions: a case needs at least one".to_owned());
    }
    let mut inventory = Vec::new();
    for path in &case.inventory {
        for document in read_all(folder, "inventory", path)? {
            if Gvk::of(&document.value).version.is_empty() {
                return Err(located(&document, "apiVersion: the inventory needs one"));
            }
            inventory.push(NamedObject::new(&document.value, Some(document.origin)));
        }
    }
    let mut object = read_one(folder, "object", &case.object)?;
    if Review::is_admission(&Gvk::of(&object.value)) {
        let review =
            Review::of_admission(&object.value).map_err(|error| located(&object, error))?;
        // The audit looks an object's Namespace up by this field.
        object.value["metadata"]["namespace"] = review.namespace().into();
    }
    let plan = Plan {
        policies: vec![policy.clone()],
        ..Plan::default()
    };
    let once = Once::new(time_limit, Some(NamedObject::new(&object.value, None)));
    let outcome = files::audit(plan, inventory, once, missing_namespace);

    prints.extend(outcome.prints.into_iter().map(|(_, line)| line));
    if let Some((_, _, miss)) = outcome.misses.first() {
        return Err(match miss.reason {
            Reason::ExpansionFailed => format!("the expansion failed: {}", miss.cause),
            _ => format!("the policy {} failed: {}", policy.id().kind, miss.cause),
        });
    }
    let messages = Vec::from_iter(outcome.violations.iter().map(|violation| violation.message));
    let check = |(index, assertion): (usize, &Assertion)| {
        (assertion.check(&messages)).map_err(|problem| format!("assertions[{index}]: {problem}"))
    };
    case.assertions.iter().enumerate().try_for_each(check)
}
