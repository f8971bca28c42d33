//! A seeded model of a production cluster.
//!
//! Teams of about a hundred pods run applications with skewed replica counts. Replicas differ as
//! real ones do: in name, node, address and token volume. Most workloads follow good practice.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::audit::{NAMESPACE, items};

/// The groups and kinds that the library's policies look up in `data.inventory`.
pub const SYNCED: [(&str, &str); 6] = [
    ("", "Service"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("networking.k8s.io", "Ingress"),
    ("policy", "PodDisruptionBudget"),
    ("storage.k8s.io", "StorageClass"),
];

const SINCE: &str = "2026-01-05T10:00:00Z";

pub fn config() -> Value {
    let kinds = SYNCED.map(|(group, kind)| json!({"group": group, "version": "v1", "kind": kind}));
    json!({
        "apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config",
        "metadata": {"name": "config", "namespace": NAMESPACE},
        "spec": {"sync": {"syncOnly": kinds}},
    })
}

pub fn objects(pods: usize, distinct: bool, seed: u64) -> Vec<Value> {
    let mut model = Model {
        rng: Rng::with_seed(seed),
        objects: Vec::new(),
    };
    let teams = (pods / 100).max(1);
    for team in 0..teams {
        let labels = if model.chance(80) {
            json!({"owner": "ops.agilebank.demo"})
        } else {
            json!({})
        };
        let metadata = json!({"name": format!("team-{team}"), "labels": labels});
        model
            .objects
            .push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }
    let (mut remaining, mut number) = (pods, 0);
    while remaining > 0 {
        let usual = model.weighted(&[(8, 1), (6, 2), (5, 3), (2, 5), (1, 10), (1, 30)]);
        let replicas = if distinct { 1 } else { remaining.min(usual) };
        let namespace = format!("team-{}", model.rng.usize(..teams));
        model.application(&format!("app-{number}"), &namespace, replicas);
        remaining -= replicas;
        number += 1;
    }
    model.objects
}

struct Model {
    rng: Rng,
    objects: Vec<Value>,
}

impl Model {
    fn application(&mut self, app: &str, namespace: &str, replicas: usize) {
        let labels =
            json!({"app": app, "team": namespace, "version": format!("v{}", self.rng.u8(..9))});
        let object = |api_version: &str, kind: &str, name: &str, mut body: Value| {
            body["apiVersion"] = api_version.into();
            body["kind"] = kind.into();
            body["metadata"] = json!({"name": name, "namespace": namespace, "labels": labels});
            body
        };
        let pod_spec = self.pod_spec(app);
        let workload = json!({"spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": app}},
            "template": {"metadata": {"labels": labels}, "spec": pod_spec},
        }});
        let replica_set = format!("{app}-{}", self.word(10));
        let mut objects = vec![
            object(
                "v1",
                "ConfigMap",
                app,
                json!({"data": {"app.conf": self.word(800)}}),
            ),
            object(
                "v1",
                "Secret",
                app,
                json!({"stringData": {"key": self.word(600)}}),
            ),
            object("apps/v1", "Deployment", app, workload.clone()),
            object("apps/v1", "ReplicaSet", &replica_set, workload),
        ];
        if self.chance(50) {
            let spec = json!({"selector": {"app": app}, "ports": [{"port": 80}]});
            objects.push(object("v1", "Service", app, json!({"spec": spec})));
        }
        if self.chance(15) {
            let host = format!(
                "{}.example.com",
                if self.chance(5) { "shared" } else { app }
            );
            let backend = json!({"service": {"name": app, "port": {"number": 80}}});
            let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
            let spec = json!({"rules": [{"host": host, "http": {"paths": paths}}]});
            objects.push(object(
                "networking.k8s.io/v1",
                "Ingress",
                app,
                json!({"spec": spec}),
            ));
        }
        for replica in 0..replicas {
            // The number keeps two random names from colliding.
            let name = format!("{replica_set}-{}{replica:02}", self.word(3));
            let body =
                json!({"spec": self.scheduled(&pod_spec), "status": self.running(&pod_spec)});
            objects.push(object("v1", "Pod", &name, body));
        }
        self.objects.append(&mut objects);
    }

    fn pod_spec(&mut self, app: &str) -> Value {
        let names = &["main", "proxy", "logs"][..self.weighted(&[(2, 1), (2, 2), (1, 3)])];
        let containers: Vec<_> = names.iter().map(|name| self.container(app, name)).collect();
        let mut volumes = vec![json!({"name": "settings", "configMap": {"name": app}})];
        if self.chance(3) {
            volumes.push(json!({"name": "host", "hostPath": {"path": "/var/log"}}));
        }
        json!({
            "containers": containers,
            "volumes": volumes,
            "securityContext": {"fsGroup": if self.chance(75) { 150 } else { 2000 }},
            "automountServiceAccountToken": self.chance(30),
        })
    }

    fn container(&mut self, app: &str, name: &str) -> Value {
        let registry = self.weighted(&[
            (8, "openpolicyagent"),
            (1, "docker.io/library"),
            (1, "k8s.gcr.io"),
        ]);
        let version = match self.rng.u8(..10) {
            0 => ":latest".to_owned(),
            1..4 => format!("@sha256:{}", self.digest()),
            _ => format!(":1.{}.{}", self.rng.u8(..40), self.rng.u8(..9)),
        };
        let port = self.rng.u16(8000..9000);
        let env: Vec<_> = (0..self.rng.u8(2..10))
            .map(|number| json!({"name": format!("SETTING_{number}"), "value": self.word(12)}))
            .collect();
        let mut container = json!({
            "name": name,
            "image": format!("{registry}/{app}-{name}{version}"),
            "args": [format!("--listen=:{port}"), "--log-format=json"],
            "env": env,
            "ports": [{"name": name, "containerPort": port, "protocol": "TCP"}],
            "volumeMounts": [{"name": "settings", "mountPath": "/etc/app", "readOnly": true}],
        });
        if self.chance(85) {
            let millicores = [50, 100, 200, 500][self.rng.usize(..4)];
            let memory = ["64Mi", "256Mi", "512Mi", "2Gi"][self.rng.usize(..4)];
            container["resources"] = json!({
                "requests": {"cpu": format!("{}m", millicores / 2), "memory": memory},
                "limits": {"cpu": format!("{millicores}m"), "memory": memory, "ephemeral-storage": "100Mi"},
            });
        }
        if self.chance(80) {
            let probe = json!({"httpGet": {"path": "/healthz", "port": port}});
            container["livenessProbe"] = probe.clone();
            container["readinessProbe"] = probe;
        }
        match self.rng.u8(..100) {
            0..80 => {
                container["securityContext"] = json!({
                    "allowPrivilegeEscalation": false,
                    "capabilities": {"drop": ["ALL"]},
                    "readOnlyRootFilesystem": self.chance(90),
                    "runAsUser": 150,
                    "runAsGroup": 150,
                    "seccompProfile": {"type": "RuntimeDefault"},
                });
            }
            80..82 => container["securityContext"] = json!({"privileged": true}),
            _ => {}
        }
        container
    }

    /// A pod's spec after admission and scheduling.
    fn scheduled(&mut self, template: &Value) -> Value {
        let append = |list: &mut Value, item| *list = [items(list), &[item]].concat().into();
        let volume = format!("kube-api-access-{}", self.word(5));
        let namespace = json!({"apiVersion": "v1", "fieldPath": "metadata.namespace"});
        let sources = json!([
            {"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": namespace}]}},
        ]);
        let mut spec = template.clone();
        spec["nodeName"] = format!("node-{}", self.rng.u8(..200)).into();
        spec["serviceAccountName"] = "default".into();
        append(
            &mut spec["volumes"],
            json!({"name": volume, "projected": {"sources": sources}}),
        );
        for container in spec["containers"].as_array_mut().into_iter().flatten() {
            let path = "/var/run/secrets/kubernetes.io/serviceaccount";
            append(
                &mut container["volumeMounts"],
                json!({"name": volume, "mountPath": path, "readOnly": true}),
            );
        }
        spec
    }

    /// The status of a healthy pod.
    fn running(&mut self, spec: &Value) -> Value {
        let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
            .map(|name| json!({"type": name, "status": "True", "lastTransitionTime": SINCE}));
        let container = |container: &Value| {
            json!({
                "name": container["name"],
                "image": container["image"],
                "imageID": format!("sha256:{}", self.digest()),
                "containerID": format!("containerd://{}", self.digest()),
                "ready": true,
                "restartCount": 0,
                "state": {"running": {"startedAt": SINCE}},
            })
        };
        let containers: Vec<_> = items(&spec["containers"]).iter().map(container).collect();
        json!({
            "phase": "Running",
            "startTime": SINCE,
            "podIP": format!("10.{}.{}.{}", self.rng.u8(100..200), self.rng.u8(..), self.rng.u8(1..255)),
            "conditions": conditions,
            "containerStatuses": containers,
        })
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn weighted<T: Copy>(&mut self, choices: &[(usize, T)]) -> T {
        let urn: Vec<_> = choices
            .iter()
            .flat_map(|&(weight, value)| vec![value; weight])
            .collect();
        urn[self.rng.usize(..urn.len())]
    }

    fn word(&mut self, length: usize) -> String {
        (0..length).map(|_| self.rng.lowercase()).collect()
    }

    fn digest(&mut self) -> String {
        format!("{:032x}{:032x}", self.rng.u128(..), self.rng.u128(..))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_model_has_the_pods_asked_for_and_follows_its_seed() {
        let count = |objects: &[Value], kind| objects.iter().filter(|o| o["kind"] == kind).count();
        let (shared, distinct) = (objects(120, false, 7), objects(120, true, 7));
        assert_eq!((count(&shared, "Pod"), count(&distinct, "Pod")), (120, 120));
        assert_eq!(count(&distinct, "Deployment"), 120);
        assert!(count(&shared, "Deployment") < 60);
        assert!(shared == objects(120, false, 7) && shared != objects(120, false, 8));
    }
}
