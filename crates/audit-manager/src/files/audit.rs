//! One audit of documents that have been read.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use audit_core::{Plan, RawObject, Role, ServedKind, Update};
use flotilla_policy::{Gvk, Namespace};

use super::duplicates;
use crate::once::{NamedObject, Once, Outcome};

/// How many objects are parsed and evaluated at a time.
const PAGE_SIZE: usize = 500;

/// What stands for a Namespace that the files lack.
pub fn missing_namespace(name: &str) -> Namespace {
    let cause = format!("it needs the Namespace {name}; add that to the files");
    Namespace::Unavailable(cause.into())
}

/// Audits documents, all of which are also the inventory. It must run on a thread of its own.
pub fn audit(
    mut plan: Plan,
    mut objects: Vec<NamedObject>,
    once: Once,
    missing: fn(&str) -> Namespace,
) -> Outcome {
    // Documents of one name that differ are each audited: any of them may be the one applied.
    let mut seen = HashSet::new();
    objects.retain(|object| seen.insert(object.raw.json.clone()));
    drop(seen);
    let kinds = BTreeSet::from_iter(objects.iter().map(|object| &object.name.gvk));
    let audited = match &once.subject {
        Some(subject) => vec![&subject.name.gvk],
        None => kinds.iter().copied().collect(),
    };
    plan.audit(audited.into_iter().map(|gvk| ServedKind {
        gvk,
        namespaced: None,
        storage_hash: None,
    }));
    plan.sync(kinds);
    let duplicates = duplicates::gaps(&plan, &objects);
    plan.coverage.gaps.extend(duplicates);
    let (mut by_kind, role) = (BTreeMap::<Gvk, Vec<RawObject>>::new(), once.role());
    for NamedObject { name, raw } in objects {
        let page = by_kind.entry(name.gvk).or_default();
        let role = if raw.role == Role::Any {
            role
        } else {
            raw.role
        };
        page.push(RawObject { role, ..raw });
    }
    let order = Vec::from_iter(plan.rounds().into_iter().flatten().flatten().cloned());
    let updates = order.into_iter().flat_map(|gvk| {
        let mut objects = by_kind.remove(&gvk).unwrap_or_default().into_iter();
        let pages = std::iter::from_fn(move || {
            let page = Vec::from_iter(objects.by_ref().take(PAGE_SIZE));
            (!page.is_empty()).then_some(Update::Listed(page))
        });
        pages
            .chain([Update::ListFinished])
            .map(move |update| (gvk.clone(), update))
    });
    once.run(plan, Box::new(missing), updates)
}
