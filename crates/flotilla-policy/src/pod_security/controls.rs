//! The controls, and the versions at which each changed. The names and the decisions are those of
//! `k8s.io/pod-security-admission`, up to Kubernetes 1.37.

use super::{
    findings::Findings,
    pod::{Part, Pod, Profile},
    standard::{Level, Standard},
};

/// Notes what is wrong with a Pod at a minor version.
type Check = for<'a> fn(&Pod<'a>, u64, &mut Findings<'a>);

/// The name, the first minor version that has it, and the check.
type Control = (&'static str, u64, Check);

const BASELINE: [Control; 12] = [
    ("appArmorProfile", 0, app_armor),
    ("capabilities_baseline", 0, baseline_capabilities),
    ("hostNamespaces", 0, host_namespaces),
    ("hostPathVolumes", 0, host_path_volumes),
    ("hostPorts", 0, host_ports),
    ("hostProbesAndHostLifecycle", 34, handler_hosts),
    ("privileged", 0, privileged),
    ("procMount", 0, baseline_proc_mount),
    ("seLinuxOptions", 0, se_linux),
    ("seccompProfile_baseline", 0, baseline_seccomp),
    ("sysctls", 0, sysctls),
    ("windowsHostProcess", 0, host_process),
];

/// What `restricted` adds, each with the control of `baseline` that it replaces.
#[rustfmt::skip]
const RESTRICTED: [(Control, Option<&str>); 7] = [
    (("allowPrivilegeEscalation", 8, privilege_escalation), None),
    (("capabilities_restricted", 22, restricted_capabilities), Some("capabilities_baseline")),
    (("procMount_restricted", 35, proc_mount), Some("procMount")),
    (("restrictedVolumes", 0, restricted_volumes), Some("hostPathVolumes")),
    (("runAsNonRoot", 0, run_as_non_root), None),
    (("runAsUser", 23, run_as_user), None),
    (("seccompProfile_restricted", 19, restricted_seccomp), Some("seccompProfile_baseline")),
];

const BASELINE_CAPABILITIES: [&str; 13] = [
    "AUDIT_WRITE",
    "CHOWN",
    "DAC_OVERRIDE",
    "FOWNER",
    "FSETID",
    "KILL",
    "MKNOD",
    "NET_BIND_SERVICE",
    "SETFCAP",
    "SETGID",
    "SETPCAP",
    "SETUID",
    "SYS_CHROOT",
];

const RESTRICTED_VOLUMES: [&str; 9] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "image",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

/// Each with the first minor version that allows it.
const SE_LINUX_TYPES: [(&str, u64); 5] = [
    ("", 0),
    ("container_t", 0),
    ("container_init_t", 0),
    ("container_kvm_t", 0),
    ("container_engine_t", 31),
];

/// Each with the first minor version that allows it.
const SYSCTLS: [(&str, u64); 14] = [
    ("kernel.shm_rmid_forced", 0),
    ("net.ipv4.ip_local_port_range", 0),
    ("net.ipv4.ip_unprivileged_port_start", 0),
    ("net.ipv4.ping_group_range", 0),
    ("net.ipv4.tcp_syncookies", 0),
    ("net.ipv4.ip_local_reserved_ports", 27),
    ("net.ipv4.tcp_fin_timeout", 29),
    ("net.ipv4.tcp_keepalive_intvl", 29),
    ("net.ipv4.tcp_keepalive_probes", 29),
    ("net.ipv4.tcp_keepalive_time", 29),
    ("net.ipv4.tcp_rmem", 32),
    ("net.ipv4.tcp_wmem", 32),
    ("net.ipv4.tcp_notsent_lowat", 37),
    ("net.ipv4.tcp_slow_start_after_idle", 37),
];

/// Those of all levels and versions.
pub fn control_names() -> Vec<&'static str> {
    let all = BASELINE.iter().chain(RESTRICTED.iter().map(|(it, _)| it));
    all.map(|(name, ..)| *name).collect()
}

/// The controls of a standard that a Pod fails.
pub fn failed<'a>(
    pod: &Pod<'a>,
    Standard { level, version }: Standard,
) -> impl Iterator<Item = (&'static str, Findings<'a>)> {
    let minor = version.0;
    let added = (RESTRICTED.iter())
        .filter(move |((_, since, _), _)| level == Level::Restricted && *since <= minor);
    let replacing = added.clone();
    let kept = BASELINE.iter().filter(move |(name, since, _)| {
        level >= Level::Baseline
            && *since <= minor
            && !replacing.clone().any(|(_, old)| *old == Some(*name))
    });
    let controls = kept.chain(added.map(|(control, _)| control));
    controls.filter_map(move |(name, _, check)| {
        let mut findings = Findings::default();
        check(pod, minor, &mut findings);
        (!findings.is_empty()).then_some((*name, findings))
    })
}

/// A Pod for Windows cannot set the fields that only Linux has, so it need not.
fn is_windows(pod: &Pod, minor: u64) -> bool {
    minor >= 25 && pod.spec.os.name == "windows"
}

/// Root in a user namespace is not root on the node.
fn has_user_namespace(pod: &Pod, minor: u64) -> bool {
    minor >= 35 && pod.spec.host_users == Some(false)
}

fn is_allowed(list: &[(&str, u64)], value: &str, minor: u64) -> bool {
    (list.iter()).any(|(allowed, since)| *allowed == value && *since <= minor)
}

fn is_confining(profile: &Profile) -> bool {
    matches!(profile.r#type, "RuntimeDefault" | "Localhost")
}

fn app_armor<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.contexts() {
        if let Some(profile) = (context.app_armor_profile.as_ref()).filter(|it| !is_confining(it)) {
            found.add_value(part, "securityContext.appArmorProfile.type", profile.r#type);
        }
    }
    for (key, value) in &pod.metadata.annotations {
        if key.starts_with("container.apparmor.security.beta.kubernetes.io/")
            && !matches!(*value, "" | "runtime/default")
            && !value.starts_with("localhost/")
        {
            found.add_value(Part::Metadata, format!("annotations[{key}]"), value);
        }
    }
}

fn added_capabilities<'a>(
    part: Part<'a>,
    added: &[&str],
    allowed: &[&str],
    found: &mut Findings<'a>,
) {
    let others = Vec::from_iter(added.iter().copied().filter(|it| !allowed.contains(it)));
    if !others.is_empty() {
        let fault = format!("has {}", others.join(", "));
        found.add(part, "securityContext.capabilities.add", fault);
    }
}

fn baseline_capabilities<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.container_contexts() {
        let added = &context.capabilities.add;
        added_capabilities(part, added, &BASELINE_CAPABILITIES, found);
    }
}

fn restricted_capabilities<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.container_contexts().filter(|_| !is_windows(pod, minor)) {
        let capabilities = &context.capabilities;
        if !capabilities.drop.contains(&"ALL") {
            found.add(part, "securityContext.capabilities.drop", "lacks ALL");
        }
        added_capabilities(part, &capabilities.add, &["NET_BIND_SERVICE"], found);
    }
}

fn host_namespaces<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    let fields = [
        ("hostNetwork", pod.spec.host_network),
        ("hostPID", pod.spec.host_pid),
        ("hostIPC", pod.spec.host_ipc),
    ];
    for (field, _) in fields.into_iter().filter(|(_, is_set)| *is_set) {
        found.add(Part::Spec, field, "is true");
    }
}

fn host_path_volumes<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, _) in pod.volumes().filter(|(_, it)| it.contains(&"hostPath")) {
        found.add(part, "hostPath", "is set");
    }
}

fn restricted_volumes<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, sources) in pod.volumes() {
        if let Some(source) = sources.first()
            && !sources.iter().any(|it| RESTRICTED_VOLUMES.contains(it))
        {
            found.add(part, (*source).to_owned(), "is set");
        }
    }
}

fn host_ports<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, container) in pod.containers() {
        let ports = container.ports.iter().map(|it| it.host_port).enumerate();
        for (index, port) in ports.filter(|(_, port)| *port != 0) {
            let field = format!("ports[{index}].hostPort");
            found.add(part, field, format!("is {port}"));
        }
    }
}

fn handler_hosts<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, container) in pod.containers() {
        for (name, handler) in [
            ("livenessProbe", &container.liveness_probe),
            ("readinessProbe", &container.readiness_probe),
            ("startupProbe", &container.startup_probe),
            ("lifecycle.postStart", &container.lifecycle.post_start),
            ("lifecycle.preStop", &container.lifecycle.pre_stop),
        ] {
            let hosts = [
                ("httpGet", handler.http_get.host),
                ("tcpSocket", handler.tcp_socket.host),
            ];
            for (action, host) in hosts.into_iter().filter(|(_, host)| !host.is_empty()) {
                found.add_value(part, format!("{name}.{action}.host"), host);
            }
        }
    }
}

fn privileged<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, _) in pod.container_contexts().filter(|(_, it)| it.privileged) {
        found.add(part, "securityContext.privileged", "is true");
    }
}

fn privilege_escalation<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.container_contexts().filter(|_| !is_windows(pod, minor)) {
        if context.allow_privilege_escalation != Some(false) {
            let field = "securityContext.allowPrivilegeEscalation";
            found.add(part, field, "is not false");
        }
    }
}

fn baseline_proc_mount<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    if !has_user_namespace(pod, minor) {
        proc_mount(pod, minor, found);
    }
}

fn proc_mount<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.container_contexts() {
        if let Some(value) = context.proc_mount.filter(|it| *it != "Default") {
            found.add_value(part, "securityContext.procMount", value);
        }
    }
}

fn run_as_non_root<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    const FIELD: &str = "securityContext.runAsNonRoot";
    let is_inherited = pod.spec.security_context.run_as_non_root == Some(true);
    for (part, context) in pod.contexts().filter(|_| !has_user_namespace(pod, minor)) {
        match context.run_as_non_root {
            Some(false) => found.add(part, FIELD, "is false"),
            None if part != Part::Spec && !is_inherited => found.add(part, FIELD, "is not true"),
            _ => {}
        }
    }
}

fn run_as_user<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.contexts().filter(|_| !has_user_namespace(pod, minor)) {
        if context.run_as_user == Some(0) {
            found.add(part, "securityContext.runAsUser", "is 0");
        }
    }
}

fn se_linux<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.contexts() {
        let options = &context.se_linux_options;
        if !is_allowed(&SE_LINUX_TYPES, options.r#type, minor) {
            found.add_value(part, "securityContext.seLinuxOptions.type", options.r#type);
        }
        if !options.user.is_empty() {
            found.add_value(part, "securityContext.seLinuxOptions.user", options.user);
        }
        if !options.role.is_empty() {
            found.add_value(part, "securityContext.seLinuxOptions.role", options.role);
        }
    }
}

const SECCOMP_TYPE: &str = "securityContext.seccompProfile.type";

fn baseline_seccomp<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    if minor < 19 {
        return seccomp_annotations(pod, found);
    }
    for (part, context) in pod.contexts() {
        if let Some(profile) = (context.seccomp_profile.as_ref()).filter(|it| !is_confining(it)) {
            found.add_value(part, SECCOMP_TYPE, profile.r#type);
        }
    }
}

/// Before the field `seccompProfile`, annotations chose the profile.
fn seccomp_annotations<'a>(pod: &Pod<'a>, found: &mut Findings<'a>) {
    let of_containers = pod.containers().map(|(_, container)| {
        let name = container.name;
        format!("container.seccomp.security.alpha.kubernetes.io/{name}")
    });
    for key in of_containers.chain(["seccomp.security.alpha.kubernetes.io/pod".to_owned()]) {
        if let Some(value) = pod.metadata.annotations.get(key.as_str())
            && !matches!(*value, "runtime/default" | "docker/default")
            && !value.starts_with("localhost/")
        {
            found.add_value(Part::Metadata, format!("annotations[{key}]"), value);
        }
    }
}

fn restricted_seccomp<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    let of_pod = pod.spec.security_context.seccomp_profile.as_ref();
    let is_inherited = of_pod.is_some_and(is_confining);
    for (part, context) in pod.contexts().filter(|_| !is_windows(pod, minor)) {
        match &context.seccomp_profile {
            Some(own) if !is_confining(own) => found.add_value(part, SECCOMP_TYPE, own.r#type),
            None if part != Part::Spec && !is_inherited => {
                found.add(part, SECCOMP_TYPE, "is not RuntimeDefault or Localhost");
            }
            _ => {}
        }
    }
}

fn sysctls<'a>(pod: &Pod<'a>, minor: u64, found: &mut Findings<'a>) {
    let names = pod.spec.security_context.sysctls.iter().map(|it| it.name);
    let others = Vec::from_iter(names.filter(|name| !is_allowed(&SYSCTLS, name, minor)));
    if !others.is_empty() {
        let fault = format!("has {}", others.join(", "));
        found.add(Part::Spec, "securityContext.sysctls", fault);
    }
}

fn host_process<'a>(pod: &Pod<'a>, _: u64, found: &mut Findings<'a>) {
    for (part, context) in pod.contexts() {
        if context.windows_options.host_process {
            let field = "securityContext.windowsOptions.hostProcess";
            found.add(part, field, "is true");
        }
    }
}
