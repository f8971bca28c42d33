//! Plans an audit from the kinds that a cluster serves, and notes what keeps it from the others.

use std::collections::BTreeSet;

use audit_core::{Gap, Plan, Reason, ServedKind, Warning};
use flotilla_policy::{Gvk, ObjectRef, PolicyId};

use super::{api::ApiError, discovery::Discovery};
use crate::{builtin_kinds, idle, policies::Policies};

/// Whether the kinds of this API group are worth discovering.
pub fn wants_group(policies: &Policies, group: &str) -> bool {
    let mut synced = policies.plan.settings.synced_kinds().iter();
    synced.any(|gvk| gvk.group == group) || users_of_group(&policies.plan, group).next().is_some()
}

fn users_of_group<'a>(plan: &'a Plan, group: &'a str) -> impl Iterator<Item = &'a PolicyId> {
    let users = plan.policies.iter().filter(|it| it.may_match_group(group));
    users.map(|policy| &**policy.id())
}

pub fn discovery_gap(subject: &str, error: &ApiError) -> Gap {
    let message = format!("cannot discover its kinds: {error}");
    Gap::new(Reason::DiscoveryFailed, subject, message)
}

/// The plan for the whole cluster. `synced_only` is Gatekeeper's `--audit-from-cache`.
pub fn for_cluster(discovery: &Discovery, policies: &Policies, synced_only: bool) -> Plan {
    let mut plan = policies.plan_for(discovery.known_kinds(), true);
    for (api_version, error) in &discovery.failures {
        let group = Gvk::new(api_version, "").group;
        let mut gap =
            discovery_gap(api_version, error).affecting(users_of_group(&policies.plan, &group));
        gap.hidden_kind = Some(Gvk::new(api_version, ""));
        plan.coverage
            .gaps
            .extend((!gap.constraints.is_empty()).then_some(gap));
    }
    let mut all = plan.clone();
    all.audit(discovery.preferred().map(|resource| resource.served()));
    let matched = kinds_by_policy(&all);
    if synced_only {
        let synced = policies.plan.settings.synced_kinds().iter();
        plan.audit(synced.filter_map(|gvk| Some(discovery.find(gvk)?.served())));
    } else {
        plan = all;
    }
    add_inventory(&mut plan, discovery, policies);

    let warnings = idle::unknown_kinds(policies, &|named| may_exist(discovery, policies, named));
    let is_warned = |id: &PolicyId| warnings.iter().any(|it| it.constraint.as_ref() == Some(id));
    let audited = kinds_by_policy(&plan);
    for ((policy, matched), audited) in policies.plan.policies.iter().zip(matched).zip(audited) {
        let id = policy.id();
        let skipped = Vec::from_iter(&matched - &audited).join(", ");
        let message = if !skipped.is_empty() {
            format!("--audit-from-cache skips the kinds that are not synced: {skipped}")
        } else if matched.is_empty()
            && policies
                .constraints
                .get(id)
                .is_none_or(|it| it.enforcement().applies())
            && plan.coverage.gaps_of(id).next().is_none()
            && !is_warned(id)
        {
            "it matches no kind that the cluster serves".to_owned()
        } else {
            continue;
        };
        plan.coverage.warnings.push(Warning::about(id, message));
    }
    plan.coverage.warnings.extend(warnings);
    plan
}

/// Only a kind's preferred version is audited. Without a version, Kubernetes' own kinds count even
/// where they are not listed, such as Scale.
fn may_exist(discovery: &Discovery, policies: &Policies, named: &Gvk) -> bool {
    let is_named =
        |group: &str, kind: &str| [group, "*"].contains(&&*named.group) && kind == named.kind;
    let has_failed =
        |(api_version, _): &(String, _)| is_named(&Gvk::new(api_version, "").group, &named.kind);
    let mut served = discovery.preferred().map(|resource| &resource.gvk);
    served.any(|it| is_named(&it.group, &it.kind) && ["", &it.version].contains(&&*named.version))
        || (named.version.is_empty()
            && builtin_kinds::is_namespaced(&named.group, &named.kind).is_some())
        || discovery.failures.iter().any(has_failed)
        || (discovery.groups.contains(&named.group) || named.group.is_empty())
            && !wants_group(policies, &named.group)
}

/// The plan for one object, against the cluster's inventory.
pub fn for_object(discovery: &Discovery, policies: &Policies, object: &ObjectRef) -> Plan {
    let mut plan = policies.plan_for(discovery.known_kinds(), true);
    plan.audit([ServedKind {
        gvk: &object.gvk,
        namespaced: Some(!object.namespace.is_empty()),
        storage_hash: None,
    }]);
    add_inventory(&mut plan, discovery, policies);
    plan
}

/// The names of the kinds that each policy may match, in the order of the policies.
fn kinds_by_policy(plan: &Plan) -> Vec<BTreeSet<String>> {
    let mut names = vec![BTreeSet::new(); plan.policies.len()];
    for (gvk, kind) in &plan.kinds {
        for (place, _) in &kind.policies {
            names[*place].insert(gvk.kind.clone());
        }
    }
    names
}

/// Adds the kinds that make up `data.inventory`, if any policy reads that.
pub fn add_inventory(plan: &mut Plan, discovery: &Discovery, policies: &Policies) {
    let readers = plan.inventory_readers().into_iter();
    let readers = Vec::from_iter(readers.map(|place| &**policies.plan.policies[place].id()));
    let kinds = policies.plan.settings.synced_kinds();
    plan.sync(kinds.iter().filter(|gvk| discovery.find(gvk).is_some()));
    let coverage = &mut plan.coverage;
    for (reader, constraint) in policies
        .constraints
        .iter()
        .filter(|(id, _)| readers.contains(id))
    {
        let lacking = match constraint.unsynced_kinds(kinds) {
            missing if !missing.is_empty() => Vec::from_iter(missing).join(", "),
            _ if kinds.is_empty() => "anything".to_owned(),
            _ => continue,
        };
        let message = format!("it reads data.inventory, but no Config or SyncSet syncs {lacking}");
        coverage.warnings.push(Warning::about(reader, message));
    }
    for gvk in kinds.iter().filter(|_| !readers.is_empty()) {
        coverage.synced.insert(gvk.clone(), None);
        if let Some(error) = discovery.failure(gvk) {
            let message = format!("cannot discover it: {error}");
            let gap = Gap::new(Reason::InventoryUnavailable, gvk, message);
            coverage.gaps.push(gap.affecting(readers.iter().copied()));
            plan.lacks_inventory = true;
        } else if discovery.find(gvk).is_none() {
            let message = format!(
                "it reads data.inventory, which lacks {gvk}: the cluster does not serve that"
            );
            let warnings = readers.iter().map(|id| Warning::about(id, message.clone()));
            coverage.warnings.extend(warnings);
        }
    }
}
