//! Rewrites a workload as the API server does when it decodes and stores it.

use flotilla_policy::stored_quantity;
use serde_json::{Map, Value, json};

const CONTAINERS: &str = "containers|initContainers";

/// The fields of a Pod's spec that are not stored if they are `false`, 0 or empty. The others, such
/// as `privileged`, are pointers or required in Kubernetes' types, and keep such a value.
const OMITTED_OF_POD: [&str; 9] = [
    "hostNetwork|hostPID|hostIPC|hostname|subdomain|nodeName|nodeSelector|priorityClassName|serviceAccount|serviceAccountName",
    "dnsPolicy|restartPolicy|schedulerName",
    "initContainers|volumes|tolerations|imagePullSecrets|hostAliases|topologySpreadConstraints|readinessGates|schedulingGates|resourceClaims",
    "tolerations.key|operator|value|effect",
    "securityContext.sysctls|supplementalGroups",
    "securityContext.seLinuxOptions.user|role|type|level",
    "volumes.persistentVolumeClaim|nfs|iscsi|fc|rbd|cephfs.readOnly",
    "volumes.configMap|secret|downwardAPI.items",
    "volumes.emptyDir.medium",
];
const OMITTED_OF_CONTAINER: [&str; 10] = [
    "stdin|stdinOnce|tty|workingDir|command|args|env|envFrom|ports|volumeMounts|volumeDevices|terminationMessagePath",
    "env.value",
    "envFrom.prefix",
    "ports.name|hostPort|hostIP",
    "volumeMounts.readOnly|subPath|subPathExpr",
    "resources.limits|requests|claims",
    "securityContext.capabilities.add|drop",
    "securityContext.seLinuxOptions.user|role|type|level",
    "livenessProbe|readinessProbe|startupProbe.initialDelaySeconds|timeoutSeconds|periodSeconds|successThreshold|failureThreshold",
    "livenessProbe|readinessProbe|startupProbe.httpGet|tcpSocket.host|httpHeaders",
];

/// Changes the field of this name in a map.
type Change = fn(&mut Map<String, Value>, &str);

/// A change to one field.
pub struct Rewrite {
    /// Its last step has no alternatives.
    pub path: String,
    change: Change,
}

impl Rewrite {
    /// Those of a kind whose Pod's spec is at `pod_spec`, in order. Defaults are filled in after them.
    pub fn all(kind: &str, pod_spec: &str) -> Vec<Self> {
        let mut all = Vec::new();
        let mut add = |path: &str, change: Change| {
            let (parent, names) = path.rsplit_once('.').unwrap_or_default();
            let paths = names.split('|').map(|name| format!("{parent}.{name}"));
            all.extend(paths.map(|path| Self { path, change }));
        };
        let containers = format!("{pod_spec}.{CONTAINERS}");
        let template = pod_spec.strip_suffix("spec").unwrap_or_default();
        for path in OMITTED_OF_CONTAINER {
            add(&format!("{containers}.{path}"), omit_zero);
        }
        for path in OMITTED_OF_POD {
            add(&format!("{pod_spec}.{path}"), omit_zero);
        }
        add(&format!("{template}metadata.labels|annotations"), omit_zero);
        add("spec.minReadySeconds|paused", omit_zero);
        match kind {
            "Pod" => add(&format!("{containers}.resources.requests"), copy_limits),
            "Job" => add("spec.completions", complete_once),
            _ => {}
        }
        for path in [
            format!("{containers}.resources.limits|requests"),
            format!("{pod_spec}.resources.limits|requests"),
            format!("{pod_spec}.overhead"),
            format!("{pod_spec}.volumes.emptyDir.sizeLimit"),
            format!(
                "{pod_spec}.volumes.ephemeral.volumeClaimTemplate.spec.resources.limits|requests"
            ),
            "spec.volumeClaimTemplates.spec.resources.limits|requests".to_owned(),
        ] {
            add(&path, |fields, name| {
                fields.get_mut(name).into_iter().for_each(write_quantities)
            });
        }
        all
    }

    pub fn apply(&self, object: &mut Value) {
        let (parent, name) = self.path.rsplit_once('.').unwrap_or_default();
        visit(object, parent, &|fields| (self.change)(fields, name));
    }
}

fn omit_zero(fields: &mut Map<String, Value>, name: &str) {
    let zeros = [json!(false), json!(0), json!(""), json!([]), json!({})];
    if fields.get(name).is_some_and(|it| zeros.contains(it)) {
        fields.remove(name);
    }
}

fn copy_limits(resources: &mut Map<String, Value>, name: &str) {
    if let Some(Value::Object(limits)) = resources.get("limits").cloned()
        && !limits.is_empty()
        && let Value::Object(requests) = resources.entry(name).or_insert(json!({}))
    {
        for (resource, limit) in limits {
            requests.entry(resource).or_insert(limit);
        }
    }
}

fn complete_once(spec: &mut Map<String, Value>, name: &str) {
    if !spec.contains_key("parallelism") {
        spec.entry(name).or_insert(json!(1));
    }
}

/// `value` is a quantity, or a map of them.
fn write_quantities(value: &mut Value) {
    let text = match value {
        Value::Object(list) => return list.values_mut().for_each(write_quantities),
        Value::String(text) => text.trim().to_owned(),
        _ => value.to_string(),
    };
    if let Some(stored) = stored_quantity(&text) {
        *value = stored.into();
    }
}

/// Edits each map at `path`. A step may have alternatives, and stands for each item of a list.
fn visit(value: &mut Value, path: &str, edit: &dyn Fn(&mut Map<String, Value>)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| visit(it, path, edit)),
        Value::Object(fields) if path.is_empty() => edit(fields),
        Value::Object(fields) => {
            let (step, rest) = path.split_once('.').unwrap_or((path, ""));
            for key in step.split('|') {
                if let Some(field) = fields.get_mut(key) {
                    visit(field, rest, edit);
                }
            }
        }
        _ => {}
    }
}
