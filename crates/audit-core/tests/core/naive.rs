//! An audit from scratch, which shares no code with the core: every policy on every whole object.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_policy::{
    Gvk, Inventory, Namespace, ObjectRef, Policy, Projection, Reads, Settings, Subject,
};
use serde_json::Value;

use crate::exceptions::Rule;

/// What is compared.
#[derive(Debug, Default, PartialEq)]
pub struct Result {
    /// By policy, in the order of a report.
    pub violations: BTreeMap<String, Vec<String>>,
    /// Each violation that an exception covers, or covered, with the exception that it is listed under.
    pub covered: BTreeSet<String>,
    /// How many violations each exception covers, or covered.
    pub by_exception: BTreeMap<String, u64>,
    pub evaluated: BTreeMap<String, u64>,
    /// By namespace and policy, the objects on which it found nothing.
    pub passes: BTreeMap<(String, String), u64>,
    /// Each policy and object that gave no result.
    pub misses: BTreeSet<String>,
    pub objects: u64,
    pub excluded: u64,
}

pub fn audit(
    policies: &[Arc<dyn Policy>],
    rules: &[Rule],
    now: i64,
    settings: &Settings,
    objects: &BTreeMap<ObjectRef, Value>,
) -> Result {
    let whole = |object| Projection::of(object, &Reads::whole());
    let mut inventory = Inventory::default();
    for (name, object) in objects
        .iter()
        .filter(|(name, _)| name.gvk.kind == "Service")
    {
        if !settings.excludes_from_sync(&name.gvk, &name.namespace, &name.name) {
            inventory.put(name, Some(whole(object)));
        }
    }
    let may_match = |policy: &Arc<dyn Policy>, gvk: &Gvk| {
        policy.needs(gvk, Some(!gvk.is_namespace())).is_some()
    };
    let mut result = Result {
        by_exception: rules.iter().map(|it| (it.name.clone(), 0)).collect(),
        ..Result::default()
    };
    for policy in policies {
        result
            .violations
            .insert(policy.id().name.clone(), Vec::new());
        result.evaluated.insert(policy.id().name.clone(), 0);
    }
    for (name, object) in objects {
        // The core group sorts first, and shows an object first.
        let in_core = ObjectRef {
            gvk: Gvk::new("v1", &name.gvk.kind),
            ..name.clone()
        };
        let is_repeat = in_core != *name
            && objects
                .get(&in_core)
                .is_some_and(|it| it["metadata"]["uid"] == object["metadata"]["uid"]);
        let is_audited = |gvk| policies.iter().any(|policy| may_match(policy, gvk));
        let is_counted = is_audited(&name.gvk) && !(is_repeat && is_audited(&in_core.gvk));
        if settings.excludes_from_audit(&name.gvk, &name.namespace, &name.name) {
            result.excluded += u64::from(is_counted);
            continue;
        }
        result.objects += u64::from(is_counted);
        let namespace = ObjectRef {
            gvk: Gvk::new("v1", "Namespace"),
            namespace: String::new(),
            name: name.namespace.clone(),
        };
        let holder = objects.get(&namespace);
        let namespace = match holder {
            Some(namespace) => Namespace::Known(namespace.clone().into()),
            None if name.namespace.is_empty() => Namespace::Absent,
            None => Namespace::Unavailable("gone".into()),
        };
        for policy in policies
            .iter()
            .filter(|it| !(is_repeat && may_match(it, &in_core.gvk)))
        {
            // In the plain mode every policy counts as reading the Namespace, so only those that do get none.
            let reads_namespace = policy.id().name.starts_with("namespace");
            let namespace = match namespace {
                Namespace::Unavailable(_) if !reads_namespace => Namespace::Absent,
                _ => namespace.clone(),
            };
            let Some(verdict) =
                policy.evaluate(&Subject::new(&whole(object), namespace), &inventory)
            else {
                continue;
            };
            let id = &policy.id().name;
            let mut is_missed = verdict.failure.is_some();
            let mut messages = verdict.messages.to_vec();
            messages.sort();
            let api_version = name.gvk.api_version();
            for message in messages {
                let (text, enforcement) = (&message.text, &message.enforcement);
                let line = format!("{id} {api_version} {name}: {text} ({enforcement})");
                let covers = |rule: &Rule| rule.covers(id, object, holder, &message);
                let in_force = |rule: &&Rule| rule.expires > now;
                is_missed |= rules.iter().filter(in_force).any(|it| covers(it).is_none());
                let covering = rules.iter().filter(|it| covers(it) == Some(true));
                let (current, expired): (Vec<_>, Vec<_>) = covering.partition(in_force);
                let stands = current.is_empty();
                let counted = if stands { expired } else { current };
                for rule in &counted {
                    *result.by_exception.get_mut(&rule.name).unwrap() += 1;
                }
                if let Some(rule) = counted.iter().min_by_key(|it| (-it.expires, &it.name)) {
                    let state = if stands { "returned" } else { "excepted" };
                    result
                        .covered
                        .insert(format!("{state} {} {line}", rule.name));
                }
                let violations = result.violations.get_mut(id).unwrap();
                violations.extend(stands.then_some(line));
            }
            if !is_missed && verdict.messages.is_empty() {
                let key = (name.namespace.clone(), id.clone());
                *result.passes.entry(key).or_default() += 1;
            }
            match is_missed {
                true => drop(result.misses.insert(format!("{id} {} {name}", name.gvk))),
                false => *result.evaluated.get_mut(id).unwrap() += 1,
            }
        }
    }
    result
}
