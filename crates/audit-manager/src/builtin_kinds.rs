//! The kinds that Kubernetes itself has, or has had.

use std::{collections::BTreeMap, sync::LazyLock};

use flotilla_policy::{Gvk, KnownKind};

/// Each group with its namespaced kinds and its cluster-scoped ones. Those of subresources count.
#[rustfmt::skip]
const GROUPS: [(&str, &str, &str); 23] = [
    ("", "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodAttachOptions PodExecOptions \
          PodPortForwardOptions PodProxyOptions PodTemplate ReplicationController ResourceQuota Secret Service \
          ServiceAccount ServiceProxyOptions",
         "ComponentStatus Namespace Node NodeProxyOptions PersistentVolume"),
    ("admissionregistration.k8s.io", "",
         "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
          ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("authentication.k8s.io", "TokenRequest", "SelfSubjectReview TokenReview"),
    ("authorization.k8s.io", "LocalSubjectAccessReview", "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview"),
    ("autoscaling", "HorizontalPodAutoscaler Scale", ""),
    ("batch", "CronJob Job", ""),
    ("certificates.k8s.io", "PodCertificateRequest", "CertificateSigningRequest ClusterTrustBundle"),
    ("coordination.k8s.io", "Lease LeaseCandidate", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    ("events.k8s.io", "Event", ""),
    ("extensions", "DaemonSet Deployment Ingress NetworkPolicy ReplicaSet", "PodSecurityPolicy"),
    ("flowcontrol.apiserver.k8s.io", "", "FlowSchema PriorityLevelConfiguration"),
    ("internal.apiserver.k8s.io", "", "StorageVersion"),
    ("networking.k8s.io", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io", "", "RuntimeClass"),
    ("policy", "Eviction PodDisruptionBudget", "PodSecurityPolicy"),
    ("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io", "ResourceClaim ResourceClaimTemplate", "DeviceClass DeviceTaintRule ResourceSlice"),
    ("scheduling.k8s.io", "", "PriorityClass"),
    ("storage.k8s.io", "CSIStorageCapacity", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
];

/// By kind and group, whether it is namespaced.
static SCOPES: LazyLock<BTreeMap<&str, BTreeMap<&str, bool>>> = LazyLock::new(|| {
    let mut scopes = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (group, namespaced, others) in GROUPS {
        for (kinds, is_namespaced) in [(namespaced, true), (others, false)] {
            for kind in kinds.split_whitespace() {
                scopes.entry(kind).or_default().insert(group, is_namespaced);
            }
        }
    }
    scopes
});

/// Whether the kind is namespaced, if Kubernetes has it. The group may be `*`.
pub fn is_namespaced(group: &str, kind: &str) -> Option<bool> {
    let groups = SCOPES.get(kind)?;
    match group {
        "*" => groups.values().next().copied(),
        _ => groups.get(group).copied(),
    }
}

/// Whether Kubernetes would have this kind, if anything does. No CRD can be in a group without a dot.
pub fn is_in_builtin_group(gvk: &Gvk) -> bool {
    !gvk.group.contains('.') || GROUPS.iter().any(|(group, ..)| *group == gvk.group)
}

/// Each kind, without a version.
pub fn all() -> Vec<KnownKind> {
    let mut all = Vec::new();
    for (kind, groups) in &*SCOPES {
        for (group, is_namespaced) in groups {
            let [group, version, kind] = [*group, "", *kind].map(str::to_owned);
            let known = KnownKind::unknown(Gvk {
                group,
                version,
                kind,
            });
            all.push(KnownKind {
                namespaced: Some(*is_namespaced),
                ..known
            });
        }
    }
    all
}
