//! Finds documents of one name where policies can only be shown one.

use std::collections::BTreeMap;

use audit_core::{Gap, Plan, Reason, Role};
use flotilla_policy::{ObjectRef, Reads};

use crate::once::NamedObject;

/// A gap for each Namespace, and each object of the inventory, whose documents differ in what a
/// policy reads. That policy's results would otherwise depend on the order of the files, unseen.
pub fn gaps(plan: &Plan, objects: &[NamedObject]) -> Vec<Gap> {
    let mut by_name = BTreeMap::<&ObjectRef, Vec<&NamedObject>>::new();
    for object in objects.iter().filter(|it| it.raw.role != Role::Subject) {
        let kind = plan.kinds.get(&object.name.gvk);
        if kind.is_some_and(|kind| kind.is_context()) && !object.name.name.is_empty() {
            by_name.entry(&object.name).or_default().push(object);
        }
    }
    by_name.retain(|_, documents| documents.len() > 1);
    let gap = |(name, documents): (&ObjectRef, Vec<&NamedObject>)| {
        let (last, others) = documents.split_last()?;
        let mut readers = readers(plan, name);
        let differs = |document: &NamedObject, reads: &Reads| {
            let read = |it: &NamedObject| reads.decode(&it.raw.json, &name.gvk, |_, _| ()).ok();
            document.raw.json != last.raw.json && read(document) != read(last)
        };
        readers.retain(|(_, reads)| others.iter().any(|other| differs(other, reads)));
        let other =
            (others.iter()).find(|it| readers.iter().any(|(_, reads)| differs(it, reads)))?;
        let origin = other.raw.origin.as_ref()?;
        let via = origin.rendered_from().map(|from| format!(" (via {from})"));
        let message = format!(
            "policies read this document and not the one at {origin}{}, which differs; \
             check the two in separate runs",
            via.unwrap_or_default()
        );
        let ids = readers
            .iter()
            .map(|(policy, _)| &**plan.policies[*policy].id());
        Some(Gap {
            source: last.raw.origin.as_ref().map(ToString::to_string),
            ..Gap::new(Reason::DuplicateObject, name, message).affecting(ids)
        })
    };
    by_name.into_iter().filter_map(gap).collect()
}

/// The policies that read this object while they evaluate others, each with what it reads.
fn readers(plan: &Plan, object: &ObjectRef) -> Vec<(usize, Reads)> {
    let (gvk, mut readers) = (&object.gvk, Vec::new());
    if !(plan.settings).excludes_from_sync(gvk, &object.namespace, &object.name) {
        let reads = |policy: &usize| (*policy, plan.policies[*policy].inventory_reads(gvk));
        readers.extend(plan.kinds[gvk].inventory_readers.iter().map(reads));
    }
    if gvk.is_namespace() {
        let uses = plan.kinds.values().flat_map(|kind| &kind.policies);
        readers
            .extend(uses.filter_map(|(policy, needs)| Some((*policy, needs.namespace.clone()?))));
    }
    readers
}
