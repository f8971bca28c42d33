//! Finds the policies whose results depend on a guess of [`Placement`].

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use audit_core::{Covered, Gap, Reason, Violations};
use flotilla_policy::{EXCEPTION_KIND, ObjectRef, gatekeeper::Constraint};
use serde_json::Value;

use super::Placement;
use crate::{once::NamedObject, policies::Policies};

const NAMESPACE_CLAUSES: [&str; 4] = [
    "scope",
    "namespaces",
    "excludedNamespaces",
    "namespaceSelector",
];
const NAME_NAMESPACE: &str = "the namespace, which the document lacks; name that with -n";
const ADD_CRD: &str = "whether the kind is namespaced; add its CRD to the policies";

/// A gap for each constraint that a guess may have kept from an object. With a `subject`, only that
/// object counts.
pub fn gaps(
    placement: &Placement,
    policies: &Policies,
    objects: &[NamedObject],
    subject: Option<&ObjectRef>,
) -> Vec<Gap> {
    let namespaces = objects.iter().filter(|it| it.name.gvk.is_namespace());
    let namespaces = namespaces.filter_map(|it| Some((&it.name.name, it.parse().ok()?)));
    let namespaces = BTreeMap::<_, Value>::from_iter(namespaces);
    let parents = |it: &Constraint| {
        Vec::from_iter(
            policies
                .expansions
                .iter()
                .flat_map(|all| all.parents_for(it)),
        )
    };
    let constraints = Vec::from_iter(
        policies
            .constraints
            .iter()
            .map(|(id, it)| (id, it, parents(it))),
    );
    let placed = placement
        .placed
        .iter()
        .map(|it| (it, placement.namespace.is_none()));
    let guessed = placed.chain(placement.unsure.iter().map(|it| (it, false)));
    let mut doubts = BTreeMap::new();
    for (object, is_in_default) in guessed {
        let (name, gvk) = (&object.name, &object.name.gvk);
        let Some(value) = object
            .parse()
            .ok()
            .filter(|_| subject.is_none_or(|it| it == name))
        else {
            continue;
        };
        let is_in_default = is_in_default && !name.namespace.is_empty();
        let is_excluded =
            (policies.plan.settings).excludes_from_audit(gvk, &name.namespace, &name.name);
        let pod = LazyCell::new(|| Some(policies.pods.as_ref()?.pod_of(&value, None)?.object));
        // A mutator that needs the Namespace leaves no Pod here, and the audit has its own gap then.
        let holds_for_pod = |id, test: &dyn Fn(&Value) -> bool| {
            policies.judges_pods_of(id, gvk) && pod.as_ref().is_some_and(test)
        };
        for (id, loaded) in policies.loaded.iter().filter(|_| is_in_default) {
            if loaded
                .depends_on_namespace
                .as_ref()
                .is_some_and(|it| it(&value) || holds_for_pod(id, it))
            {
                doubts.entry((id, NAME_NAMESPACE)).or_insert((0, object)).0 += 1;
            }
        }
        for (id, constraint, parents) in &constraints {
            let is_parent = parents.contains(gvk);
            let is_skipped_for_namespace = || {
                let mismatch = constraint.mismatch(&value, namespaces.get(&name.namespace), false);
                is_excluded || mismatch.is_some_and(|it| NAMESPACE_CLAUSES.contains(&&*it.field))
            };
            let pod_depends =
                |pod: &Value| is_excluded || constraint.depends_on_namespace(pod, false);
            let cause = if is_in_default && holds_for_pod(*id, &pod_depends) {
                NAME_NAMESPACE
            } else if !is_parent && !constraint.may_match(gvk, None) {
                continue;
            } else if is_in_default
                && (is_excluded || constraint.depends_on_namespace(&value, is_parent))
            {
                NAME_NAMESPACE
            } else if placement.scope_of(gvk).is_guess() && is_skipped_for_namespace() {
                ADD_CRD
            } else {
                continue;
            };
            doubts.entry((*id, cause)).or_insert((0, object)).0 += 1;
        }
    }
    let gaps = doubts.into_iter().map(|((id, cause), (count, object))| {
        let (kind, name) = (&object.name.gvk.kind, &object.name.name);
        let origin = object.raw.origin.as_ref().map(ToString::to_string);
        let example = format!("{kind} {name} ({})", origin.unwrap_or_default());
        let message = match count {
            1 => format!("the result for {example} depends on {cause}"),
            _ => format!("the result for {count} objects, such as {example}, depends on {cause}"),
        };
        Gap::new(Reason::NamespaceUnavailable, id, message).affecting([id])
    });
    gaps.collect()
}

/// A gap for each exception on some namespaces that has excused an object which is only assumed to
/// be in `default`.
pub fn excused(placement: &Placement, policies: &Policies, violations: &Violations) -> Vec<Gap> {
    let exceptions = policies.exceptions.values().flatten();
    let picking = exceptions.filter(|it| it.picks_namespaces());
    let picking = BTreeSet::from_iter(picking.map(|it| &it.reference().name));
    if picking.is_empty() || placement.namespace.is_some() {
        return Vec::new();
    }
    let placed = placement.placed.iter();
    let placed = placed.filter(|it| !it.name.namespace.is_empty());
    let placed = BTreeSet::from_iter(placed.map(|it| (&it.name, it.raw.origin.as_ref())));
    let mut gaps = BTreeMap::new();
    for Covered {
        violation,
        exception,
    } in violations.excepted()
    {
        let (object, name) = (&violation.object, &exception.name);
        if picking.contains(name) && placed.contains(&(&object.reference(), object.origin())) {
            let gap = gaps.entry(name.clone()).or_insert_with(|| {
                let example = format!("{} {}", object.gvk.kind, object.name());
                let message = format!("whether it covers {example} depends on {NAME_NAMESPACE}");
                Gap::new(
                    Reason::NamespaceUnavailable,
                    format!("{EXCEPTION_KIND}/{name}"),
                    message,
                )
            });
            gap.constraints.insert((*violation.policy).clone());
        }
    }
    gaps.into_values().collect()
}
