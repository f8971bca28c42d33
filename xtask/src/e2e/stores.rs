//! Moves a cluster from one store to another, as `docs/guides/bucket-drivers.md` says to.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{ObjectStore, StoreKind, eventually, node};

use super::chart::{NAMESPACE, Release};
use super::cosi::{Bucket, answers, key, key_to};
use super::site::{PUBLIC_STORE, Site};
use crate::cosi::API;

const NEW_DRIVER: &str = "minio.flotilla";

/// `bucket` is in the site's store, and the access `uploader` has a key to it.
pub async fn swaps_store(release: &mut Release<'_>, bucket: &Bucket) -> Result<()> {
    let site = release.site;
    let old = claim(site, "old").await?;
    let minio = ObjectStore::of(StoreKind::Minio).await?;
    add_driver(release, &minio).await?;
    for class in ["bucketclasses/standard", "bucketaccessclasses/read-write"] {
        let (path, patch) = (format!("{API}/{class}"), json!({"driverName": NEW_DRIVER}));
        site.cluster().patch(&path, &patch).await?;
    }

    // The same manifests now lead to the new store.
    let new = claim(site, "new").await?;
    let new_key = key_to(site, minio.admin(), "new").await?;
    answers(&new_key, "PUT", &format!("/{new}/cat.txt"), 200).await?;
    answers(site.store.admin(), "HEAD", &format!("/{new}"), 404).await?;

    // The old driver goes on rotating keys, although their class names the new one.
    bucket.is_readable(site, "uploader").await?;
    let replaced = key(site, "uploader").await?;
    let annotations = json!({"flotilla/rotate": "1", "flotilla/rotate-grace": "0s"});
    let rotate = json!({"metadata": {"annotations": annotations}});
    let uploader = format!("{API}/namespaces/default/bucketaccesses/uploader");
    site.cluster().patch(&uploader, &rotate).await?;
    eventually("the Secret has a new key", async || {
        let id = key(site, "uploader").await?.id;
        ensure!(id != replaced.id, "it has the old one");
        Ok(())
    })
    .await?;
    bucket.is_readable(site, "uploader").await?;
    answers(&replaced, "GET", &bucket.object, 403).await?;

    // It also revokes and deletes.
    let (old_key, old) = (key(site, "old").await?, format!("/{old}"));
    answers(&old_key, "GET", &old, 200).await?;
    let claim = format!("{API}/namespaces/default/bucketclaims/old");
    site.cluster().delete(&claim).await?;
    answers(site.store.admin(), "HEAD", &old, 404).await?;
    answers(&old_key, "GET", "/", 403).await?;
    eventually("the claim and its Bucket are gone", async || {
        let mut objects = site.list(&format!("{API}/buckets")).await?;
        objects.extend(site.list(&format!("{API}/bucketclaims")).await?);
        let is_deleted = |it: &serde_json::Value| it["metadata"]["deletionTimestamp"].is_string();
        ensure!(!objects.iter().any(is_deleted), "one is left");
        Ok(())
    })
    .await
}

async fn add_driver(release: &mut Release<'_>, minio: &ObjectStore) -> Result<()> {
    let (site, admin) = (release.site, minio.admin());
    let port = site
        .prepared
        .public_store
        .serve_before(admin.port())
        .await?;
    let variables = json!({
        "COSI_DRIVER_NAME": NEW_DRIVER,
        "COSI_DRIVER_BACKEND": "minio",
        "AWS_ENDPOINT_URL": format!("https://{}:{port}", node::host_name(PUBLIC_STORE)),
        "AWS_ACCESS_KEY_ID": admin.id,
        "AWS_SECRET_ACCESS_KEY": admin.secret,
        "AWS_EC2_METADATA_DISABLED": "true",
        // MinIO fails the driver's probe.
        "FLOTILLA_TRUSTED_TENANTS": "true",
    });
    site.put_secret(NAMESPACE, "minio", variables).await?;
    let before = release.state_of_others("").await?;
    release.values["cosiSidecar"]["drivers"]["minio"] =
        json!({"container": {"envFrom": [{"secretRef": {"name": "minio"}}]}});
    release.upgrade().await?;
    release.settled("cosi-sidecar-minio", 1).await?;
    release.ensure_others_untouched("", &before).await
}

/// Makes a claim and an access of this name, with the example's classes. Returns the bucket's name.
async fn claim(site: &Site, name: &str) -> Result<String> {
    let access = json!({"bucketClaimName": name, "bucketAccessClassName": "read-write", "credentialsSecretName": name, "protocol": "S3"});
    let claim = json!({"bucketClassName": "standard", "protocols": ["S3"]});
    for (kind, spec) in [("BucketClaim", claim), ("BucketAccess", access)] {
        let object = json!({"apiVersion": "objectstorage.k8s.io/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        site.cluster().apply(&object).await?;
    }
    site.secret_entry("default", name, "BUCKET_NAME").await
}
