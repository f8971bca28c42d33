//! Keeps the right to create a Scan from being the right to create any pod.

use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec, Volume, VolumeMount};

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
    let mut volumes = scan.volumes.iter().flatten().enumerate();
    let mut containers = scan.init_containers.iter().flatten().enumerate();
    volumes
        .find_map(|(index, volume)| Some(format!("volumes[{index}] {}", on_host(volume)?)))
        .or_else(|| {
            mounts_host(&scan.volume_mounts, template)
                .then(|| "volumeMounts mounts a host path of the scan type".into())
        })
        .or_else(|| {
            containers.find_map(|(index, container)| {
                Some(format!(
                    "initContainers[{index}] {}",
                    excess(container, template)?
                ))
            })
        })
        .or_else(|| {
            let (field, power) = (own_code(scan, template)?, power(template)?);
            Some(format!("{field} could run its own code {power}"))
        })
}

fn on_host(volume: &Volume) -> Option<&'static str> {
    if volume.host_path.is_some() {
        Some("is a host path")
    } else if volume.git_repo.is_some() || volume.flex_volume.is_some() {
        Some("has the kubelet run a program on the host")
    } else {
        None
    }
}

/// A field by which the Scan can choose what runs: a mount can cover the scanner's executable.
fn own_code(scan: &ScanSpec, template: &PodSpec) -> Option<&'static str> {
    fn has<T>(list: &Option<Vec<T>>) -> bool {
        list.as_ref().is_some_and(|list| !list.is_empty())
    }
    let has_command = template
        .containers
        .first()
        .is_none_or(|scanner| has(&scanner.command));
    first([
        (has(&scan.init_containers), "initContainers"),
        (has(&scan.volumes), "volumes"),
        (has(&scan.volume_mounts), "volumeMounts"),
        (
            !has_command && !scan.parameters.is_empty(),
            "parameters, as the type has no command,",
        ),
    ])
}

/// What the type's pod may do that a Scan's own may not.
fn power(template: &PodSpec) -> Option<&'static str> {
    let mut containers = template
        .containers
        .iter()
        .chain(template.init_containers.iter().flatten());
    first([
        (
            super::shape::own_account(template).is_some_and(|account| account != LURKER),
            "as the scan type's ServiceAccount",
        ),
        (
            [template.host_network, template.host_pid, template.host_ipc].contains(&Some(true)),
            "in the host's namespaces",
        ),
        (
            containers
                .clone()
                .any(|it| mounts_host(&it.volume_mounts, template)),
            "on a host path of the scan type",
        ),
        (
            containers.any(|it| {
                it.security_context
                    .as_ref()
                    .is_some_and(|it| it.privileged == Some(true))
            }),
            "in a privileged container of the scan type",
        ),
    ])
}

/// Whether a probe or a lifecycle handler has the kubelet connect, from the node, to a host of its choice.
fn directs_kubelet(container: &Container) -> bool {
    let probes = [
        &container.startup_probe,
        &container.liveness_probe,
        &container.readiness_probe,
    ];
    let probes = probes
        .into_iter()
        .flatten()
        .map(|it| (&it.http_get, &it.tcp_socket));
    let handlers = container
        .lifecycle
        .iter()
        .flat_map(|it| [&it.post_start, &it.pre_stop]);
    let handlers = handlers.flatten().map(|it| (&it.http_get, &it.tcp_socket));
    probes
        .chain(handlers)
        .flat_map(|(http, tcp)| {
            [
                http.as_ref().map(|it| &it.host),
                tcp.as_ref().map(|it| &it.host),
            ]
        })
        .any(|host| {
            host.and_then(Option::as_ref)
                .is_some_and(|host| !host.is_empty())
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
    first([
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
            directs_kubelet(container),
            "has the kubelet connect to another host",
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
    ])
}

fn first<const N: usize>(checks: [(bool, &'static str); N]) -> Option<&'static str> {
    checks
        .into_iter()
        .find_map(|(applies, what)| applies.then_some(what))
}
