//! Creating, importing and deleting buckets.

use anyhow::Result;
use serde_json::json;

use crate::other_driver::{Method::*, *};
use crate::support::*;

#[tokio::test]
async fn already_exists_after_a_lost_answer_is_our_bucket() -> Result<()> {
    let scene = Scene::start("lost-create").await?;
    scene.driver.state().refuses_repeats = true;
    scene.driver.answer(Create, 1, Reply::FailAfter(INTERNAL));
    let name = scene.ready_claim("c").await?;
    let bucket = scene.get("Bucket", &name).await?;
    assert_eq!(bucket["status"]["bucketID"], name);
    scene.event(&bucket, "BucketRecovered").await.map(drop)
}

#[tokio::test]
async fn already_exists_at_once_is_a_conflict_and_that_bucket_is_never_deleted() -> Result<()> {
    let scene = Scene::start("conflict").await?;
    scene.driver.always(Create, Reply::Refuse(ALREADY_EXISTS));
    let (_, bucket) = scene.claim("c").await?;
    let claim = scene.stuck("BucketClaim", "c", "its name is taken").await?;
    assert_eq!(claim["status"]["bucketReady"], false);
    scene.event(&claim, "FailedCreateBucket").await?;
    scene.remove("BucketClaim", "c").await?;
    scene.gone("Bucket", &bucket).await?;
    assert!(scene.driver.calls(Delete).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_delete_during_the_create_leaks_no_bucket() -> Result<()> {
    let mut scene = Scene::start("quick-delete").await?;
    scene.driver.answer(Create, 1, Reply::Hang);
    let (_, bucket) = scene.claim("c").await?;
    scene.wait_for_calls(Create, 1).await?;
    scene.sidecar = None;
    scene.delete("BucketClaim", "c").await?;
    scene
        .until("Bucket", &bucket, |bucket| {
            bucket["metadata"]["deletionTimestamp"].is_string()
        })
        .await?;
    scene.start_sidecar()?;
    scene.gone("Bucket", &bucket).await?;
    assert_eq!(scene.driver.history(), [Create, Create, Delete]);
    assert!(scene.driver.state().buckets.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_retained_bucket_stays_and_its_keys_end() -> Result<()> {
    let scene = Scene::start("retain").await?;
    let (name, _) = scene.provision().await?;
    let bucket = scene
        .patch(
            "Bucket",
            &name,
            json!({"spec": {"deletionPolicy": "Retain"}}),
        )
        .await?;
    scene.remove("BucketClaim", "c").await?;
    scene.gone("Bucket", &name).await?;
    assert_eq!(scene.driver.history(), [Create, Grant, Revoke]);
    assert!(
        scene
            .event(&bucket, "BucketRetained")
            .await?
            .contains(&name)
    );
    Ok(())
}

#[tokio::test]
async fn a_bucket_is_deleted_only_after_all_of_its_accesses() -> Result<()> {
    let scene = Scene::start("in-use").await?;
    let (bucket, _) = scene.provision().await?;
    let mut never_granted = scene.access_spec("idle", "c");
    never_granted["spec"]["bucketAccessClassName"] = json!("absent");
    scene.create("BucketAccess", "idle", never_granted).await?;
    scene.driver.always(Revoke, Reply::Refuse(INTERNAL));
    scene.delete("BucketClaim", "c").await?;
    scene
        .stuck("BucketClaim", "c", "BucketAccess in-use/a to be revoked")
        .await?;
    scene.wait_for_calls(Revoke, 3).await?;
    assert!(scene.driver.calls(Delete).is_empty());
    scene.only_key("a").await?;

    scene.driver.behave();
    for (kind, name) in [
        ("Bucket", &*bucket),
        ("BucketClaim", "c"),
        ("BucketAccess", "a"),
        ("BucketAccess", "idle"),
        ("Secret", "a"),
    ] {
        scene.gone(kind, name).await?;
    }
    assert!(scene.driver.history().ends_with(&[Revoke, Delete]));
    Ok(())
}

#[tokio::test]
async fn a_bucket_that_another_object_imports_is_not_deleted() -> Result<()> {
    let scene = Scene::start("twice").await?;
    let first = scene.ready_claim("c").await?;
    scene
        .import("twice", &first, json!({"deletionPolicy": "Delete"}))
        .await?;
    scene
        .until("Bucket", "twice", |bucket| {
            bucket["status"]["bucketReady"] == true
        })
        .await?;
    scene.delete("BucketClaim", "c").await?;
    scene.gone("Bucket", &first).await?;
    assert_eq!(scene.driver.history(), [Create]);
    scene.remove("Bucket", "twice").await?;
    assert_eq!(scene.driver.history(), [Create, Delete]);
    Ok(())
}

#[tokio::test]
async fn abandoning_releases_what_a_failing_driver_holds_up() -> Result<()> {
    let scene = Scene::start("abandon").await?;
    let (name, _) = scene.provision().await?;
    scene.driver.set_rule(|call| {
        if call.method == Info {
            Reply::Normal
        } else {
            Reply::Refuse(INTERNAL)
        }
    });
    scene.delete("BucketClaim", "c").await?;
    scene
        .stuck("BucketAccess", "a", "FailedRevokeAccess")
        .await?;
    let bucket = scene
        .annotate("Bucket", &name, json!({"flotilla/abandon": "true"}))
        .await?;
    for (kind, name) in [
        ("BucketAccess", "a"),
        ("Secret", "a"),
        ("BucketClaim", "c"),
        ("Bucket", &name),
    ] {
        scene.gone(kind, name).await?;
    }
    scene.event(&bucket, "Abandoned").await.map(drop)
}

#[tokio::test]
async fn a_refused_delete_keeps_the_finalizers_and_is_tried_again() -> Result<()> {
    let scene = Scene::start("not-empty").await?;
    let bucket = scene.ready_claim("c").await?;
    scene
        .driver
        .always(Delete, Reply::Refuse(FAILED_PRECONDITION));
    scene.delete("BucketClaim", "c").await?;
    scene
        .stuck(
            "BucketClaim",
            "c",
            "could not delete the bucket: FailedPrecondition",
        )
        .await?;
    scene.driver.behave();
    scene.gone("Bucket", &bucket).await?;
    assert!(scene.driver.state().buckets.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_class_is_needed_only_to_inherit_parameters() -> Result<()> {
    let scene = Scene::start("classless").await?;
    scene
        .patch(
            "BucketClass",
            "classless",
            json!({"parameters": {"tier": "cold"}}),
        )
        .await?;
    scene.import("classless-new", "", json!({})).await?;
    scene
        .import(
            "classless-heir",
            "legacy",
            json!({"bucketClassName": "classless"}),
        )
        .await?;
    let is_ready = |bucket: &serde_json::Value| bucket["status"]["bucketReady"] == true;
    scene.until("Bucket", "classless-new", is_ready).await?;
    let heir = scene.until("Bucket", "classless-heir", is_ready).await?;
    assert_eq!(
        (
            &heir["spec"]["parameters"]["tier"],
            &heir["status"]["bucketID"]
        ),
        (&json!("cold"), &json!("legacy"))
    );
    assert_eq!(scene.driver.history(), [Create]);
    Ok(())
}

#[tokio::test]
async fn the_buckets_access_finalizer_goes_with_the_last_access() -> Result<()> {
    let scene = Scene::start("last-access").await?;
    let (bucket, _) = scene.provision().await?;
    scene.access("b", "c").await?;
    scene.granted("b").await?;
    scene.remove("BucketAccess", "a").await?;
    scene.only_key("b").await?;
    assert!(holds(
        &scene.get("Bucket", &bucket).await?,
        "bucketaccess-bucket"
    ));
    scene.remove("BucketAccess", "b").await?;
    scene
        .until("Bucket", &bucket, |bucket| {
            !holds(bucket, "bucketaccess-bucket") && holds(bucket, "bucket")
        })
        .await
        .map(drop)
}
