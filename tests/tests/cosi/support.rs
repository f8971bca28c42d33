//! One control plane and one cosi-controller for all tests. Each test has a namespace, a driver and
//! a sidecar of its own, so every test also shows that sidecars leave each other's objects alone.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use testbed::{ControlPlane, Launch, Process, Scratch, eventually, workspace_root};

use crate::other_driver::{OtherDriver, SECRET_PREFIX};

pub const API: &str = "/apis/objectstorage.k8s.io/v1alpha1";
pub const QUIET: [&str; 2] = ["--health-probe-bind-address=0", "--metrics-bind-address=0"];

pub fn finalizer(name: &str) -> String {
    format!("cosi.objectstorage.k8s.io/{name}-protection")
}

pub struct World {
    pub cluster: ControlPlane,
    pub sidecar_kubeconfig: PathBuf,
    _controller: Option<Process>,
}

impl World {
    /// On a thread of its own, as it outlives any test's runtime.
    fn start(with_controller: bool) -> Self {
        let start = async move || {
            for program in ["cosi-controller", "cosi-driver", "cosi-sidecar"] {
                testbed::binary(program)?;
            }
            let cluster = ControlPlane::start().await?;
            for folder in ["cosi-crds", "cosi-controller", "cosi-sidecar"] {
                cluster
                    .apply_path(workspace_root().join("deploy").join(folder))
                    .await?;
            }
            let controller = Process::command(testbed::binary("cosi-controller")?)
                .env(
                    "KUBECONFIG",
                    cluster
                        .service_account_kubeconfig("cosi-system", "cosi-controller")
                        .await?,
                )
                .args(QUIET)
                .args([
                    "--v=5",
                    "--leader-elect-lease-duration=10m",
                    "--leader-elect-renew-deadline=9m",
                ]);
            anyhow::Ok(Self {
                sidecar_kubeconfig: cluster
                    .service_account_kubeconfig("cosi-system", "cosi-sidecar")
                    .await?,
                _controller: with_controller.then(|| controller.spawn()).transpose()?,
                cluster,
            })
        };
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap();
        std::thread::spawn(move || runtime.block_on(start()))
            .join()
            .unwrap()
            .unwrap()
    }
}

static SHARED: LazyLock<World> = LazyLock::new(|| World::start(true));
/// For tests that play the part of upstream's controller.
static WITHOUT_CONTROLLER: LazyLock<World> = LazyLock::new(|| World::start(false));

/// `name` is that of the namespace, the driver and both classes.
pub struct Scene {
    pub name: String,
    pub world: &'static World,
    pub driver: OtherDriver,
    pub sidecar: Option<Process>,
    pub folder: Scratch,
    client: kube::Client,
}

impl Scene {
    /// With the driver and the sidecar running.
    pub async fn start(name: &str) -> Result<Self> {
        let mut scene = Self::prepare(name).await?;
        scene.start_sidecar()?;
        Ok(scene)
    }

    /// With the driver running.
    pub async fn prepare(name: &str) -> Result<Self> {
        Self::prepare_in(&SHARED, name).await
    }

    pub async fn prepare_without_controller(name: &str) -> Result<Self> {
        Self::prepare_in(&WITHOUT_CONTROLLER, name).await
    }

    pub async fn prepare_without_classes(name: &str) -> Result<Self> {
        Self::without_classes_in(&SHARED, name).await
    }

    async fn without_classes_in(world: &'static World, name: &str) -> Result<Self> {
        let mut scene = Self {
            name: name.into(),
            world,
            driver: OtherDriver::new(name),
            sidecar: None,
            folder: Scratch::new()?,
            client: world.cluster.client(),
        };
        scene.driver.listen(&scene.socket())?;
        world
            .cluster
            .post("/api/v1/namespaces", &json!({"metadata": {"name": name}}))
            .await?;
        Ok(scene)
    }

    async fn prepare_in(world: &'static World, name: &str) -> Result<Self> {
        let scene = Self::without_classes_in(world, name).await?;
        scene
            .create(
                "BucketClass",
                name,
                json!({"driverName": name, "deletionPolicy": "Delete"}),
            )
            .await?;
        scene
            .create(
                "BucketAccessClass",
                name,
                json!({"driverName": name, "authenticationType": "Key"}),
            )
            .await?;
        Ok(scene)
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("cosi.sock")
    }

    pub fn address(&self) -> String {
        format!("unix://{}", self.socket().display())
    }

    pub fn sidecar_command(&self) -> Result<Launch> {
        Ok(Process::command(testbed::binary("cosi-sidecar")?)
            .env("KUBECONFIG", &self.world.sidecar_kubeconfig)
            .env("COSI_ENDPOINT", self.address())
            .env("DEBUG", "true")
            .args(QUIET)
            .arg("--leader-elect=false"))
    }

    /// Kills the one that is running, if any.
    pub fn start_sidecar(&mut self) -> Result<()> {
        self.sidecar = None;
        self.sidecar = Some(self.sidecar_command()?.spawn()?);
        Ok(())
    }

    pub fn path(&self, kind: &str, name: &str) -> String {
        let (namespace, plural) = (
            &self.name,
            kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" },
        );
        let collection = match kind {
            "Secret" | "Event" => format!("/api/v1/namespaces/{namespace}/{plural}"),
            "BucketClaim" | "BucketAccess" => format!("{API}/namespaces/{namespace}/{plural}"),
            _ => format!("{API}/{plural}"),
        };
        if name.is_empty() {
            collection
        } else {
            format!("{collection}/{name}")
        }
    }

    /// On one connection: the control plane's own methods open a new one for each call.
    pub async fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let content_type = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", content_type)
            .body(body)?;
        self.client
            .request(request)
            .await
            .with_context(|| format!("{method} {path}"))
    }

    pub async fn create(&self, kind: &str, name: &str, mut object: Value) -> Result<Value> {
        object["apiVersion"] = json!(if kind == "Secret" {
            "v1"
        } else {
            "objectstorage.k8s.io/v1alpha1"
        });
        (object["kind"], object["metadata"]["name"]) = (json!(kind), json!(name));
        self.send("POST", &self.path(kind, ""), &object).await
    }

    pub async fn get(&self, kind: &str, name: &str) -> Result<Value> {
        self.send("GET", &self.path(kind, name), &Value::Null).await
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<Value> {
        self.send("PATCH", &self.path(kind, name), &patch).await
    }

    pub async fn annotate(&self, kind: &str, name: &str, annotations: Value) -> Result<Value> {
        self.patch(
            kind,
            name,
            json!({"metadata": {"annotations": annotations}}),
        )
        .await
    }

    pub async fn delete(&self, kind: &str, name: &str) -> Result<()> {
        self.send("DELETE", &self.path(kind, name), &Value::Null)
            .await
            .map(drop)
    }

    /// Deletes an object and strips its finalizers, as an impatient admin does.
    pub async fn destroy(&self, kind: &str, name: &str) -> Result<()> {
        self.delete(kind, name).await?;
        self.patch(kind, name, json!({"metadata": {"finalizers": null}}))
            .await
            .map(drop)
    }

    pub async fn until(
        &self,
        kind: &str,
        name: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(&format!("{kind} {name} is as expected"), async || {
            let object = self.get(kind, name).await?;
            ensure!(holds(&object), "it is {object}");
            Ok(object)
        })
        .await
    }

    pub async fn gone(&self, kind: &str, name: &str) -> Result<()> {
        eventually(&format!("{kind} {name} is gone"), async || match self.get(kind, name).await {
            Err(error) if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404) => Ok(()),
            other => anyhow::bail!("it is {}", other?),
        })
        .await
    }

    pub async fn remove(&self, kind: &str, name: &str) -> Result<()> {
        self.delete(kind, name).await?;
        self.gone(kind, name).await
    }

    /// Waits for a last error that contains `text`.
    pub async fn stuck(&self, kind: &str, name: &str, text: &str) -> Result<Value> {
        self.until(kind, name, |object| {
            annotation(object, "last-error").contains(text)
        })
        .await
    }

    /// Waits for an Event about an object, and returns its message.
    pub async fn event(&self, object: &Value, reason: &str) -> Result<String> {
        let path = format!(
            "/api/v1/events?fieldSelector=involvedObject.uid={},reason={reason}",
            uid(object)
        );
        eventually(&format!("there is a {reason} Event"), async || {
            let events = self.send("GET", &path, &Value::Null).await?;
            Ok(events["items"][0]["message"]
                .as_str()
                .context("there is none")?
                .to_owned())
        })
        .await
    }

    /// Returns the claim, and the name that its Bucket will have.
    pub async fn claim(&self, name: &str) -> Result<(Value, String)> {
        let claim = self
            .create(
                "BucketClaim",
                name,
                json!({"spec": {"bucketClassName": self.name, "protocols": ["S3"]}}),
            )
            .await?;
        let bucket = format!("bucket-{}", uid(&claim));
        Ok((claim, bucket))
    }

    /// Returns the Bucket's name.
    pub async fn ready(&self, claim: &str) -> Result<String> {
        let claim = self
            .until("BucketClaim", claim, |claim| {
                claim["status"]["bucketReady"] == true
            })
            .await?;
        Ok(text(&claim["status"]["bucketName"]))
    }

    pub async fn ready_claim(&self, name: &str) -> Result<String> {
        self.claim(name).await?;
        self.ready(name).await
    }

    pub fn access_spec(&self, name: &str, claim: &str) -> Value {
        json!({"spec": {"bucketClaimName": claim, "bucketAccessClassName": self.name, "credentialsSecretName": name, "protocol": "S3"}})
    }

    /// Its Secret has the same name.
    pub async fn access(&self, name: &str, claim: &str) -> Result<Value> {
        self.create("BucketAccess", name, self.access_spec(name, claim))
            .await
    }

    pub async fn granted(&self, name: &str) -> Result<Value> {
        self.until("BucketAccess", name, |access| {
            access["status"]["accessGranted"] == true
        })
        .await
    }

    /// Claim `c` and access `a`. Returns the Bucket's name and the access.
    pub async fn provision(&self) -> Result<(String, Value)> {
        let bucket = self.ready_claim("c").await?;
        self.access("a", "c").await?;
        Ok((bucket, self.granted("a").await?))
    }

    pub async fn import(&self, name: &str, id: &str, changes: Value) -> Result<Value> {
        let mut spec = json!({"driverName": self.name, "bucketClassName": "", "bucketClaim": {"namespace": self.name}, "protocols": ["S3"], "existingBucketID": id});
        spec.as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        self.create("Bucket", name, json!({"spec": spec})).await
    }

    pub async fn claim_existing(&self, name: &str, bucket: &str) -> Result<Value> {
        self.create(
            "BucketClaim",
            name,
            json!({"spec": {"existingBucketName": bucket, "protocols": ["s3"]}}),
        )
        .await
    }

    /// The secret key in a Secret.
    pub async fn key(&self, secret: &str) -> Result<String> {
        Ok(text(
            &info(&self.get("Secret", secret).await?)["secretS3"]["accessSecretKey"],
        ))
    }

    /// Waits until the keys that work are exactly the one in this Secret, and returns it.
    pub async fn only_key(&self, secret: &str) -> Result<String> {
        eventually("only the Secret's key works", async || {
            let (key, live) = (self.key(secret).await?, self.driver.live_keys());
            ensure!(
                live == [key.clone()],
                "the Secret has {key} and the driver {live:?}"
            );
            Ok(key)
        })
        .await
    }

    /// Waits until exactly these keys work.
    pub async fn keys_are(&self, expected: &[&str]) -> Result<()> {
        eventually(
            &format!("the keys that work are {expected:?}"),
            async || {
                let live = self.driver.live_keys();
                ensure!(live == expected, "they are {live:?}");
                Ok(())
            },
        )
        .await
    }

    /// Waits until an access has the account of this rotation.
    pub async fn rotated(&self, name: &str, rotation: u32) -> Result<Value> {
        self.until("BucketAccess", name, |access| {
            access["status"]["accountID"] == format!("ba-{}-{rotation}", uid(access))
        })
        .await
    }

    /// Gives the scene's own access class read-only keys, and adds a class of read-write keys. Returns its name.
    pub async fn with_two_classes(&self) -> Result<String> {
        let read_only = json!({"parameters": {"accessPolicy": "readonly"}});
        self.patch("BucketAccessClass", &self.name, read_only)
            .await?;
        let name = format!("{}-write", self.name);
        let class = json!({"driverName": self.name, "authenticationType": "Key", "parameters": {"accessPolicy": "readwrite"}});
        self.create("BucketAccessClass", &name, class).await?;
        Ok(name)
    }

    pub async fn wait_for_calls(
        &self,
        method: crate::other_driver::Method,
        count: usize,
    ) -> Result<()> {
        eventually(
            &format!("the driver has had {count} {method:?} calls"),
            async || {
                ensure!(
                    self.driver.calls(method).len() >= count,
                    "it has had {:?}",
                    self.driver.history()
                );
                Ok(())
            },
        )
        .await
    }

    /// Fails if a key has reached an Event or an object other than a Secret.
    pub async fn ensure_no_leak(&self) -> Result<()> {
        for kind in ["Event", "BucketAccess", "BucketClaim", "Bucket"] {
            ensure!(
                !self
                    .get(kind, "")
                    .await?
                    .to_string()
                    .contains(SECRET_PREFIX),
                "a {kind} holds a key"
            );
        }
        Ok(())
    }
}

impl Drop for Scene {
    fn drop(&mut self) {
        let log = self.sidecar.as_ref().map(Process::logs).unwrap_or_default();
        for forbidden in [SECRET_PREFIX, "panicked"] {
            assert!(
                std::thread::panicking() || !log.contains(forbidden),
                "the sidecar logged {forbidden}"
            );
        }
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

pub fn uid(object: &Value) -> String {
    text(&object["metadata"]["uid"])
}

pub fn annotation(object: &Value, name: &str) -> String {
    text(&object["metadata"]["annotations"][format!("flotilla/{name}")])
}

pub fn holds(object: &Value, name: &str) -> bool {
    object["metadata"]["finalizers"]
        .as_array()
        .is_some_and(|held| held.contains(&json!(finalizer(name))))
}

pub fn entry(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap()
}

/// The `spec` of a Secret's `BucketInfo`, or null.
pub fn info(secret: &Value) -> Value {
    serde_json::from_str::<Value>(&entry(secret, "BucketInfo")).unwrap_or_default()["spec"].take()
}
