//! What warnings and `explain` say of Kyverno's PolicyExceptions.

use audit_core::Warning;
use flotilla_policy::{
    PolicyId,
    admission::{Options, is_lifted_by},
};
use serde_json::Value;

use super::{
    document::{Document, name_of},
    loaded::LoadedPolicy,
};

/// The ends of the names of Kyverno's kinds that an exception may name, and that no audit runs.
const OTHER_KINDS: [&str; 4] = [
    "ImageValidatingPolicy",
    "MutatingPolicy",
    "GeneratingPolicy",
    "DeletingPolicy",
];

/// A warning for each entry of `spec.policyRefs` that names none of `policies`.
pub fn dangling(exception: &Document, policies: &[&Document]) -> Vec<Warning> {
    let warning = |reference: &Value| {
        let [kind, name] = ["kind", "name"].map(|it| reference[it].as_str().unwrap_or_default());
        let is_known = OTHER_KINDS.iter().any(|it| kind.ends_with(it))
            || policies
                .iter()
                .any(|it| it.value["kind"] == kind && name_of(&it.value) == name);
        let id = PolicyId::of(&exception.value);
        (!is_known).then(|| {
            Warning::general(format!(
                "{id}: spec.policyRefs: there is no {kind} {name:?}"
            ))
        })
    };
    let references = exception.value["spec"]["policyRefs"].as_array();
    references
        .into_iter()
        .flatten()
        .filter_map(warning)
        .collect()
}

/// Has `explain` name the exception that takes an object out of the policy.
pub fn naming(
    mut loaded: LoadedPolicy,
    policy: &Document,
    exceptions: &[&Document],
    options: Options,
) -> LoadedPolicy {
    let Some(general) = loaded.mismatch.take_if(|_| !exceptions.is_empty()) else {
        return loaded;
    };
    let policy = policy.value.clone();
    let exceptions = Vec::from_iter(exceptions.iter().map(|it| it.value.clone()));
    loaded.mismatch = Some(Box::new(move |object, namespace| {
        let (field, reason) = general(object, namespace)?;
        let may_be_lifted = field == "PolicyException" || reason.contains("PolicyException");
        let lifts =
            |it: &&Value| may_be_lifted && is_lifted_by(&policy, it, object, namespace, options);
        Some(match exceptions.iter().find(lifts).map(PolicyId::of) {
            Some(id) => (id.kind.clone(), format!("{} applies", id.qualified_name())),
            None => (field, reason),
        })
    }));
    loaded
}
