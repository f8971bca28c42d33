//! Details that quietly keep a constraint from flagging in files what its author meant it to.

use std::collections::BTreeSet;

use audit_core::Warning;
use flotilla_policy::Gvk;

use crate::{builtin_kinds, idle, once::NamedObject, policies::Policies};

pub fn warnings(objects: &[NamedObject], policies: &Policies) -> Vec<Warning> {
    let kinds = BTreeSet::from_iter(objects.iter().map(|object| &object.name.gvk));
    // Files need not hold every kind. So a kind is doubted only if Kubernetes would have it, or if
    // the files have one that it was likely meant for.
    let may_exist = |named: &Gvk| {
        let is_in_group = |group: &str| named.group == "*" || named.group == group;
        let has_version = |it: &Gvk| named.version.is_empty() || named.version == it.version;
        let mut alike = kinds.iter().filter(|it| is_meant(&named.kind, &it.kind));
        let is_builtin = builtin_kinds::is_namespaced(&named.group, &named.kind).is_some();
        match alike
            .clone()
            .find(|it| is_in_group(&it.group) && it.kind == named.kind)
        {
            Some(_) => alike.any(|it| is_in_group(&it.group) && has_version(it)),
            None if named.group != "*" && builtin_kinds::is_in_builtin_group(named) => is_builtin,
            // Two API groups may each have a kind of one name.
            None => is_builtin || alike.all(|it| it.kind == named.kind),
        }
    };
    let mut warnings = idle::unknown_kinds(policies, &may_exist);
    for (id, constraint) in &policies.constraints {
        let is_matched =
            |gvk: &Gvk| constraint.may_match(gvk, None) || constraint.may_match_generated(gvk);
        let is_warned = warnings.iter().any(|it| it.constraint.as_ref() == Some(id));
        let enforcement = constraint.enforcement();
        for gvk in kinds
            .iter()
            .filter(|gvk| enforcement.applies() && !is_warned && !is_matched(gvk))
        {
            let alike = constraint
                .named_kinds()
                .find(|(kind, _)| is_meant(kind, &gvk.kind));
            warnings.extend(alike.map(|(kind, groups)| {
                let message = format!(
                    "it matches {kind} in the API groups {groups:?}, so it skips each {gvk}"
                );
                Warning::about(id, message)
            }));
        }
        let is_out_of_scope = |gvk: &&&Gvk| {
            let is_namespaced = builtin_kinds::is_namespaced(&gvk.group, &gvk.kind);
            constraint.named_kinds().any(|(kind, _)| kind == gvk.kind)
                && constraint.may_match(gvk, None)
                && !constraint.may_match(gvk, is_namespaced)
        };
        warnings.extend(kinds.iter().filter(is_out_of_scope).map(|gvk| {
            Warning::about(
                id,
                format!(
                    "it cannot fire on {}: its scope excludes that kind",
                    gvk.kind
                ),
            )
        }));
        let message = match enforcement.action.as_str() {
            _ if !enforcement.applies() => {
                "it does not run on files, as it is not scoped to gator.gatekeeper.sh".to_owned()
            }
            "deny" | "dryrun" | "warn" | "scoped" => continue,
            action => format!(
                "{action:?} is no enforcement action that a cluster accepts, and does not deny"
            ),
        };
        warnings.push(Warning::about(id, message));
    }
    warnings
}

/// Whether `named` is the kind, or its plural, in any case.
pub(super) fn is_meant(named: &str, kind: &str) -> bool {
    let ending = named.to_lowercase();
    matches!(
        ending.strip_prefix(&kind.to_lowercase()),
        Some("" | "s" | "es")
    )
}
