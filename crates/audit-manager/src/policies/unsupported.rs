//! Lists the policies of engines that the audit cannot run, so that none seems to have passed.

use flotilla_policy::PolicyId;

use super::{
    documents::Documents,
    kind::PolicyKind,
    source::{DocumentKind, Loading, PolicySource, Purpose},
};

const fn kind(group: &'static str, kind: &'static str, is_namespaced: bool) -> DocumentKind {
    DocumentKind {
        group,
        kind,
        is_namespaced,
        purpose: Purpose::Listing,
    }
}

#[rustfmt::skip]
static KINDS: [DocumentKind; 10] = [
    kind("kyverno.io", "ClusterPolicy", false),
    kind("kyverno.io", "Policy", true),
    kind("policies.kyverno.io", "ImageValidatingPolicy", false),
    kind("policies.kyverno.io", "NamespacedImageValidatingPolicy", true),
    kind("policies.kubewarden.io", "ClusterAdmissionPolicy", false),
    kind("policies.kubewarden.io", "AdmissionPolicy", true),
    kind("policies.kubewarden.io", "ClusterAdmissionPolicyGroup", false),
    kind("policies.kubewarden.io", "AdmissionPolicyGroup", true),
    kind("policy.jspolicy.com", "JsPolicy", false),
    kind("policy.sigstore.dev", "ClusterImagePolicy", false),
];

pub struct Unsupported;

impl PolicySource for Unsupported {
    fn policy_kind(&self) -> Option<PolicyKind> {
        Some(PolicyKind::Other)
    }

    fn kinds(&self) -> &'static [DocumentKind] {
        &KINDS
    }

    fn load(&self, documents: &Documents, loading: &mut Loading<'_>) {
        for kind in &KINDS {
            let reason = match kind.group {
                "kyverno.io" => "of Kyverno's policies, only a ValidatingPolicy can be audited",
                "policies.kubewarden.io" => "it runs a WebAssembly module",
                "policy.jspolicy.com" => "it runs JavaScript",
                _ => "it verifies images at their registries",
            };
            for document in kind.documents(documents) {
                loading.not_audited(PolicyId::of(&document.value), reason);
            }
        }
    }
}
