//! The COSI programs, with the driver in the sidecar's pod and then in a pod of its own.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{S3Key, eventually, node, workspace_root};

use super::chart::{NAMESPACE, Release};
use super::site::{PUBLIC_STORE, Site, pod_path};
use crate::audit::{items, text};
use crate::cosi::API;
use crate::images::Naming;

const STORAGE: &str = "storage";
const DRIVER: &str = "driver.storage";
/// Short of the cluster's domain, so that it resolves only through the pod's search list.
const DRIVER_HOST: &str = "driver.storage.svc";
/// What only the remote driver writes into Secrets. Nobody connects to it.
const REMOTE_URL: &str = "https://remote.invalid";
const CONTENT: &str = "a cat";

/// The example claim's bucket, which holds one object.
pub struct Bucket {
    pub object: String,
}

impl Bucket {
    /// Reads the object with the key of this BucketAccess.
    pub async fn is_readable(&self, site: &Site, access: &str) -> Result<()> {
        let body = answers(&key(site, access).await?, "GET", &self.object, 200).await?;
        ensure!(body == CONTENT, "the object holds {body:?}");
        Ok(())
    }
}

/// The chart's values for it.
pub async fn driver_in_pod(site: &Site) -> Result<Value> {
    Ok(json!({"container": {"envFrom": store_settings(site, NAMESPACE).await?}}))
}

pub async fn provisions(site: &Site) -> Result<Bucket> {
    site.cluster()
        .apply_path(workspace_root().join("examples/cosi"))
        .await?;
    let name = site
        .secret_entry("default", "uploader", "BUCKET_NAME")
        .await?;
    let bucket = Bucket {
        object: format!("/{name}/cat.txt"),
    };
    answers(&key(site, "uploader").await?, "PUT", &bucket.object, 200).await?;
    bucket.is_readable(site, "gallery").await?;
    answers(&key(site, "gallery").await?, "PUT", &bucket.object, 403).await?;
    Ok(bucket)
}

pub async fn swaps_driver(release: &mut Release<'_>, bucket: &Bucket) -> Result<()> {
    let site = release.site;
    start_remote_driver(site).await?;
    site.put_certificate(NAMESPACE, "driver-client", "sidecar")
        .await?;
    let others = release.state_of_others("cosi-sidecar").await?;
    release.values["cosiSidecar"]["drivers"]["default"] = json!({
        "endpoint": format!("tls://{DRIVER_HOST}:9000"),
        "caSecret": "driver-client",
        "clientCertificateSecret": "driver-client",
    });
    release.upgrade().await?;
    let pods = release.settled("cosi-sidecar", 1).await?;
    let containers = items(&pods[0]["spec"]["containers"]).len();
    ensure!(
        containers == 1,
        "the sidecar's pod has {containers} containers"
    );

    let access = json!({
        "apiVersion": "objectstorage.k8s.io/v1alpha1",
        "kind": "BucketAccess",
        "metadata": {"name": "remote"},
        "spec": {"bucketClaimName": "photos", "bucketAccessClassName": "read-only", "credentialsSecretName": "remote", "protocol": "S3"},
    });
    site.cluster().apply(&access).await?;
    let url = site
        .secret_entry("default", "remote", "AWS_ENDPOINT_URL")
        .await?;
    ensure!(url == REMOTE_URL, "a new key came from the driver of {url}");
    bucket.is_readable(site, "remote").await?;

    // The new driver revokes what the old one granted.
    let gallery = key(site, "gallery").await?;
    site.cluster()
        .delete(&format!("{API}/namespaces/default/bucketaccesses/gallery"))
        .await?;
    answers(&gallery, "GET", &bucket.object, 403).await?;
    release
        .ensure_others_untouched("cosi-sidecar", &others)
        .await
}

/// Without `--driver-ca` only the image's roots count, and the driver's authority is not among them.
pub async fn refuses_unknown_authority(site: &Site) -> Result<()> {
    let arguments = [
        "check-driver".to_owned(),
        format!("--driver-addr=tls://{DRIVER_HOST}:9000"),
    ];
    let pod = site
        .cluster()
        .apply(&pod(
            "distrustful",
            "cosi-sidecar",
            json!({"args": arguments}),
        ))
        .await?;
    let phase = eventually("check-driver ends", async || {
        let phase = site.cluster().get(&pod_path(&pod)).await?["status"]["phase"].take();
        ensure!(phase == "Failed" || phase == "Succeeded", "it is {phase}");
        Ok(phase)
    })
    .await?;
    let log = site.log(&pod).await?;
    ensure!(
        phase == "Failed" && log.contains("UnknownIssuer"),
        "it {phase} with {log:?}"
    );
    Ok(())
}

async fn start_remote_driver(site: &Site) -> Result<()> {
    site.restricted_namespace(STORAGE).await?;
    site.put_certificate(STORAGE, "driver", DRIVER_HOST).await?;
    let container = json!({
        "args": [
            "--endpoint=tls://0.0.0.0:9000",
            "--tls-cert=/tls/tls.crt",
            "--tls-key=/tls/tls.key",
            "--tls-client-ca=/tls/ca.crt",
            format!("--public-s3-url={REMOTE_URL}"),
        ],
        "envFrom": store_settings(site, STORAGE).await?,
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    });
    let mut driver = pod("driver", "cosi-driver", container);
    driver["spec"]["volumes"] = json!([{"name": "tls", "secret": {"secretName": "driver"}}]);
    let driver = site.cluster().apply(&driver).await?;
    let address = eventually("the remote driver listens", async || {
        let log = site.log(&driver).await?;
        ensure!(log.contains("listening"), "its log is {log:?}");
        let stored = site.cluster().get(&pod_path(&driver)).await?;
        text(&stored["status"]["podIP"])
            .parse()
            .context("it has no address")
    })
    .await?;
    site.node.publish(DRIVER, address)
}

/// A pod of a shipped image. It names no user, so the image's own has to pass as non-root.
fn pod(name: &str, binary: &str, mut container: Value) -> Value {
    container["name"] = json!(binary);
    container["image"] = json!(Naming::default().image(binary));
    container["securityContext"] = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": STORAGE, "name": name},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    })
}

/// Writes the driver's variables to a Secret, and returns the `envFrom` for it.
async fn store_settings(site: &Site, namespace: &str) -> Result<Value> {
    let url = |port| format!("https://{}:{port}", node::host_name(PUBLIC_STORE));
    let variables = json!({
        "COSI_DRIVER_BACKEND": "garage",
        "AWS_ENDPOINT_URL": url(site.public_port),
        "AWS_EC2_METADATA_DISABLED": "true",
        "GARAGE_ADMIN_URL": url(site.admin_port),
        "GARAGE_ADMIN_TOKEN": site.store.admin().admin_token,
    });
    site.put_secret(namespace, "cosi-driver", variables).await?;
    Ok(json!([{"secretRef": {"name": "cosi-driver"}}]))
}

pub async fn key(site: &Site, access: &str) -> Result<S3Key> {
    key_to(site, site.store.admin(), access).await
}

/// The key of a BucketAccess, for the store of `admin`.
pub async fn key_to(site: &Site, admin: &S3Key, access: &str) -> Result<S3Key> {
    let mut key = admin.clone();
    key.id = site
        .secret_entry("default", access, "AWS_ACCESS_KEY_ID")
        .await?;
    key.secret = site
        .secret_entry("default", access, "AWS_SECRET_ACCESS_KEY")
        .await?;
    Ok(key)
}

/// The store takes a moment to learn of a key, and to forget one.
pub async fn answers(key: &S3Key, method: &str, object: &str, expected: u16) -> Result<String> {
    eventually(
        &format!("{method} {object} answers {expected}"),
        async || {
            let body = if method == "PUT" { CONTENT } else { "" };
            let (status, body) = key.send(method, object, body).await?;
            ensure!(status == expected, "it answers {status}: {body}");
            Ok(body)
        },
    )
    .await
}
