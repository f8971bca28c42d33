//! The objects in files that would start Pods, and that the policies on Pods cannot judge.

use audit_core::{Gap, Reason};
use flotilla_policy::{
    Gvk, ObjectRef, PolicyId,
    pod_security::{KIND, misspelt_fields, workload_like},
};
use serde_json::Value;

use super::placement::Placement;
use crate::{
    builtin_kinds,
    once::NamedObject,
    policies::{Policies, PolicySources},
};

pub struct Unjudged {
    pub name: ObjectRef,
    /// `None` for a custom kind, which is no mistake.
    pub gap: Option<Gap>,
}

/// The objects that Pod Security cannot judge.
pub fn find(
    objects: &[NamedObject],
    placement: &Placement,
    policies: &Policies,
    sources: &PolicySources,
) -> Vec<Unjudged> {
    let levels = Vec::from_iter(policies.loaded.keys().filter(|id| id.kind == KIND));
    let unjudged = |object: &NamedObject| {
        let (name, gvk) = (&object.name, &object.name.gvk);
        let is_builtin = builtin_kinds::is_in_builtin_group(gvk);
        let mistake = type_mistake(gvk);
        let problem = match workload_like(gvk) {
            _ if mistake.is_some() => mistake,
            Some(right) if right == *gvk => {
                let fields = Vec::from_iter(misspelt_fields(&object.parse().ok()?));
                Some((!fields.is_empty()).then(|| fields.join("; "))?)
            }
            Some(right) if !placement.has_crd(gvk) => Some(format!(
                "it is written as {gvk}; write {right}, or add its CRD to the policies"
            )),
            _ if is_builtin || name.namespace.is_empty() || sources.kind_of(gvk).is_some() => {
                return None;
            }
            _ if has_containers(&object.parse().ok()?["spec"]) => None,
            _ => return None,
        };
        let gap = problem.map(|problem| {
            let message = format!("Pod Security cannot judge it: {problem}");
            gap(object, message, levels.iter().copied())
        });
        Some(Unjudged {
            name: name.clone(),
            gap,
        })
    };
    match levels.is_empty() {
        true => Vec::new(),
        false => audited(objects, policies).filter_map(unjudged).collect(),
    }
}

/// A gap for each workload whose wrong type keeps its Pod from the other policies on Pods.
pub fn mistyped_workloads(objects: &[NamedObject], policies: &Policies) -> Vec<Gap> {
    let pod = Gvk::new("v1", "Pod");
    let mistyped = |object: &NamedObject| {
        let gvk = &object.name.gvk;
        let mistake = type_mistake(gvk).filter(|_| workload_like(gvk).as_ref() != Some(&pod))?;
        let missing = policies.plan.policies.iter().filter(|it| {
            it.id().kind != KIND && it.needs(&pod, None).is_some() && it.needs(gvk, None).is_none()
        });
        let ids = Vec::from_iter(missing.map(|it| &**it.id()));
        (!ids.is_empty()).then(|| gap(object, format!("its Pod is not judged: {mistake}"), ids))
    };
    audited(objects, policies).filter_map(mistyped).collect()
}

/// The objects that the Config does not exclude.
fn audited<'a>(
    objects: &'a [NamedObject],
    policies: &Policies,
) -> impl Iterator<Item = &'a NamedObject> {
    let settings = &policies.plan.settings;
    objects.iter().filter(move |NamedObject { name, .. }| {
        !settings.excludes_from_audit(&name.gvk, &name.namespace, &name.name)
    })
}

/// What is wrong with a type of a built-in group that only resembles a Pod's or a workload's.
fn type_mistake(gvk: &Gvk) -> Option<String> {
    let right = workload_like(gvk).filter(|right| right != gvk)?;
    builtin_kinds::is_in_builtin_group(gvk)
        .then(|| format!("it is written as {gvk}, and must be {right}"))
}

fn gap<'a>(
    object: &NamedObject,
    message: String,
    policies: impl IntoIterator<Item = &'a PolicyId>,
) -> Gap {
    Gap {
        source: object.raw.origin.as_ref().map(ToString::to_string),
        ..Gap::new(Reason::EvaluationFailed, &object.name, message).affecting(policies)
    }
}

fn has_containers(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            value["containers"][0].is_object() || fields.values().any(has_containers)
        }
        Value::Array(items) => items.iter().any(has_containers),
        _ => false,
    }
}
