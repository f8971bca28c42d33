//! A seeded model of a production cluster.
//!
//! Teams of about a hundred pods run applications with skewed replica counts. Replicas differ as
//! real ones do: in name, node, address and token volume. Most workloads follow good practice.

mod pods;

use fastrand::Rng;
use serde_json::{Value, json};
use xtask::audit::NAMESPACE;

/// The groups and kinds that the library's policies look up in `data.inventory`.
pub const SYNCED: [(&str, &str); 6] = [
    ("", "Service"),
    ("apps", "Deployment"),
    ("apps", "StatefulSet"),
    ("networking.k8s.io", "Ingress"),
    ("policy", "PodDisruptionBudget"),
    ("storage.k8s.io", "StorageClass"),
];

/// The model grows by this many pods at a time, so a large cluster starts with a small one.
pub const BLOCK: usize = 2000;

pub fn config() -> Value {
    let kinds = SYNCED.map(|(group, kind)| json!({"group": group, "version": "v1", "kind": kind}));
    json!({
        "apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config",
        "metadata": {"name": "config", "namespace": NAMESPACE},
        "spec": {"sync": {"syncOnly": kinds}},
    })
}

/// Which of the possible clusters.
#[derive(Clone, Copy)]
pub struct Shape {
    pub pods: usize,
    /// Whether every pod has a Deployment of its own.
    pub distinct: bool,
    pub seed: u64,
}

impl Shape {
    /// The cluster's objects, in blocks that each have teams of their own.
    pub fn blocks(self) -> impl Iterator<Item = Vec<Value>> {
        let mut model = Model {
            rng: Rng::with_seed(self.seed),
            distinct: self.distinct,
            teams: 0,
            apps: 0,
            ingresses: 0,
            objects: Vec::new(),
        };
        let starts = (0..self.pods).step_by(BLOCK);
        starts.map(move |start| model.block(BLOCK.min(self.pods - start)))
    }

    pub fn first_block(self) -> Vec<Value> {
        self.blocks().next().unwrap_or_default()
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let distinct = if self.distinct { "distinct " } else { "" };
        write!(f, "{} {distinct}pods", self.pods)
    }
}

struct Model {
    rng: Rng,
    distinct: bool,
    teams: usize,
    apps: usize,
    ingresses: usize,
    objects: Vec<Value>,
}

impl Model {
    fn block(&mut self, pods: usize) -> Vec<Value> {
        let teams = self.teams..self.teams + (pods / 100).max(1);
        self.teams = teams.end;
        for team in teams.clone() {
            let labels = if self.chance(80) {
                json!({"owner": "ops.agilebank.demo"})
            } else {
                json!({})
            };
            let metadata = json!({"name": format!("team-{team}"), "labels": labels});
            self.objects
                .push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        let mut remaining = pods;
        while remaining > 0 {
            let usual = self.weighted(&[(8, 1), (6, 2), (5, 3), (2, 5), (1, 10), (1, 30)]);
            let replicas = if self.distinct {
                1
            } else {
                remaining.min(usual)
            };
            let namespace = format!("team-{}", self.rng.usize(teams.clone()));
            self.application(&format!("app-{}", self.apps), &namespace, replicas);
            remaining -= replicas;
            self.apps += 1;
        }
        std::mem::take(&mut self.objects)
    }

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
            if self.chance(4) {
                let name = format!("{app}-peers");
                objects.push(object("v1", "Service", &name, json!({"spec": spec})));
            }
        }
        if self.chance(10) {
            let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}});
            objects.push(object(
                "policy/v1",
                "PodDisruptionBudget",
                app,
                json!({"spec": spec}),
            ));
        }
        if self.chance(10) {
            let name = format!("{app}{}", if self.chance(20) { "-old" } else { "" });
            let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
            let spec = json!({"minReplicas": 3, "maxReplicas": 6, "scaleTargetRef": target});
            objects.push(object(
                "autoscaling/v2",
                "HorizontalPodAutoscaler",
                app,
                json!({"spec": spec}),
            ));
        }
        if self.chance(15) {
            // The first two always clash, so that a cluster of any size has a clash.
            self.ingresses += 1;
            let clashes = self.chance(5) || self.ingresses <= 2;
            let host = format!("{}.example.com", if clashes { "shared" } else { app });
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
        let objects = |pods, distinct, seed| {
            Shape {
                pods,
                distinct,
                seed,
            }
            .first_block()
        };
        let count = |objects: &[Value], kind| objects.iter().filter(|o| o["kind"] == kind).count();
        let (shared, distinct) = (objects(120, false, 7), objects(120, true, 7));
        assert_eq!((count(&shared, "Pod"), count(&distinct, "Pod")), (120, 120));
        assert_eq!(count(&distinct, "Deployment"), 120);
        assert!(count(&shared, "Deployment") < 60);
        assert!(shared == objects(120, false, 7) && shared != objects(120, false, 8));
    }

    #[test]
    fn a_further_block_has_the_remaining_pods_under_new_names() {
        let shape = Shape {
            pods: BLOCK + 30,
            distinct: false,
            seed: 1,
        };
        let objects: Vec<_> = shape.blocks().flatten().collect();
        let identity = |object: &Value| format!("{}{}", object["kind"], object["metadata"]["name"]);
        let names: std::collections::BTreeSet<_> = objects.iter().map(identity).collect();
        assert_eq!(names.len(), objects.len());
        assert_eq!(
            objects.iter().filter(|o| o["kind"] == "Pod").count(),
            shape.pods
        );
    }
}
