//! Works out which kinds an audit reads, and notes what keeps it from the others.

use std::collections::BTreeSet;

use policy_engine::Gvk;

use super::{
    ApiError, Discovery, Resource, Scope,
    plan::{self, Family},
};
use crate::{
    coverage::{Coverage, Gap, Reason, Warning},
    evaluation::needs,
    policies::Policies,
};

/// Whether the kinds of this API group are worth discovering.
pub fn wants_group(policies: &Policies, group: &str) -> bool {
    policies
        .settings
        .synced_kinds()
        .iter()
        .any(|gvk| gvk.group == group)
        || !users_of_group(policies, group).is_empty()
}

fn users_of_group(policies: &Policies, group: &str) -> Vec<usize> {
    (0..policies.ids.len())
        .filter(|index| policies.may_match_group(*index, group))
        .collect()
}

/// The gap of a discovery that could not even start.
pub fn blind_gap(policies: &Policies, error: &ApiError) -> Gap {
    discovery_gap("the API server", error).affecting(&policies.ids)
}

fn discovery_gap(subject: &str, error: &ApiError) -> Gap {
    Gap::new(
        Reason::DiscoveryFailed,
        subject,
        format!("cannot discover its kinds: {error}"),
    )
}

/// The kinds that make up `data.inventory`.
#[derive(Default)]
pub struct Synced {
    /// None unless some constraint reads the inventory.
    pub resources: Vec<Resource>,
    pub readers: Vec<usize>,
    /// Part of the inventory is missing, so its readers cannot run.
    pub is_starved: bool,
}

pub fn synced(discovery: &Discovery, policies: &Policies, coverage: &mut Coverage) -> Synced {
    let mut synced = Synced {
        readers: needs::inventory_readers(policies),
        ..Synced::default()
    };
    if synced.readers.is_empty() {
        return synced;
    }
    coverage
        .warnings
        .extend(inventory_warnings(policies, &synced.readers));
    for gvk in policies.settings.synced_kinds() {
        let readers = policies.ids_of(&synced.readers);
        coverage.synced.insert(gvk.clone(), None);
        synced.resources.extend(discovery.find(gvk).cloned());
        if let Some(error) = discovery.failure(gvk) {
            let gap = Gap::new(
                Reason::InventoryUnavailable,
                gvk,
                format!("cannot discover it: {error}"),
            );
            coverage.gaps.push(gap.affecting(readers));
            synced.is_starved = true;
        } else if discovery.find(gvk).is_none() {
            let message = format!(
                "it reads data.inventory, which lacks {gvk}: the cluster does not serve that"
            );
            coverage
                .warnings
                .extend(readers.map(|id| Warning::about(id, message.clone())));
        }
    }
    synced
}

/// The kinds to audit, for all constraints but the `benched`.
pub fn audited(
    discovery: &Discovery,
    policies: &Policies,
    scope: Scope,
    benched: &[usize],
    coverage: &mut Coverage,
) -> Vec<Family> {
    for (api_version, error) in &discovery.failures {
        let users = users_of_group(policies, &Gvk::new(api_version, "").group);
        if !users.is_empty() {
            coverage
                .gaps
                .push(discovery_gap(api_version, error).affecting(policies.ids_of(&users)));
        }
    }
    let candidates = |resource: &Resource| {
        let may_match =
            |index: &usize| policies.may_match(*index, &resource.gvk, resource.namespaced);
        (0..policies.ids.len())
            .filter(may_match)
            .filter(|index| !benched.contains(index))
            .collect()
    };
    let families = plan::plan(discovery.preferred(), candidates);
    coverage
        .warnings
        .extend(idle_warnings(&families, policies, coverage));
    if !scope.synced_only {
        return families;
    }
    let is_synced = |resource: &&Resource| policies.settings.synced_kinds().contains(&resource.gvk);
    let narrowed = plan::plan(discovery.resources.iter().filter(is_synced), candidates);
    coverage
        .warnings
        .extend(unsynced_warnings(&families, &narrowed, policies));
    narrowed
}

/// The kinds that a plan lists for a constraint.
fn kinds_for(families: &[Family], constraint: usize) -> BTreeSet<&str> {
    let listings = families
        .iter()
        .flatten()
        .filter(|listing| listing.constraints.contains(&constraint));
    listings
        .map(|listing| listing.resource.gvk.kind.as_str())
        .collect()
}

/// A wrong `apiGroups` or a misspelt kind otherwise just reads as 0.
fn idle_warnings(families: &[Family], policies: &Policies, coverage: &Coverage) -> Vec<Warning> {
    let enforced = policies.select(|constraint| constraint.enforcement().applies());
    let idle = enforced
        .into_iter()
        .filter(|index| kinds_for(families, *index).is_empty())
        .map(|index| &policies.ids[index]);
    let unexplained = idle.filter(|id| coverage.gaps_of(id).next().is_none());
    unexplained
        .map(|id| Warning::about(id, "it matches no kind that the cluster serves".to_owned()))
        .collect()
}

fn unsynced_warnings(all: &[Family], synced: &[Family], policies: &Policies) -> Vec<Warning> {
    let warning = |(index, id)| {
        let skipped = Vec::from_iter(&kinds_for(all, index) - &kinds_for(synced, index)).join(", ");
        (!skipped.is_empty()).then(|| {
            Warning::about(
                id,
                format!("--audit-from-cache skips the kinds that are not synced: {skipped}"),
            )
        })
    };
    policies
        .ids
        .iter()
        .enumerate()
        .filter_map(warning)
        .collect()
}

fn inventory_warnings(policies: &Policies, readers: &[usize]) -> Vec<Warning> {
    let kinds = policies.settings.synced_kinds();
    let warning = |index: &usize| {
        let lacking = match policies.constraints[*index]
            .template()
            .unsynced_kinds(kinds.iter())
        {
            missing if !missing.is_empty() => missing.join(", "),
            _ if kinds.is_empty() => "anything".to_owned(),
            _ => return None,
        };
        Some(Warning::about(
            &policies.ids[*index],
            format!("it reads data.inventory, but no Config or SyncSet syncs {lacking}"),
        ))
    };
    readers.iter().filter_map(warning).collect()
}
