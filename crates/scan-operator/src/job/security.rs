//! Security contexts for the restricted Pod Security level.

use k8s_openapi::api::core::v1::{Capabilities, PodSpec, SeccompProfile, SecurityContext};

/// Fills in what the restricted level asks for. It leaves the user alone: only the image knows if it needs root.
pub fn harden(pod: &mut PodSpec) {
    pod.security_context
        .get_or_insert_default()
        .seccomp_profile
        .get_or_insert_with(runtime_default);
    for container in pod
        .containers
        .iter_mut()
        .chain(pod.init_containers.iter_mut().flatten())
    {
        let security = container.security_context.get_or_insert_default();
        let capabilities = security.capabilities.get_or_insert_default();
        for dropped in capabilities.drop.get_or_insert_with(|| vec!["ALL".into()]) {
            dropped.make_ascii_uppercase();
        }
        if security.privileged != Some(true) && capabilities.add.is_none() {
            security.allow_privilege_escalation.get_or_insert(false);
        }
    }
}

pub fn locked_down(seccomp: SeccompProfile) -> SecurityContext {
    SecurityContext {
        run_as_non_root: Some(true),
        read_only_root_filesystem: Some(true),
        allow_privilege_escalation: Some(false),
        privileged: Some(false),
        capabilities: Some(Capabilities {
            drop: Some(vec!["ALL".into()]),
            add: None,
        }),
        seccomp_profile: Some(seccomp),
        ..Default::default()
    }
}

pub fn runtime_default() -> SeccompProfile {
    SeccompProfile {
        type_: "RuntimeDefault".into(),
        localhost_profile: None,
    }
}
