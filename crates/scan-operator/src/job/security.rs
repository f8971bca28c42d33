//! Security contexts for the restricted Pod Security level.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, PodSpec, SeccompProfile, SecurityContext,
};

/// The user of an init container when neither the Scan nor its type names one.
const NOBODY: i64 = 65532;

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
        drop_privileges(container.security_context.get_or_insert_default());
    }
}

/// Keeps a Scan's init container from running as root, which its image could otherwise choose.
pub fn forbid_root(container: &mut Container, pod: &PodSpec) {
    let shared = pod.security_context.clone().unwrap_or_default();
    let security = container.security_context.get_or_insert_default();
    let user = security.run_as_user.or(shared.run_as_user);
    let is_checked = security.run_as_non_root.or(shared.run_as_non_root) == Some(true);
    if user == Some(0) || (user.is_none() && !is_checked) {
        // With the scanner's user, the scanner owns the files that are prepared for it.
        let scanner = pod.containers.first();
        let user = scanner.and_then(|it| it.security_context.as_ref()?.run_as_user);
        security.run_as_user = Some(user.filter(|user| *user != 0).unwrap_or(NOBODY));
    }
    security.run_as_non_root = Some(true);
}

/// Gives a Scan's init container a seccomp profile, and none of the default capabilities.
pub fn confine(container: &mut Container, pod: &PodSpec) {
    let shared = pod.security_context.as_ref();
    let security = container.security_context.get_or_insert_default();
    if shared.is_none_or(|shared| shared.seccomp_profile.is_none()) {
        security.seccomp_profile.get_or_insert_with(runtime_default);
    }
    let dropped = &mut security.capabilities.get_or_insert_default().drop;
    *dropped = Some(vec!["ALL".into()]);
    drop_privileges(security);
}

fn drop_privileges(security: &mut SecurityContext) {
    let capabilities = security.capabilities.get_or_insert_default();
    for dropped in capabilities.drop.get_or_insert_with(|| vec!["ALL".into()]) {
        dropped.make_ascii_uppercase();
    }
    if security.privileged != Some(true) && capabilities.add.as_ref().is_none_or(Vec::is_empty) {
        security.allow_privilege_escalation.get_or_insert(false);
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
