//! The parts of cosi-controller and cosi-sidecar.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, Proxy, S3Key, Scratch, Verdict, workspace_root};

use crate::{install, launch, until};

const ROOT: &str = "/apis/objectstorage.k8s.io/v1alpha1";
const DRIVER: &str = "restore.example.com";

pub struct Cosi<'a> {
    cluster: &'a ControlPlane,
    pub controller: Process,
    pub sidecar: Process,
    /// Before the controller.
    proxy: Proxy,
    _driver: (Process, Scratch),
}

impl<'a> Cosi<'a> {
    pub async fn start(cluster: &'a ControlPlane, key: &S3Key) -> Result<Self> {
        cluster
            .apply_path(workspace_root().join("deploy/cosi-crds"))
            .await?;
        let proxy = Proxy::start(install(cluster, "cosi-system", "cosi-controller").await?).await?;
        let account = install(cluster, "cosi-system", "cosi-sidecar").await?;
        let folder = Scratch::new()?;
        let socket = format!("unix://{}/cosi.sock", folder.path().display());
        let driver = key
            .configure(Process::command(testbed::binary("cosi-driver")?))
            .env("FLOTILLA_TRUSTED_TENANTS", "true")
            .flag("--name", DRIVER)
            .flag("--endpoint", &socket);
        let this = Self {
            cluster,
            _driver: (driver.spawn()?, folder),
            controller: launch("cosi-controller", proxy.kubeconfig())?.spawn()?,
            sidecar: launch("cosi-sidecar", &account)?
                .flag("--driver-addr", &socket)
                .spawn()?,
            proxy,
        };
        this.class("early").await?;
        for class in ["early", "late"] {
            let spec = json!({"bucketClassName": class, "protocols": ["S3"]});
            this.apply("BucketClaim", class, json!({"spec": spec}))
                .await?;
        }
        this.claim("early", |claim| claim["status"]["bucketReady"] == true)
            .await?;
        this.claim("late", |claim| claim["metadata"]["annotations"].is_object())
            .await?;
        let class = json!({"driverName": DRIVER, "authenticationType": "Key", "parameters": {"accessPolicy": "readwrite"}});
        this.apply("BucketAccessClass", "keys", class).await?;
        Ok(this)
    }

    /// The controller binds a claim, and its watch never shows it those writes.
    pub async fn lost(&self) -> Result<()> {
        self.proxy.set_rule(|request| {
            match request.is_watch() && request.path().ends_with("/bucketclaims") {
                true => Verdict::Cut,
                false => Verdict::Forward,
            }
        });
        self.proxy.cut_connections();
        self.class("late").await?;
        self.access("lost").await?;
        self.granted("lost").await?;
        self.claim("late", |claim| claim["status"]["bucketReady"] == true)
            .await
    }

    pub async fn edit(&self) -> Result<()> {
        self.proxy.clear_rule();
        self.class("late").await?;
        self.access("new").await
    }

    pub async fn controller_recovered(&self) -> Result<()> {
        self.claim("late", |claim| claim["status"]["bucketName"].is_string())
            .await
    }

    pub async fn sidecar_recovered(&self) -> Result<()> {
        self.granted("new").await
    }

    async fn apply(&self, kind: &str, name: &str, mut object: Value) -> Result<()> {
        object["apiVersion"] = "objectstorage.k8s.io/v1alpha1".into();
        (object["kind"], object["metadata"]) = (kind.into(), json!({"name": name}));
        self.cluster.apply(&object).await.map(drop)
    }

    async fn class(&self, name: &str) -> Result<()> {
        let class = json!({"driverName": DRIVER, "deletionPolicy": "Delete"});
        self.apply("BucketClass", name, class).await
    }

    async fn access(&self, name: &str) -> Result<()> {
        let spec = json!({"bucketClaimName": "early", "bucketAccessClassName": "keys", "credentialsSecretName": name, "protocol": "S3"});
        self.apply("BucketAccess", name, json!({"spec": spec}))
            .await
    }

    async fn claim(&self, name: &str, test: impl Fn(&Value) -> bool) -> Result<()> {
        let path = format!("{ROOT}/namespaces/default/bucketclaims/{name}");
        until(self.cluster, &path, test).await.map(drop)
    }

    async fn granted(&self, name: &str) -> Result<()> {
        let path = format!("{ROOT}/namespaces/default/bucketaccesses/{name}");
        until(self.cluster, &path, |it| {
            it["status"]["accessGranted"] == true
        })
        .await
        .map(drop)
    }
}
