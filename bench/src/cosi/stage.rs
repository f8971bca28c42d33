//! The programs, drivers and objects that the sidecar's benchmarks start from.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::{ControlPlane, Launch, Process, Scratch, eventually};
use xtask::cosi::{self, API};
use xtask::cost::PATIENCE;

const PEER: &str = "cosi-bench-peer";

/// A running driver.
pub struct Driver {
    address: String,
    _process: Process,
    _folder: Scratch,
}

impl Driver {
    /// `peer` answers each call after `delay`, a Go duration.
    pub fn start(peer: &Path, delay: &str) -> Result<Self> {
        let folder = Scratch::new()?;
        let socket = folder.path().join("cosi.sock");
        let command = Process::command(peer).arg("driver").arg(&socket).arg(delay);
        Ok(Self {
            address: format!("unix://{}", socket.display()),
            _process: command.quiet().spawn()?,
            _folder: folder,
        })
    }
}

pub struct Stage {
    controller: PathBuf,
    sidecar: PathBuf,
    pub peer: PathBuf,
    pub instant: Driver,
}

impl Stage {
    pub fn new(debug: bool) -> Result<Self> {
        let (controller, sidecar, peer) = if debug {
            (
                testbed::binary("cosi-controller")?,
                testbed::binary("cosi-sidecar")?,
                testbed::example(PEER)?,
            )
        } else {
            (
                testbed::release_binary("cosi-controller")?,
                testbed::release_binary("cosi-sidecar")?,
                testbed::release_example(PEER)?,
            )
        };
        Ok(Self {
            instant: Driver::start(&peer, "0s")?,
            controller,
            sidecar,
            peer,
        })
    }

    pub async fn sidecar(&self, cluster: &ControlPlane, driver: &Driver) -> Result<Launch> {
        let command = cosi::controller(cluster, "cosi-sidecar", &self.sidecar).await?;
        Ok(command
            .flag("--driver-addr", &driver.address)
            .patience(PATIENCE))
    }

    /// A cluster whose buckets are ready, with no controller running.
    pub async fn with_buckets(&self, buckets: usize) -> Result<ControlPlane> {
        let cluster = ControlPlane::start().await?;
        cosi::install(&cluster).await?;
        let class = json!({"driverName": "instant", "deletionPolicy": "Delete"});
        create(&cluster, "BucketClass", "bucketclasses", 1, |_| {
            class.clone()
        })
        .await?;
        let class = json!({"driverName": "instant", "authenticationType": "Key"});
        create(
            &cluster,
            "BucketAccessClass",
            "bucketaccessclasses",
            1,
            |_| class.clone(),
        )
        .await?;
        let claim = |_| json!({"spec": {"bucketClassName": "n0", "protocols": ["S3"]}});
        create(
            &cluster,
            "BucketClaim",
            "namespaces/default/bucketclaims",
            buckets,
            claim,
        )
        .await?;
        {
            let _controller = cosi::controller(&cluster, "cosi-controller", &self.controller)
                .await?
                .spawn()?;
            let sidecar = self
                .sidecar(&cluster, &self.instant)
                .await?
                .arg("--leader-elect=false")
                .spawn()?;
            sidecar.wait_for_nth_log("BucketReady", buckets).await?;
            eventually("the claims are ready", async || {
                ensure_all(&cluster, "bucketclaims", "bucketReady", buckets).await
            })
            .await?;
        }
        Ok(cluster)
    }
}

/// Spreads them over the buckets.
pub async fn create_accesses(
    cluster: &ControlPlane,
    accesses: usize,
    buckets: usize,
) -> Result<()> {
    let access = |number: usize| {
        let claim = format!("n{}", number % buckets);
        json!({"spec": {"bucketClaimName": claim, "bucketAccessClassName": "n0", "credentialsSecretName": format!("n{number}"), "protocol": "S3"}})
    };
    create(
        cluster,
        "BucketAccess",
        "namespaces/default/bucketaccesses",
        accesses,
        access,
    )
    .await
}

/// Creates objects named `n0`, `n1` and so on.
async fn create(
    cluster: &ControlPlane,
    kind: &str,
    collection: &str,
    count: usize,
    body: impl Fn(usize) -> Value,
) -> Result<()> {
    let client = cluster.client();
    let post = async |number| {
        let mut object = body(number);
        object["apiVersion"] = json!("objectstorage.k8s.io/v1alpha1");
        (object["kind"], object["metadata"]) = (json!(kind), json!({"name": format!("n{number}")}));
        let request = http::Request::post(format!("{API}/{collection}"))
            .header("content-type", "application/json");
        client
            .request_text(request.body(object.to_string().into_bytes())?)
            .await?;
        anyhow::Ok(())
    };
    stream::iter(0..count)
        .map(post)
        .buffer_unordered(8)
        .try_collect()
        .await
}

pub async fn ensure_all(
    cluster: &ControlPlane,
    plural: &str,
    flag: &str,
    count: usize,
) -> Result<()> {
    let list = cluster.get(&format!("{API}/{plural}")).await?;
    let done = list["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["status"][flag] == true)
        .count();
    ensure!(done == count, "{done} of {count} {plural} have {flag}");
    Ok(())
}
