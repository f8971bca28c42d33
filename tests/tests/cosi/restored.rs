//! Objects that a backup tool has made again: the same names and annotations, but new UIDs and no status.

use anyhow::Result;
use serde_json::{Value, json};

use crate::other_driver::Method::*;
use crate::support::*;

fn backup(object: &Value) -> Value {
    json!({"metadata": {"annotations": object["metadata"]["annotations"]}, "spec": object["spec"]})
}

/// Removes a claim without deleting its Bucket, as the loss of a cluster does.
async fn lose_claim(scene: &Scene, name: &str) -> Result<()> {
    let path = scene.path("BucketClaim", name);
    // The controller puts its finalizer back, so the deletion has to come before that.
    testbed::eventually("the claim is gone and its Bucket is not", async || {
        let stripped = scene
            .patch(
                "BucketClaim",
                name,
                json!({"metadata": {"finalizers": null}}),
            )
            .await?;
        let only_this =
            json!({"preconditions": {"resourceVersion": stripped["metadata"]["resourceVersion"]}});
        scene.send("DELETE", &path, &only_this).await
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_restored_claim_gets_the_bucket_that_still_names_it() -> Result<()> {
    let scene = Scene::start("restored").await?;
    let (bucket, _) = scene.provision().await?;
    let saved = backup(&scene.get("BucketClaim", "c").await?);
    lose_claim(&scene, "c").await?;
    scene.keys_are(&[]).await?;

    // A stranger of the same name gets neither that bucket nor its name.
    scene.claim("c").await?;
    let stranger = scene
        .stuck("BucketClaim", "c", "an earlier claim of this name")
        .await?;
    assert!(!stranger.to_string().contains(&bucket));
    scene.remove("BucketClaim", "c").await?;

    scene.create("BucketClaim", "c", saved).await?;
    assert_eq!(scene.ready("c").await?, bucket);
    scene.rotated("a", 1).await?;
    scene.only_key("a").await?;
    assert_eq!(scene.driver.calls(Create).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_restored_claim_without_its_bucket_stops_until_that_is_restored() -> Result<()> {
    let mut scene = Scene::start("restored-late").await?;
    scene.driver.state().refuses_repeats = true;
    let (bucket, _) = scene.provision().await?;
    scene.sidecar = None;
    let mut saved = Vec::new();
    for (kind, name) in [
        ("Bucket", &*bucket),
        ("BucketAccess", "a"),
        ("BucketClaim", "c"),
    ] {
        saved.push((kind, name, backup(&scene.get(kind, name).await?)));
        // The controller may remove the claim first.
        let _ = scene.destroy(kind, name).await;
        scene.gone(kind, name).await?;
    }
    scene.start_sidecar()?;
    for (kind, name, object) in &saved[1..] {
        scene.create(kind, name, object.clone()).await?;
    }
    let claim = scene
        .stuck("BucketClaim", "c", &format!("had Bucket {bucket}"))
        .await?;
    assert_ne!(claim["status"]["bucketReady"], true);

    scene.create("Bucket", &bucket, saved[0].2.clone()).await?;
    assert_eq!(scene.ready("c").await?, bucket);
    scene.granted("a").await?;
    assert_eq!(scene.only_key("a").await?, "sesame-2");
    assert_eq!(Vec::from_iter(&scene.driver.state().buckets), [&bucket]);
    Ok(())
}

#[tokio::test]
async fn a_restored_access_replaces_the_restored_secret_of_its_predecessor() -> Result<()> {
    let scene = Scene::start("restored-secret").await?;
    scene.provision().await?;
    let secret = scene.get("Secret", "a").await?;
    scene.remove("BucketAccess", "a").await?;
    let metadata = &secret["metadata"];
    let metadata = json!({"labels": metadata["labels"], "annotations": metadata["annotations"], "finalizers": metadata["finalizers"]});
    scene
        .create(
            "Secret",
            "a",
            json!({"metadata": metadata, "data": secret["data"]}),
        )
        .await?;
    scene.access("a", "c").await?;
    scene.granted("a").await?;
    assert_eq!(scene.only_key("a").await?, "sesame-2");
    Ok(())
}

#[tokio::test]
async fn a_copy_of_a_bucket_ends_no_key_of_the_original() -> Result<()> {
    let scene = Scene::start("copied").await?;
    let (bucket, access) = scene.provision().await?;
    let mut copy = backup(&scene.get("Bucket", &bucket).await?);
    (
        copy["spec"]["bucketClaim"],
        copy["spec"]["existingBucketID"],
    ) = (json!({"namespace": "other"}), json!(bucket));
    scene.create("Bucket", "copied", copy).await?;
    let record = format!("access-{}", uid(&access));
    scene
        .until("Bucket", "copied", |copy| {
            annotation(copy, &record).is_empty()
        })
        .await?;
    assert_eq!(scene.only_key("a").await?, "sesame-1");
    Ok(())
}
