//! Tells the documents that were meant as policies or exceptions, but have the wrong type.

use flotilla_policy::{EXCEPTION_API_VERSION, EXCEPTION_KIND, Gvk};
use serde_json::Value;

use super::{
    kind::PolicyKind,
    role::{GatekeeperKind, Role},
    source::{PolicySources, Purpose},
};

/// The versions in which Kubernetes and Kyverno have served their policies.
const VERSIONS: [&str; 3] = ["v1", "v1beta1", "v1alpha1"];

/// The type that a document of this type must have instead. `spec` is asked for only if it matters.
pub fn intended_type(
    gvk: &Gvk,
    spec: impl FnOnce() -> Value,
    sources: &PolicySources,
) -> Option<Gvk> {
    let is_alike = |kind: &str| kind.eq_ignore_ascii_case(&gvk.kind);
    if let Some(known) = GatekeeperKind::all().find(|it| is_alike(it.kind)) {
        // Other projects have kinds of these names too.
        let is_common = matches!(
            known.role,
            Role::Config | Role::Provider | Role::Connection | Role::SyncSet
        );
        let is_meant = !is_common || gvk.api_version().contains("gatekeeper");
        return (is_meant && Role::of(gvk).is_none() && sources.is_on(PolicyKind::Constraint))
            .then(|| Gvk::new(known.api_version, known.kind));
    }
    let mut kinds = sources.on().flat_map(|it| it.kinds());
    let known = kinds.find(|it| it.purpose != Purpose::Listing && is_alike(it.kind))?;
    let is_read = known.group == gvk.group && known.kind == gvk.kind;
    if known.kind == EXCEPTION_KIND {
        // Its loader checks the version.
        return (!is_read).then(|| Gvk::new(EXCEPTION_API_VERSION, EXCEPTION_KIND));
    }
    // Kyverno's older policies have a PolicyException of their own.
    let is_older = || gvk.group == "kyverno.io" && !spec()["exceptions"].is_null();
    let is_right = (is_read && VERSIONS.contains(&&*gvk.version)) || is_older();
    (!is_right).then(|| Gvk::new(&format!("{}/v1", known.group), known.kind))
}
