//! The model's pods.

use serde_json::{Value, json};
use xtask::audit::items;

use super::Model;

const SINCE: &str = "2026-01-05T10:00:00Z";

impl Model {
    pub(super) fn pod_spec(&mut self, app: &str) -> Value {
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
    pub(super) fn scheduled(&mut self, template: &Value) -> Value {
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
    pub(super) fn running(&mut self, spec: &Value) -> Value {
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
}
