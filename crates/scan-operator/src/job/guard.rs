//! Keeps the right to create a Scan from being the right to create any pod.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, VolumeMount};

use super::LURKER;
use crate::api::ScanSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Overrides {
    /// No init containers, volumes or references to Secrets
    None,
    /// Nothing that reaches the host, adds privilege or borrows the type's ServiceAccount
    Safe,
    /// Anything, as upstream allows
    All,
}

/// The first field of the Scan that `level` does not allow. `template` is the type's pod.
pub fn refusal(level: Overrides, scan: &ScanSpec, template: &PodSpec) -> Option<String> {
    let (name, field) = match level {
        Overrides::All => return None,
        Overrides::Safe => ("safe", unsafe_field(scan, template)?),
        Overrides::None => (
            "none",
            added_field(scan).or_else(|| unsafe_field(scan, template))?,
        ),
    };
    Some(format!(
        "spec.{field}, which the operator's --scan-overrides={name} does not allow"
    ))
}

fn added_field(scan: &ScanSpec) -> Option<String> {
    let reads_secret = |it: &EnvVar| {
        it.value_from
            .as_ref()
            .is_some_and(|from| from.secret_key_ref.is_some())
    };
    if scan.init_containers.iter().flatten().next().is_some() {
        Some("initContainers adds a container".into())
    } else if scan.volumes.iter().flatten().next().is_some() {
        Some("volumes adds a volume".into())
    } else {
        let index = scan.env.iter().flatten().position(reads_secret)?;
        Some(format!("env[{index}] reads a Secret"))
    }
}

fn unsafe_field(scan: &ScanSpec, template: &PodSpec) -> Option<String> {
    if let Some(index) = scan
        .volumes
        .iter()
        .flatten()
        .position(|it| it.host_path.is_some())
    {
        return Some(format!("volumes[{index}] is a host path"));
    }
    if mounts_host(&scan.volume_mounts, template) {
        return Some("volumeMounts mounts a host path of the scan type".into());
    }
    scan.init_containers
        .iter()
        .flatten()
        .enumerate()
        .find_map(|(index, container)| {
            Some(format!(
                "initContainers[{index}] {}",
                excess(container, template)?
            ))
        })
}

fn mounts_host(mounts: &Option<Vec<VolumeMount>>, template: &PodSpec) -> bool {
    let mut on_host = template
        .volumes
        .iter()
        .flatten()
        .filter(|volume| volume.host_path.is_some());
    on_host.any(|volume| {
        mounts
            .iter()
            .flatten()
            .any(|mount| mount.name == volume.name)
    })
}

fn excess(container: &Container, template: &PodSpec) -> Option<&'static str> {
    let security = container.security_context.clone().unwrap_or_default();
    let added = security
        .capabilities
        .and_then(|capabilities| capabilities.add);
    let profiles = [
        security.seccomp_profile.map(|profile| profile.type_),
        security.app_armor_profile.map(|profile| profile.type_),
    ];
    let checks = [
        (
            container
                .ports
                .iter()
                .flatten()
                .any(|port| port.host_port > Some(0)),
            "takes a host port",
        ),
        (
            mounts_host(&container.volume_mounts, template),
            "mounts a host path of the scan type",
        ),
        (
            [template.host_network, template.host_pid, template.host_ipc].contains(&Some(true)),
            "would join the host's namespaces with the scan type",
        ),
        (security.privileged == Some(true), "is privileged"),
        (
            security.allow_privilege_escalation == Some(true),
            "allows privilege escalation",
        ),
        (
            added.is_some_and(|added| !added.is_empty()),
            "adds capabilities",
        ),
        (
            security.proc_mount.as_deref() == Some("Unmasked"),
            "unmasks /proc",
        ),
        (
            profiles.iter().flatten().any(|kind| kind == "Unconfined"),
            "is unconfined",
        ),
        (
            security
                .se_linux_options
                .is_some_and(|it| it.type_.or(it.user).or(it.role).is_some()),
            "chooses its SELinux domain",
        ),
        (
            security
                .windows_options
                .is_some_and(|it| it.host_process == Some(true)),
            "is a host process",
        ),
        (
            super::shape::own_account(template).is_some_and(|account| account != LURKER),
            "would run as the scan type's ServiceAccount",
        ),
    ];
    checks
        .into_iter()
        .find_map(|(applies, what)| applies.then_some(what))
}
