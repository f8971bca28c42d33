//! Finds the workloads that Pod Security skips because the files lack their Namespace.

use std::collections::BTreeSet;

use audit_core::Warning;
use flotilla_policy::pod_security::{KIND, has_pod};

use crate::{once::NamedObject, policies::Policies};

/// `None` unless the labels of some other Namespace have turned Pod Security on.
pub fn warning(objects: &[NamedObject], policies: &Policies) -> Option<Warning> {
    let mut loaded = policies.loaded.iter();
    loaded.find(|(id, it)| id.kind == KIND && !it.references.is_empty())?;
    let names = || objects.iter().map(|it| &it.name);
    let used = names().filter(|it| has_pod(&it.gvk));
    let used = BTreeSet::from_iter(used.map(|it| &*it.namespace));
    let known = names().filter(|it| it.gvk.is_namespace());
    let known = BTreeSet::from_iter(known.map(|it| &*it.name));
    let missing = Vec::from_iter(&used - &known);
    (!missing.is_empty()).then(|| {
        Warning::general(format!(
            "Pod Security is not audited in {}: add each Namespace to the files, or use --pod-security",
            missing.join(", ")
        ))
    })
}
