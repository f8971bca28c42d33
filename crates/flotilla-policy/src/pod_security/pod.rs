//! The fields of a Pod that controls read, and where each kind of workload keeps them.

use std::collections::BTreeMap;

use policy_reads::{Detail, Expanded, Node};
use serde::{Deserialize, de::IgnoredAny};

use crate::{identity::Gvk, reads::Reads};

/// The fields from the object's root to its Pod or its Pod's template.
pub type Path = &'static [&'static str];

/// The kinds that the API server checks, each with its group.
pub const KINDS: [(&str, &str, Path); 9] = [
    ("", "Pod", &[]),
    ("", "PodTemplate", &["template"]),
    ("", "ReplicationController", &["spec", "template"]),
    ("apps", "DaemonSet", &["spec", "template"]),
    ("apps", "Deployment", &["spec", "template"]),
    ("apps", "ReplicaSet", &["spec", "template"]),
    ("apps", "StatefulSet", &["spec", "template"]),
    ("batch", "Job", &["spec", "template"]),
    (
        "batch",
        "CronJob",
        &["spec", "jobTemplate", "spec", "template"],
    ),
];

// These lists name the fields of the types below. A step may have alternatives.
pub const OF_POD: [&str; 6] = [
    "metadata.annotations.*",
    "spec.hostNetwork|hostPID|hostIPC|hostUsers",
    "spec.os.name",
    "spec.securityContext.sysctls.*.name",
    "spec.volumes.*.name",
    "spec.volumes.*.*?",
];
pub const OF_CONTAINER: [&str; 6] = [
    "name",
    "ports.*.hostPort|containerPort",
    "livenessProbe|readinessProbe|startupProbe.httpGet|tcpSocket.host",
    "lifecycle.postStart|preStop.httpGet|tcpSocket.host",
    "securityContext.privileged|allowPrivilegeEscalation|procMount",
    "securityContext.capabilities.add|drop.*",
];
pub const OF_BOTH: [&str; 4] = [
    "securityContext.runAsNonRoot|runAsUser",
    "securityContext.appArmorProfile|seccompProfile.type",
    "securityContext.seLinuxOptions.type|user|role",
    "securityContext.windowsOptions.hostProcess",
];

/// Whether objects of this kind are Pods, or have a Pod's template.
pub fn has_pod(gvk: &Gvk) -> bool {
    path_in(gvk).is_some()
}

pub fn is_in_group(group: &str) -> bool {
    KINDS.iter().any(|(own, ..)| *own == group)
}

pub fn path_in(gvk: &Gvk) -> Option<Path> {
    let mut kinds = KINDS.iter();
    let found = kinds.find(|(group, kind, _)| *kind == gvk.kind && *group == gvk.group);
    found.map(|(.., path)| *path)
}

/// What the controls read of a kind's objects.
pub fn reads(gvk: &Gvk) -> Option<Reads> {
    let template = Vec::from_iter(path_in(gvk)?.iter().copied().map(Some));
    let mut reads = Reads::default();
    for pattern in OF_POD {
        add(&mut reads, &template, pattern);
    }
    let spec = [&template[..], &[Some("spec")]].concat();
    for pattern in OF_BOTH {
        add(&mut reads, &spec, pattern);
    }
    for list in CONTAINER_LISTS {
        let container = [&spec[..], &[Some(list), None]].concat();
        for pattern in OF_CONTAINER.into_iter().chain(OF_BOTH) {
            add(&mut reads, &container, pattern);
        }
    }
    if gvk.kind == "ReplicaSet" {
        add(&mut reads, &[], "spec.replicas");
        add(&mut reads, &[], "metadata.ownerReferences.*.controller");
    }
    Some(reads)
}

/// In a pattern, `*` stands for every item, and `*?` for every field without its value.
fn add<'a>(reads: &mut Reads, parent: &[Option<&'a str>], pattern: &'a str) {
    let (step, rest) = pattern.split_once('.').unwrap_or((pattern, ""));
    for key in step.split('|') {
        let path = [parent, &[(!key.starts_with('*')).then_some(key)]].concat();
        match (key, rest) {
            ("*?", _) => reads.0.add(&path, Detail::Outline),
            (_, "") => reads.0.add(&path, Detail::Text),
            _ => add(reads, &path, rest),
        }
    }
}

/// Whether this is a ReplicaSet that its Deployment keeps only for a rollback. Such a one starts no
/// Pod, and would go on showing a fault that the Deployment no longer has.
pub fn is_old_revision(gvk: &Gvk, object: &Expanded) -> bool {
    let json = |path: &[&str]| object.at(path).map(Node::into_json).unwrap_or_default();
    gvk.kind == "ReplicaSet"
        && json(&["spec", "replicas"]) == 0
        && (json(&["metadata", "ownerReferences"]).as_array())
            .is_some_and(|owners| owners.iter().any(|owner| owner["controller"] == true))
}

pub const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// The part of a Pod that a field belongs to.
#[derive(Clone, Copy, PartialEq)]
pub enum Part<'a> {
    Metadata,
    Spec,
    /// The list, the place in it, and the name.
    Container(&'static str, usize, &'a str),
    Volume(usize, &'a str),
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Pod<'a> {
    pub metadata: Metadata<'a>,
    pub spec: Spec<'a>,
}

impl<'a> Pod<'a> {
    /// Reads the Pod at `path`. The error names the field at fault.
    pub fn read(object: &'a Expanded, path: Path) -> Result<Self, String> {
        let prefix = prefix(path);
        let mut pod = match object.at(path) {
            Some(node @ Node::Object(_)) => Self::deserialize(node.clone())
                // Keeping track of the field costs time, so only a second reading does it.
                .or_else(|_| serde_path_to_error::deserialize(node))
                .map_err(|error| format!("{prefix}{}: {}", error.path(), error.inner()))?,
            _ => Self::default(),
        };
        if pod.spec.containers.is_empty() {
            return Err(format!("{prefix}spec.containers: there is no container"));
        }
        // The API server fills in these ports before it checks a Pod. It leaves templates alone.
        if path.is_empty() && pod.spec.host_network {
            let containers = (pod.spec.containers.iter_mut()).chain(&mut pod.spec.init_containers);
            let ports = containers.flat_map(|container| &mut container.ports);
            for port in ports.filter(|port| port.host_port == 0) {
                port.host_port = port.container_port;
            }
        }
        Ok(pod)
    }

    pub fn containers(&self) -> impl Iterator<Item = (Part<'a>, &Container<'a>)> {
        let spec = &self.spec;
        let lists = [
            &spec.init_containers,
            &spec.containers,
            &spec.ephemeral_containers,
        ];
        (CONTAINER_LISTS.into_iter().zip(lists)).flat_map(|(list, containers)| {
            let containers = containers.iter().enumerate();
            containers.map(move |(index, it)| (Part::Container(list, index, it.name), it))
        })
    }

    pub fn container_contexts(&self) -> impl Iterator<Item = (Part<'a>, &SecurityContext<'a>)> {
        (self.containers()).map(|(part, container)| (part, &container.security_context))
    }

    /// The Pod's own security context, and then each container's.
    pub fn contexts(&self) -> impl Iterator<Item = (Part<'a>, &SecurityContext<'a>)> {
        std::iter::once((Part::Spec, &self.spec.security_context)).chain(self.container_contexts())
    }

    /// Each volume, with the names of its sources. A valid volume has one source, or none for `emptyDir`.
    pub fn volumes(&self) -> impl Iterator<Item = (Part<'a>, &[&'a str])> {
        let volumes = self.spec.volumes.iter().enumerate();
        volumes.map(|(index, it)| (Part::Volume(index, it.name), &it.sources[..]))
    }
}

/// What stands before a Pod's own fields in the path of a field.
pub fn prefix(path: Path) -> String {
    path.iter().flat_map(|key| [*key, "."]).collect()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Metadata<'a> {
    pub annotations: BTreeMap<&'a str, &'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Spec<'a> {
    pub host_network: bool,
    #[serde(rename = "hostPID")]
    pub host_pid: bool,
    #[serde(rename = "hostIPC")]
    pub host_ipc: bool,
    pub host_users: Option<bool>,
    pub os: Named<'a>,
    pub security_context: SecurityContext<'a>,
    init_containers: Vec<Container<'a>>,
    containers: Vec<Container<'a>>,
    ephemeral_containers: Vec<Container<'a>>,
    volumes: Vec<Volume<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Container<'a> {
    pub name: &'a str,
    pub ports: Vec<Port>,
    pub security_context: SecurityContext<'a>,
    pub liveness_probe: Handler<'a>,
    pub readiness_probe: Handler<'a>,
    pub startup_probe: Handler<'a>,
    pub lifecycle: Lifecycle<'a>,
}

/// That of a Pod or of a container. Each has only some of these fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct SecurityContext<'a> {
    pub privileged: bool,
    pub allow_privilege_escalation: Option<bool>,
    pub proc_mount: Option<&'a str>,
    pub capabilities: Capabilities<'a>,
    pub run_as_non_root: Option<bool>,
    pub run_as_user: Option<i64>,
    pub app_armor_profile: Option<Profile<'a>>,
    pub seccomp_profile: Option<Profile<'a>>,
    pub se_linux_options: SeLinuxOptions<'a>,
    pub windows_options: WindowsOptions,
    pub sysctls: Vec<Named<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Named<'a> {
    pub name: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    pub host_port: i32,
    container_port: i32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Lifecycle<'a> {
    pub post_start: Handler<'a>,
    pub pre_stop: Handler<'a>,
}

/// A probe or a lifecycle hook.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Handler<'a> {
    pub http_get: Target<'a>,
    pub tcp_socket: Target<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Target<'a> {
    pub host: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Capabilities<'a> {
    pub add: Vec<&'a str>,
    pub drop: Vec<&'a str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Profile<'a> {
    pub r#type: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SeLinuxOptions<'a> {
    pub r#type: &'a str,
    pub user: &'a str,
    pub role: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WindowsOptions {
    pub host_process: bool,
}

struct Volume<'a> {
    name: &'a str,
    sources: Vec<&'a str>,
}

/// Every field but the name is a source. serde's `flatten` would read values that are not kept.
impl<'de: 'a, 'a> Deserialize<'de> for Volume<'a> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(VolumeVisitor)
    }
}

struct VolumeVisitor;

impl<'de> serde::de::Visitor<'de> for VolumeVisitor {
    type Value = Volume<'de>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<M: serde::de::MapAccess<'de>>(self, mut map: M) -> Result<Volume<'de>, M::Error> {
        let (mut name, mut sources) = ("", Vec::new());
        while let Some(key) = map.next_key::<&str>()? {
            if key == "name" {
                name = map.next_value()?;
            } else {
                map.next_value::<IgnoredAny>()?;
                sources.push(key);
            }
        }
        Ok(Volume { name, sources })
    }
}
