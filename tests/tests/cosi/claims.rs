//! Binding and releasing claims.

use anyhow::Result;
use serde_json::json;

use crate::other_driver::Method::*;
use crate::support::*;

#[tokio::test]
async fn a_claim_waits_for_its_class_and_gets_a_bucket_made_from_it() -> Result<()> {
    let scene = Scene::start("from-class").await?;
    let claim = scene
        .create(
            "BucketClaim",
            "c",
            json!({"spec": {"bucketClassName": "late", "protocols": ["S3"]}}),
        )
        .await?;
    scene
        .stuck("BucketClaim", "c", "waiting for BucketClass late")
        .await?;
    let class = json!({
        "metadata": {"annotations": {"flotilla/bucket-name-prefix": "team-"}},
        "driverName": "FROM-CLASS", "deletionPolicy": "Delete", "parameters": {"tier": "cold"},
    });
    scene.create("BucketClass", "late", class).await?;
    let name = scene.ready("c").await?;
    assert_eq!(name, format!("team-{}", uid(&claim)));
    let expected = json!({
        "driverName": "FROM-CLASS", "deletionPolicy": "Delete", "parameters": {"tier": "cold"}, "bucketClassName": "late",
        "protocols": ["S3"], "bucketClaim": {"namespace": "from-class", "name": "c", "uid": uid(&claim)},
    });
    assert_eq!(scene.get("Bucket", &name).await?["spec"], expected);
    scene
        .until("BucketClaim", "c", |claim| {
            annotation(claim, "last-error").is_empty()
        })
        .await?;

    scene.remove("BucketClaim", "c").await?;
    scene.gone("Bucket", &name).await?;
    assert_eq!(scene.driver.history(), [Create, Delete]);
    assert!(
        scene
            .driver
            .state()
            .calls
            .iter()
            .all(|call| call.bucket == name && call.parameters["tier"] == "cold")
    );
    Ok(())
}

#[tokio::test]
async fn a_bucket_with_the_name_of_older_releases_is_found() -> Result<()> {
    let scene = Scene::start("old-name").await?;
    let claim = scene
        .create(
            "BucketClaim",
            "c",
            json!({"spec": {"bucketClassName": "absent", "protocols": ["S3"]}}),
        )
        .await?;
    let name = format!("absent{}", uid(&claim));
    scene
        .import(
            &name,
            "",
            json!({"bucketClaim": {"namespace": "old-name", "name": "c", "uid": uid(&claim)}}),
        )
        .await?;
    assert_eq!(scene.ready("c").await?, name);
    Ok(())
}

#[tokio::test]
async fn a_claim_mirrors_its_bucket_and_an_import_is_not_ready_at_once() -> Result<()> {
    let mut scene = Scene::prepare("mirror").await?;
    scene.claim_existing("c", "mirror").await?;
    scene.stuck("BucketClaim", "c", "WaitingForBucket").await?;
    scene.import("mirror", "legacy", json!({})).await?;
    let bound = scene
        .until("BucketClaim", "c", |claim| {
            claim["status"]["bucketName"] == "mirror"
        })
        .await?;
    assert_eq!(bound["status"]["bucketReady"], false);
    scene.start_sidecar()?;
    scene.ready("c").await?;
    // The controller alone repairs the flag.
    scene.sidecar = None;
    scene
        .patch(
            "BucketClaim",
            "c/status",
            json!({"status": {"bucketReady": false}}),
        )
        .await?;
    scene.ready("c").await.map(drop)
}

#[tokio::test]
async fn a_second_claim_cannot_take_a_bound_bucket_and_protocols_stay() -> Result<()> {
    let scene = Scene::start("takeover").await?;
    scene
        .import(
            "takeover",
            "legacy",
            json!({"protocols": ["S3", "Azure"], "deletionPolicy": "Delete"}),
        )
        .await?;
    let first = scene.claim_existing("first", "takeover").await?;
    scene.ready("first").await?;
    scene.claim_existing("second", "takeover").await?;
    scene
        .stuck("BucketClaim", "second", "belongs to another claim")
        .await?;
    scene.remove("BucketClaim", "second").await?;
    let bucket = scene.get("Bucket", "takeover").await?;
    assert_eq!(bucket["spec"]["bucketClaim"]["uid"], uid(&first));
    assert_eq!(bucket["spec"]["protocols"], json!(["S3", "Azure"]));
    assert!(bucket["metadata"]["deletionTimestamp"].is_null());
    Ok(())
}

#[tokio::test]
async fn a_claim_whose_bucket_never_came_up_can_be_deleted() -> Result<()> {
    let scene = Scene::prepare("never-up").await?;
    let (_, bucket) = scene.claim("c").await?;
    scene
        .until("BucketClaim", "c", |claim| {
            claim["status"]["bucketName"] == bucket && holds(claim, "bucketclaim")
        })
        .await?;
    scene.remove("BucketClaim", "c").await?;
    scene.gone("Bucket", &bucket).await
}

#[tokio::test]
async fn a_vanished_bucket_is_reported_and_not_made_again() -> Result<()> {
    let mut scene = Scene::start("vanished").await?;
    let bucket = scene.ready_claim("c").await?;
    scene.sidecar = None;
    scene.destroy("Bucket", &bucket).await?;
    let claim = scene.stuck("BucketClaim", "c", "BucketLost").await?;
    assert_eq!(claim["status"]["bucketReady"], false);
    assert!(scene.get("Bucket", &bucket).await.is_err());
    scene.remove("BucketClaim", "c").await
}

#[tokio::test]
async fn the_sidecar_works_under_upstreams_controller() -> Result<()> {
    let mut scene = Scene::prepare_without_controller("upstream").await?;
    scene.start_sidecar()?;
    let claim = json!({"metadata": {"finalizers": [finalizer("bucketclaim")]}, "spec": {"bucketClassName": "upstream", "protocols": ["S3"]}});
    let claim = scene.create("BucketClaim", "c", claim).await?;
    let reference = json!({"namespace": "upstream", "name": "c", "uid": uid(&claim)});
    scene
        .import(
            "b",
            "",
            json!({"bucketClaim": reference, "deletionPolicy": "Delete"}),
        )
        .await?;
    scene.ready("c").await?;
    // That controller writes this after it has made the Bucket, however late that is.
    scene
        .patch(
            "BucketClaim",
            "c/status",
            json!({"status": {"bucketName": "b", "bucketReady": false}}),
        )
        .await?;
    scene.ready("c").await?;
    scene.access("a", "c").await?;
    scene.granted("a").await?;

    scene.delete("BucketClaim", "c").await?;
    scene.remove("Bucket", "b").await?;
    scene.gone("BucketClaim", "c").await?;
    assert_eq!(scene.driver.history(), [Create, Grant, Revoke, Delete]);
    Ok(())
}
