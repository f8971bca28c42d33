//! Fills in the fields that the API server would.

use std::collections::{BTreeSet, HashMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use flotilla_policy::{Gvk, Reads};
use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::stored::Rewrite;
use crate::{once::NamedObject, policies::Policies};

/// The kinds that have a Pod's spec, and the path to it.
const POD_SPECS: [(&str, &str); 4] = [
    ("Pod", "spec"),
    (
        "Deployment ReplicaSet ReplicationController StatefulSet DaemonSet Job",
        "spec.template.spec",
    ),
    ("CronJob", "spec.jobTemplate.spec.template.spec"),
    ("PodTemplate", "template.spec"),
];
const GROUPS: [&str; 8] = [
    "",
    "admissionregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "networking.k8s.io",
    "rbac.authorization.k8s.io",
    "storage.k8s.io",
];

/// A field's value, from the map that it belongs in and from the rest of the object.
type Compute = fn(&Value, &Whole) -> Option<Value>;

/// All that a default depends on outside its own map.
struct Whole {
    api_version: Value,
    has_host_network: bool,
}

/// The kinds, with `pod` for the spec of any Pod; the path; and the value. A step of a path may have
/// alternatives, and stands for each item if it leads to a list. One that ends in `+` is made if missing.
#[rustfmt::skip]
const DEFAULTS: [(&str, &str, Compute); 54] = [
    ("pod", "dnsPolicy", |_, _| Some(json!("ClusterFirst"))),
    ("pod", "restartPolicy", |_, _| Some(json!("Always"))),
    ("pod", "schedulerName", |_, _| Some(json!("default-scheduler"))),
    ("pod", "securityContext", |_, _| Some(json!({}))),
    ("pod", "serviceAccountName", |pod, _| pod.get("serviceAccount").cloned()),
    ("pod", "serviceAccount", |pod, _| pod.get("serviceAccountName").cloned()),
    ("pod", "terminationGracePeriodSeconds", |_, _| Some(json!(30))),
    ("pod", "containers|initContainers.imagePullPolicy", |container, _| pull_policy(container)),
    ("pod", "containers|initContainers.resources", |_, _| Some(json!({}))),
    ("pod", "containers|initContainers.terminationMessagePolicy", |_, _| Some(json!("File"))),
    ("pod", "containers|initContainers.ports.protocol", |_, _| Some(json!("TCP"))),
    ("pod", "containers|initContainers.livenessProbe|readinessProbe|startupProbe.timeoutSeconds", |_, _| Some(json!(1))),
    ("pod", "containers|initContainers.livenessProbe|readinessProbe|startupProbe.periodSeconds", |_, _| Some(json!(10))),
    ("pod", "containers|initContainers.livenessProbe|readinessProbe|startupProbe.successThreshold", |_, _| Some(json!(1))),
    ("pod", "containers|initContainers.livenessProbe|readinessProbe|startupProbe.failureThreshold", |_, _| Some(json!(3))),
    ("pod", "containers|initContainers.livenessProbe|readinessProbe|startupProbe.httpGet.scheme", |_, _| Some(json!("HTTP"))),
    ("pod", "volumes.emptyDir", |volume, _| (volume.as_object()?.len() == 1).then(|| json!({}))),
    ("pod", "volumes.secret|configMap|projected|downwardAPI.defaultMode", |_, _| Some(json!(0o644))),
    ("Pod", "spec.enableServiceLinks", |_, _| Some(json!(true))),
    ("Pod", "spec.containers|initContainers.ports.hostPort", |port, pod| pod.has_host_network.then(|| port["containerPort"].clone())),
    ("Deployment ReplicaSet ReplicationController StatefulSet", "spec.replicas", |_, _| Some(json!(1))),
    ("Deployment StatefulSet DaemonSet", "spec.revisionHistoryLimit", |_, _| Some(json!(10))),
    ("Deployment", "spec.progressDeadlineSeconds", |_, _| Some(json!(600))),
    ("Deployment", "spec.strategy+.type", |_, _| Some(json!("RollingUpdate"))),
    ("Deployment", "spec.strategy.rollingUpdate", |strategy, _| (strategy["type"] != "Recreate").then(|| json!({"maxSurge": "25%", "maxUnavailable": "25%"}))),
    ("StatefulSet DaemonSet", "spec.updateStrategy+.type", |_, _| Some(json!("RollingUpdate"))),
    ("StatefulSet", "spec.podManagementPolicy", |_, _| Some(json!("OrderedReady"))),
    ("Job", "spec.backoffLimit", |spec, _| Some(json!(spec.get("backoffLimitPerIndex").map_or(6, |_| i32::MAX)))),
    ("Job", "spec.template.metadata", |_, _| Some(json!({}))),
    ("Job", "spec.parallelism", |_, _| Some(json!(1))),
    ("Job CronJob", "spec.suspend", |_, _| Some(json!(false))),
    ("CronJob", "spec.jobTemplate.metadata", |_, _| Some(json!({}))),
    ("CronJob", "spec.jobTemplate.spec.template.metadata", |_, _| Some(json!({}))),
    ("CronJob", "spec.concurrencyPolicy", |_, _| Some(json!("Allow"))),
    ("CronJob", "spec.successfulJobsHistoryLimit", |_, _| Some(json!(3))),
    ("CronJob", "spec.failedJobsHistoryLimit", |_, _| Some(json!(1))),
    ("PodTemplate", "template.metadata", |_, _| Some(json!({}))),
    ("Service", "spec.type", |_, _| Some(json!("ClusterIP"))),
    ("Service", "spec.sessionAffinity", |_, _| Some(json!("None"))),
    ("Service", "spec.externalTrafficPolicy", |spec, _| matches!(spec["type"].as_str()?, "NodePort" | "LoadBalancer").then(|| json!("Cluster"))),
    ("Service", "spec.allocateLoadBalancerNodePorts", |spec, _| (spec["type"] == "LoadBalancer").then_some(json!(true))),
    ("Service", "spec.ports.protocol", |_, _| Some(json!("TCP"))),
    ("Service", "spec.ports.targetPort", |port, _| port.get("port").cloned()),
    ("Secret", "type", |_, _| Some(json!("Opaque"))),
    ("NetworkPolicy", "spec.policyTypes", |spec, _| Some(if spec["egress"][0].is_null() { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) })),
    ("NetworkPolicy", "spec.ingress|egress.ports.protocol", |_, _| Some(json!("TCP"))),
    ("HorizontalPodAutoscaler", "spec.minReplicas", |_, _| Some(json!(1))),
    ("HorizontalPodAutoscaler", "spec.metrics", |_, it| (it.api_version == "autoscaling/v2").then(|| json!([{"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}}]))),
    ("PersistentVolume", "spec.persistentVolumeReclaimPolicy", |_, _| Some(json!("Retain"))),
    ("PersistentVolume PersistentVolumeClaim", "spec.volumeMode", |_, _| Some(json!("Filesystem"))),
    ("StorageClass", "reclaimPolicy", |_, _| Some(json!("Delete"))),
    ("StorageClass", "volumeBindingMode", |_, _| Some(json!("Immediate"))),
    ("RoleBinding ClusterRoleBinding", "roleRef|subjects.apiGroup", |it, _| (it["kind"] != "ServiceAccount").then(|| json!("rbac.authorization.k8s.io"))),
    ("ValidatingWebhookConfiguration MutatingWebhookConfiguration", "webhooks.failurePolicy", |_, _| Some(json!("Fail"))),
];

/// The steps of those paths that lead to a list.
const LISTS: [&str; 13] = [
    "containers",
    "egress",
    "env",
    "envFrom",
    "ingress",
    "initContainers",
    "ports",
    "subjects",
    "tolerations",
    "volumeClaimTemplates",
    "volumeMounts",
    "volumes",
    "webhooks",
];

/// Fills the fields that a constraint names or that an admission policy reads. Others would just
/// change the messages that print a whole container, and with them the baselines.
pub fn fill(objects: &mut [NamedObject], policies: &Policies) {
    let kinds = BTreeSet::from_iter(objects.iter().map(|it| &it.name.gvk));
    let kinds = kinds.into_iter().filter(|it| GROUPS.contains(&&*it.group));
    let by_kind = HashMap::<_, _>::from_iter(kinds.map(|it| (it.clone(), needed(it, policies))));
    objects.par_iter_mut().with_min_len(64).for_each(|object| {
        if let Some((rewrites, defaults)) = by_kind.get(&object.name.gvk) {
            apply(object, rewrites, defaults);
        }
    });
}

/// What does the same for the Pod of a workload's template.
pub fn for_pods(policies: &Policies) -> impl Fn(&mut Value) + Send + Sync + use<> {
    let (rewrites, defaults) = needed(&Gvk::new("v1", "Pod"), policies);
    move |pod| {
        if !rewrites.is_empty() || !defaults.is_empty() {
            fill_value(pod, &rewrites, &defaults);
        }
    }
}

fn needed(gvk: &Gvk, policies: &Policies) -> (Vec<Rewrite>, Vec<(String, Compute)>) {
    let is_named = |word: &str| policies.constraints.values().any(|it| it.names(word));
    let readers = policies.loaded.values().flat_map(|it| &it.defaulted_reads);
    let reads = Vec::from_iter(readers.filter_map(|reads_of| reads_of(gvk)));
    let mut defaults = defaults_of(gvk);
    defaults.retain(|(path, _)| {
        let made = path.split('.').filter_map(|step| step.strip_suffix('+'));
        made.chain(path.rsplit('.').next()).all(is_named)
            || reads.iter().any(|it| is_read(it, path))
    });
    // Naming a field is not enough here: constraints quote these values, and gator leaves them alone.
    let mut rewrites = rewrites_of(gvk);
    rewrites.retain(|rewrite| reads.iter().any(|it| is_read(it, &rewrite.path)));
    (rewrites, defaults)
}

/// Fills every default of a parameter or a looked-up object. No constraint sees that copy.
pub fn fill_all(object: &mut NamedObject) {
    if GROUPS.contains(&&*object.name.gvk.group) {
        let gvk = object.name.gvk.clone();
        apply(object, &rewrites_of(&gvk), &defaults_of(&gvk));
    }
}

fn rewrites_of(gvk: &Gvk) -> Vec<Rewrite> {
    let pod_spec = POD_SPECS.iter().find(|(kinds, _)| is_among(gvk, kinds));
    pod_spec.map_or_else(Vec::new, |(_, path)| Rewrite::all(&gvk.kind, path))
}

fn defaults_of(gvk: &Gvk) -> Vec<(String, Compute)> {
    let pod_spec = POD_SPECS.iter().find(|(kinds, _)| is_among(gvk, kinds));
    let own = DEFAULTS
        .iter()
        .filter_map(|(kinds, path, compute)| match *kinds {
            "pod" => Some((format!("{}.{path}", pod_spec?.1), *compute)),
            _ => is_among(gvk, kinds).then(|| (path.to_string(), *compute)),
        });
    own.collect()
}

/// Whether filling the default at `path` can change what a policy reads.
fn is_read(reads: &Reads, path: &str) -> bool {
    let mut parts = vec![&**reads];
    let mut steps = path.split('.').peekable();
    while let Some(step) = steps.next() {
        let is_last = steps.peek().is_none();
        let mut below = Vec::new();
        for key in step.trim_end_matches('+').split('|') {
            let fields = parts.iter().copied().filter_map(|it| it.field(key));
            below.extend(fields.filter_map(|it| {
                if !is_last && LISTS.contains(&key) {
                    it.item()
                } else {
                    Some(it)
                }
            }));
        }
        if step.ends_with('+') {
            return !below.is_empty();
        }
        parts = below;
    }
    !parts.is_empty()
}

fn apply(object: &mut NamedObject, rewrites: &[Rewrite], defaults: &[(String, Compute)]) {
    let has_string_data = object.name.gvk == Gvk::new("v1", "Secret")
        && memchr::memmem::find(&object.raw.json, br#""stringData""#).is_some();
    let is_needed = has_string_data || !rewrites.is_empty() || !defaults.is_empty();
    let Some(Ok(mut value)) = is_needed.then(|| object.parse()) else {
        return;
    };
    fill_value(&mut value, rewrites, defaults);
    if has_string_data {
        encode_string_data(&mut value);
    }
    object.raw.json = manifests::compact(&value).into();
}

fn fill_value(object: &mut Value, rewrites: &[Rewrite], defaults: &[(String, Compute)]) {
    let whole = Whole {
        api_version: object["apiVersion"].clone(),
        has_host_network: object["spec"]["hostNetwork"] == true,
    };
    rewrites.iter().for_each(|it| it.apply(object));
    for (path, compute) in defaults {
        set(object, path, &|parent| compute(parent, &whole));
    }
}

fn is_among(gvk: &Gvk, kinds: &str) -> bool {
    kinds.split(' ').any(|kind| kind == gvk.kind)
}

fn set(value: &mut Value, path: &str, compute: &dyn Fn(&Value) -> Option<Value>) {
    match (value, path.split_once('.')) {
        (Value::Array(items), _) => items.iter_mut().for_each(|it| set(it, path, compute)),
        (Value::Object(fields), Some((step, rest))) => {
            if let Some(key) = step.strip_suffix('+') {
                fields.entry(key).or_insert(json!({}));
            }
            for key in step.trim_end_matches('+').split('|') {
                fields
                    .get_mut(key)
                    .into_iter()
                    .for_each(|it| set(it, rest, compute));
            }
        }
        (parent @ Value::Object(_), None) => {
            let is_unset =
                |it: &Value| it == "" || *it == json!([]) || (path == "hostPort" && it == 0);
            if parent.get(path).is_none_or(is_unset)
                && let Some(default) = compute(parent)
            {
                parent[path] = default;
            }
        }
        _ => {}
    }
}

fn pull_policy(container: &Value) -> Option<Value> {
    let name = container["image"].as_str()?.rsplit('/').next()?;
    let tag = name.split('@').next()?.split_once(':').map(|(_, tag)| tag);
    let is_latest = tag.map_or(!name.contains('@'), |tag| tag == "latest");
    Some(json!(if is_latest { "Always" } else { "IfNotPresent" }))
}

/// `stringData` stays too, for policies that are written for files.
fn encode_string_data(secret: &mut Value) {
    let texts = secret["stringData"].as_object().into_iter().flatten();
    let encoded = Map::from_iter(texts.filter_map(|(key, text)| {
        Some((key.clone(), BASE64_STANDARD.encode(text.as_str()?).into()))
    }));
    match secret.get_mut("data") {
        Some(Value::Object(data)) => data.extend(encoded),
        None if !encoded.is_empty() => secret["data"] = encoded.into(),
        _ => {}
    }
}
