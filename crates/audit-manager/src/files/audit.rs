//! One audit of documents that have been read.

use std::collections::{BTreeMap, BTreeSet};

use audit_core::{Plan, RawObject, Role, ServedKind, Update};
use flotilla_policy::{Gvk, Namespace};

use super::{copies, duplicates};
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
    objects: Vec<NamedObject>,
    once: Once,
    missing: fn(&str) -> Namespace,
) -> Outcome {
    let mut pages = add_to_plan(&mut plan, objects, &once, |plan, kinds| plan.sync(kinds));
    let order = Vec::from_iter(plan.rounds().into_iter().flatten().flatten().cloned());
    let updates = order.into_iter().flat_map(|gvk| {
        let pages = pages.remove(&gvk).unwrap_or_default().into_iter();
        pages
            .chain([Update::ListFinished])
            .map(move |update| (gvk.clone(), update))
    });
    once.run(plan, Box::new(missing), updates)
}

/// Has the plan audit these documents, and gives the pages of each kind. `add_inventory` is called
/// with their kinds.
pub fn add_to_plan(
    plan: &mut Plan,
    mut objects: Vec<NamedObject>,
    once: &Once,
    add_inventory: impl FnOnce(&mut Plan, BTreeSet<&Gvk>),
) -> BTreeMap<Gvk, Vec<Update>> {
    copies::remove(&mut objects);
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
    add_inventory(plan, kinds);
    let duplicates = duplicates::gaps(plan, &objects);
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
    let pages = by_kind.into_iter().map(|(gvk, objects)| {
        let mut objects = objects.into_iter();
        let pages = std::iter::from_fn(|| {
            let page = Vec::from_iter(objects.by_ref().take(PAGE_SIZE));
            (!page.is_empty()).then_some(Update::Listed(page))
        });
        (gvk, pages.collect())
    });
    pages.collect()
}
