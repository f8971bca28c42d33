//! A seeded stream of the changes that a busy cluster sees. Each is one write.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use serde_json::{Value, json};
use testbed::ControlPlane;
use xtask::audit::text;

use crate::audit::model::Shape;

/// A status lists only the first violations by namespace and name. New offenders go in the first
/// namespace, each under a name before all earlier ones, so that they show among thousands.
const FIRST_NAMESPACE: &str = "team-0";

/// What offends each kind of constraint. The last kind is that of `examples/audit`.
const OFFENCES: [(&str, Offence); 6] = [
    ("K8sDisallowedTags", Offence::LatestTag),
    ("K8sPSPPrivilegedContainer", Offence::Privileged),
    ("K8sPSPHostNamespace", Offence::HostPid),
    ("K8sBlockNodePort", Offence::NodePort),
    ("K8sUniqueServiceSelector", Offence::TakenSelector),
    ("PinnedImages", Offence::LatestTag),
];

#[derive(Clone, Copy)]
enum Offence {
    LatestTag,
    Privileged,
    HostPid,
    NodePort,
    TakenSelector,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    /// Its kind.
    pub constraint: String,
    /// Its name.
    pub object: String,
}

pub struct Change {
    method: Method,
    path: String,
    body: Value,
    /// What it should bring into a status.
    pub violation: Option<Violation>,
}

pub struct Churn {
    rng: Rng,
    number: usize,
    offences: VecDeque<(&'static str, Offence)>,
    /// Objects that are changed, but never deleted.
    lasting: Vec<Value>,
    /// The paths of pods to delete, oldest first.
    doomed: VecDeque<String>,
}

impl Churn {
    /// Changes to the first block of the model.
    pub fn new(shape: Shape, constraints: &[Value]) -> Result<Self> {
        let is_installed =
            |(kind, _): &(&str, Offence)| constraints.iter().any(|c| c["kind"] == *kind);
        let offences: VecDeque<_> = OFFENCES.into_iter().filter(is_installed).collect();
        ensure!(
            !offences.is_empty(),
            "the library needs one of these kinds: {}",
            OFFENCES.map(|(kind, _)| kind).join(", ")
        );
        let mut rng = Rng::with_seed(shape.seed);
        let (doomed, lasting): (Vec<_>, Vec<_>) = shape
            .first_block()
            .into_iter()
            .partition(|object| object["kind"] == "Pod" && rng.u8(..4) == 0);
        let doomed = doomed.iter().map(path).collect();
        Ok(Self {
            rng,
            number: 0,
            offences,
            lasting,
            doomed,
        })
    }

    fn any(&mut self, kind: &str) -> Value {
        let candidates: Vec<_> = self
            .lasting
            .iter()
            .filter(|object| object["kind"] == kind)
            .collect();
        self.rng.choice(candidates).cloned().unwrap_or_default()
    }

    fn patch(&mut self, kind: &str, body: Value) -> Change {
        Change::new(Method::PATCH, path(&self.any(kind)), body)
    }

    fn restart(&mut self) -> Change {
        let mut pod = self.any("Pod");
        pod["status"]["containerStatuses"][0]["restartCount"] = self.number.into();
        let path = format!("{}/status?fieldManager=kubelet", path(&pod));
        Change::new(Method::PATCH, path, json!({"status": pod["status"]}))
    }

    fn replica(&mut self) -> Change {
        let mut pod = self.any("Pod");
        pod["metadata"]["name"] =
            format!("{}-{}", text(&pod["metadata"]["name"]), self.number).into();
        self.doomed.push_back(path(&pod));
        Change::new(Method::POST, collection(&pod), pod)
    }

    fn deletion(&mut self) -> Option<Change> {
        let path = self.doomed.pop_front()?;
        Some(Change::new(
            Method::DELETE,
            path,
            json!({"gracePeriodSeconds": 0}),
        ))
    }

    fn offender(&mut self) -> Change {
        self.offences.rotate_left(1);
        let (constraint, offence) = self.offences[0];
        let name = format!("a-{:07}", 9_999_999 - self.number);
        let app = format!("app-new-{}", self.number);
        let mut object = match offence {
            Offence::NodePort | Offence::TakenSelector => self.any("Service"),
            _ => self.any("Pod"),
        };
        object["metadata"] =
            json!({"name": name, "namespace": FIRST_NAMESPACE, "labels": {"app": app}});
        let spec = &mut object["spec"];
        // Without its original's offences, it leaves room in the other constraints' lists.
        for container in spec
            .get_mut("containers")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            container["image"] = format!("openpolicyagent/{app}:1.0").into();
            container["securityContext"] = json!({});
        }
        match offence {
            Offence::LatestTag => {
                spec["containers"][0]["image"] = format!("openpolicyagent/{app}:latest").into()
            }
            Offence::Privileged => {
                spec["containers"][0]["securityContext"]["privileged"] = true.into()
            }
            Offence::HostPid => spec["hostPID"] = true.into(),
            Offence::NodePort => {
                (spec["type"], spec["selector"]) = ("NodePort".into(), json!({"app": app}))
            }
            Offence::TakenSelector => {}
        }
        Change {
            violation: Some(Violation {
                constraint: constraint.to_owned(),
                object: name,
            }),
            ..Change::new(Method::POST, collection(&object), object)
        }
    }
}

impl Iterator for Churn {
    type Item = Change;

    fn next(&mut self) -> Option<Change> {
        self.number += 1;
        let metadata = json!({"labels": {"revision": self.number.to_string()}});
        Some(match self.rng.u8(..100) {
            0..50 => self.restart(),
            50..60 => self.offender(),
            60..70 => self.replica(),
            70..80 => self.deletion().unwrap_or_else(|| self.replica()),
            80..85 => self.patch("Pod", json!({"metadata": metadata})),
            85..89 => {
                let container = json!({"name": "main", "image": format!("docker.io/app-next:2.{}", self.number)});
                self.patch("Pod", json!({"spec": {"containers": [container]}}))
            }
            89..94 => {
                let spec = json!({"replicas": self.rng.u8(1..8)});
                self.patch("Deployment", json!({"metadata": metadata, "spec": spec}))
            }
            94..99 => self.patch(
                "ConfigMap",
                json!({"data": {"revision": self.number.to_string()}}),
            ),
            _ => self.patch("Namespace", json!({"metadata": metadata})),
        })
    }
}

impl Change {
    fn new(method: Method, path: String, body: Value) -> Self {
        Self {
            method,
            path,
            body,
            violation: None,
        }
    }
}

/// Sends each change when it is due, whether or not earlier ones are answered. Returns those times.
pub async fn play(
    cluster: &ControlPlane,
    changes: &[Change],
    per_second: u32,
) -> Result<Vec<Instant>> {
    let (client, start) = (cluster.client(), Instant::now());
    let due = |number| start + Duration::from_secs(number as u64) / per_second;
    let wait = async |(number, change)| {
        tokio::time::sleep_until(due(number).into()).await;
        anyhow::Ok(change)
    };
    let send = async |Change {
                          method, path, body, ..
                      }: &Change| {
        let content_type = match *method {
            Method::PATCH => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type);
        let answer = client
            .request_text(request.body(serde_json::to_vec(body)?)?)
            .await;
        answer.map(drop).with_context(|| format!("{method} {path}"))
    };
    stream::iter(changes.iter().enumerate())
        .then(&wait)
        .try_for_each_concurrent(None, &send)
        .await?;
    Ok((0..changes.len()).map(due).collect())
}

fn collection(object: &Value) -> String {
    let root = if object["apiVersion"] == "v1" {
        "api"
    } else {
        "apis"
    };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("namespaces/{name}/"));
    let (version, kind) = (
        text(&object["apiVersion"]),
        text(&object["kind"]).to_lowercase(),
    );
    format!("/{root}/{version}/{}{kind}s", scope.unwrap_or_default())
}

fn path(object: &Value) -> String {
    format!(
        "{}/{}",
        collection(object),
        text(&object["metadata"]["name"])
    )
}
