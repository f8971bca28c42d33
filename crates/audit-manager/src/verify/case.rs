//! Runs one test's policy on one case.

use std::{path::Path, slice};

use policy_engine::{Constraint, FailureKind, Gvk, Inventory, Review, Reviewer};
use serde_json::Value;

use super::{
    files::{located, read_all, read_one},
    policy::Policy,
    suite::{Assertion, Case},
};
use crate::{files::FileNamespaces, manifests::Manifest};

pub fn run(folder: &Path, policy: &Policy, case: &Case) -> Result<(), String> {
    if case.assertions.is_empty() {
        return Err("assertions: a case needs at least one".to_owned());
    }
    let (mut inventory, mut namespaces) = (Inventory::default(), Vec::new());
    for path in &case.inventory {
        for Manifest { value, .. } in read_all(folder, "inventory", path)? {
            inventory.insert(&value);
            namespaces.extend(Gvk::of(&value).is_namespace().then_some(value));
        }
    }
    let object = read_one(folder, "object", &case.object)?;
    let gvk = Gvk::of(&object.value);
    let review = match (gvk.group.as_str(), gvk.kind.as_str()) {
        ("admission.k8s.io", "AdmissionReview") => {
            Review::of_admission(&object.value).map_err(|error| located(&object, error))?
        }
        _ => Review::of_object(object.value.clone()),
    };
    let namespaces = FileNamespaces::new(namespaces.into_iter());
    let namespace = namespaces.get(review.namespace()).map(AsRef::as_ref);
    let evaluate = |review| evaluate(&policy.constraint, review, namespace, &inventory);
    let mut messages = evaluate(review)?;

    let expansion =
        (policy.expander).expand_manifest(&object.value, namespace, policy.providers.as_ref());
    if let Some(failure) = expansion.failures.first() {
        return Err(format!("the expansion failed: {}", failure.message));
    }
    for child in expansion.children {
        let found = evaluate(Review::of_object(child.object.clone()).generated())?;
        messages.extend(found.iter().map(|message| child.message(message)));
    }
    let check = |(index, assertion): (usize, &Assertion)| {
        assertion
            .check(&messages)
            .map_err(|problem| format!("assertions[{index}]: {problem}"))
    };
    case.assertions.iter().enumerate().try_for_each(check)
}

fn evaluate(
    constraint: &Constraint,
    mut review: Review,
    namespace: Option<&Value>,
    inventory: &Inventory,
) -> Result<Vec<String>, String> {
    if let Some(namespace) = namespace {
        review = review.in_namespace(namespace.clone());
    }
    let mut reviewer = Reviewer::new(slice::from_ref(constraint), inventory);
    let Some(verdict) = reviewer.review(0, &review.prepare()) else {
        return Ok(Vec::new());
    };
    match verdict
        .failure
        .filter(|failure| failure.kind != FailureKind::UnknownNamespace)
    {
        Some(failure) => Err(format!(
            "the policy {} failed: {}",
            constraint.template().kind(),
            failure.message
        )),
        None => Ok(verdict
            .violations
            .into_iter()
            .map(|violation| violation.message)
            .collect()),
    }
}
