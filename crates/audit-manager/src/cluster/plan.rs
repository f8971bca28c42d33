//! Decides what to list, and for which constraints.

use std::{collections::BTreeMap, sync::Arc};

use super::Resource;
use crate::evaluation::group_order;

#[derive(Debug, PartialEq)]
pub struct Listing {
    pub resource: Resource,
    pub constraints: Arc<[usize]>,
}

/// The listings of one kind name, whose groups may serve the same objects, in the order to run them.
pub type Family = Vec<Listing>;

/// Leaves out every resource that no constraint needs. `candidates` gives those that may match one.
pub fn plan<'a>(
    resources: impl Iterator<Item = &'a Resource>,
    candidates: impl Fn(&Resource) -> Vec<usize>,
) -> Vec<Family> {
    let mut resources: Vec<_> = resources.collect();
    resources.sort_by(|a, b| group_order(&a.gvk).cmp(&group_order(&b.gvk)));
    let mut families: BTreeMap<&str, Family> = BTreeMap::new();
    for resource in resources {
        let family = families.entry(&resource.gvk.kind).or_default();
        let mut constraints = candidates(resource);
        // UIDs would settle this too, but only after a second list, and not for an object born between the two.
        for view in family.iter().filter(|view| {
            resource.storage_hash.is_some() && view.resource.storage_hash == resource.storage_hash
        }) {
            constraints.retain(|constraint| !view.constraints.contains(constraint));
        }
        if !constraints.is_empty() {
            family.push(Listing {
                resource: resource.clone(),
                constraints: constraints.into(),
            });
        }
    }
    let mut families: Vec<_> = families
        .into_values()
        .filter(|family| !family.is_empty())
        .collect();
    // The kind with the most constraints is likely the most work, so the cores get it first.
    families.sort_by_key(|family| std::cmp::Reverse(family[0].constraints.len()));
    families
}

#[cfg(test)]
mod tests {
    use super::*;

    fn planned(hash: Option<&str>, core: &[usize], events: &[usize]) -> Vec<(String, Vec<usize>)> {
        let event = |api_version| Resource {
            storage_hash: hash.map(str::to_owned),
            ..Resource::known(api_version, "Event", "events")
        };
        let resources = [
            event("events.k8s.io/v1"),
            event("v1"),
            Resource::known("v1", "Secret", "secrets"),
        ];
        let families = plan(resources.iter(), |resource| {
            match (resource.gvk.group.as_str(), resource.gvk.kind.as_str()) {
                (_, "Secret") => Vec::new(),
                ("", _) => core.to_vec(),
                _ => events.to_vec(),
            }
        });
        families
            .into_iter()
            .flatten()
            .map(|listing| (listing.resource.gvk.group, listing.constraints.to_vec()))
            .collect()
    }

    #[test]
    fn a_second_view_is_listed_only_for_those_who_need_it() {
        let (core, events) = (String::new, || "events.k8s.io".to_owned());
        assert_eq!(planned(Some("h"), &[0], &[0]), [(core(), vec![0])]);
        assert_eq!(
            planned(Some("h"), &[0], &[0, 1]),
            [(core(), vec![0]), (events(), vec![1])]
        );
        assert_eq!(planned(Some("h"), &[], &[1]), [(events(), vec![1])]);
        assert_eq!(
            planned(None, &[0], &[0]),
            [(core(), vec![0]), (events(), vec![0])]
        );
    }
}
