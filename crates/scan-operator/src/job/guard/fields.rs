//! The fields that reach nothing beyond their own pod. A field that is not listed is not allowed.

use serde_json::Value;

use self::Rule::{Any, Fields, If};

/// What a field may hold. A rule for a list applies to each of its items.
pub enum Rule {
    Any,
    If(fn(&Value) -> bool),
    /// An object with only these fields.
    Fields(&'static [Table]),
}

/// Each row has the names of some fields, and their rule.
type Table = &'static [(&'static str, Rule)];

/// What a Scan of an ordinary type may hold.
pub const SCAN: Rule = Fields(&[&[
    ("scanType parameters resourceMode hookSelector", Any),
    ("cascades suspend ttlSecondsAfterFinished", Any),
    ("nodeSelector affinity tolerations", Any),
    ("env", ENV),
    ("resources", RESOURCES),
    ("volumeMounts", MOUNT),
    ("volumes", Fields(&[VOLUME])),
    (
        "initContainers",
        Fields(&[
            CONTAINER,
            &[("securityContext", Fields(&[SECURITY, SCAN_SECURITY]))],
        ]),
    ),
]]);

/// What the pod of an ordinary type may hold. Its ServiceAccount is judged apart.
pub const TYPE: Rule = Fields(&[&[
    ("serviceAccount serviceAccountName", Any),
    ("automountServiceAccountToken imagePullSecrets", Any),
    ("nodeName nodeSelector affinity tolerations os", Any),
    ("schedulerName schedulingGates readinessGates", Any),
    ("priority priorityClassName preemptionPolicy", Any),
    ("topologySpreadConstraints runtimeClassName overhead", Any),
    ("restartPolicy activeDeadlineSeconds", Any),
    ("terminationGracePeriodSeconds enableServiceLinks", Any),
    ("dnsPolicy dnsConfig hostAliases hostUsers", Any),
    ("hostname subdomain setHostnameAsFQDN", Any),
    ("shareProcessNamespace", Any),
    ("hostNetwork hostPID hostIPC", OFF),
    ("resources", RESOURCES),
    ("securityContext", Fields(&[TYPE_SECURITY])),
    ("volumes", Fields(&[VOLUME, TYPE_VOLUME])),
    (
        "containers initContainers",
        Fields(&[
            CONTAINER,
            &[("securityContext", Fields(&[SECURITY, TYPE_SECURITY]))],
        ]),
    ),
]]);

const OFF: Rule = If(|value| value == false);
const RESOURCES: Rule = Fields(&[&[("requests limits", Any)]]);

const ENV: Rule = Fields(&[&[
    ("name value", Any),
    (
        "valueFrom",
        Fields(&[&[(
            "fieldRef resourceFieldRef configMapKeyRef secretKeyRef",
            Any,
        )]]),
    ),
]]);

const MOUNT: Rule = Fields(&[&[
    ("name mountPath subPath subPathExpr", Any),
    ("readOnly recursiveReadOnly", Any),
    ("mountPropagation", If(|mode| mode == "None")),
]]);

const VOLUME: Table = &[
    ("name emptyDir configMap secret downwardAPI", Any),
    (
        "projected",
        Fields(&[&[
            ("defaultMode", Any),
            (
                "sources",
                Fields(&[&[("configMap secret downwardAPI clusterTrustBundle", Any)]]),
            ),
        ]]),
    ),
];

const TYPE_VOLUME: Table = &[
    ("ephemeral image", Any),
    (
        "persistentVolumeClaim",
        If(|claim| claim["readOnly"] == true),
    ),
];

/// The kubelet would connect from the node to a host that a probe or handler names.
const HANDLER: Rule = If(|handler| {
    ["httpGet", "tcpSocket"]
        .iter()
        .all(|action| handler[action]["host"].as_str().is_none_or(str::is_empty))
});

const CONTAINER: Table = &[
    ("name image imagePullPolicy command args workingDir", Any),
    ("restartPolicy resizePolicy stdin stdinOnce tty", Any),
    ("terminationMessagePath terminationMessagePolicy", Any),
    ("env", ENV),
    (
        "envFrom",
        Fields(&[&[("prefix configMapRef secretRef", Any)]]),
    ),
    ("resources", RESOURCES),
    ("volumeMounts", MOUNT),
    ("startupProbe livenessProbe readinessProbe", HANDLER),
    (
        "lifecycle",
        Fields(&[&[("postStart preStop", HANDLER), ("stopSignal", Any)]]),
    ),
    (
        "ports",
        Fields(&[&[
            ("name containerPort protocol", Any),
            ("hostPort", If(|port| port == 0)),
        ]]),
    ),
];

const SECURITY: Table = &[
    ("readOnlyRootFilesystem", Any),
    ("privileged allowPrivilegeEscalation", OFF),
    ("capabilities", Fields(&[&[("drop", Any)]])),
    ("procMount", If(|mount| mount == "Default")),
];

const SCAN_SECURITY: Table = &[
    ("runAsUser", If(|user| user != 0)),
    ("runAsGroup", Any),
    ("runAsNonRoot", If(|value| value == true)),
    (
        "seccompProfile appArmorProfile",
        If(|profile| profile["type"] == "RuntimeDefault"),
    ),
];

/// Most of upstream's scanners run as root without capabilities, so the user makes no type powerful.
const TYPE_SECURITY: Table = &[
    ("runAsUser runAsGroup runAsNonRoot", Any),
    ("fsGroup fsGroupChangePolicy seLinuxChangePolicy", Any),
    ("supplementalGroups supplementalGroupsPolicy", Any),
    ("seLinuxOptions", Fields(&[&[("level", Any)]])),
    (
        "seccompProfile appArmorProfile",
        If(|profile| profile["type"] != "Unconfined"),
    ),
];

impl Rule {
    /// The paths in `value` that break the rule, such as `volumes[0].nfs`.
    pub fn breaches(&self, value: &Value) -> Vec<String> {
        let mut paths = Vec::new();
        check(Some(self), value, "", &mut paths);
        paths
    }
}

fn check(rule: Option<&Rule>, value: &Value, path: &str, paths: &mut Vec<String>) {
    match (rule, value) {
        (Some(Any), _) | (_, Value::Null) => {}
        (_, Value::Array(items)) => {
            for (index, item) in items.iter().enumerate() {
                check(rule, item, &format!("{path}[{index}]"), paths);
            }
        }
        (Some(If(is_allowed)), _) if is_allowed(value) => {}
        (Some(Fields(tables)), Value::Object(fields)) => {
            for (name, value) in fields {
                let mut rows = tables.iter().copied().flatten();
                let row = rows.find(|(names, _)| names.split(' ').any(|it| it == name));
                let rule = row.map(|(_, rule)| rule);
                check(rule, value, &format!("{path}.{name}"), paths);
            }
        }
        _ => paths.push(path.trim_start_matches('.').to_owned()),
    }
}
