//! What the driver cannot do is tried again after a wait, and not set off by the sidecar's own writes.

use anyhow::Result;
use serde_json::json;

use crate::other_driver::{Method::*, *};
use crate::support::*;

/// Makes other buckets, one by one. That takes as long as many tries would, however fast the machine is.
async fn assert_few_tries(scene: &Scene, method: Method, bucket: &str) -> Result<()> {
    let tries = || {
        let calls = scene.driver.calls(method);
        calls.iter().filter(|call| call.bucket == bucket).count()
    };
    // News of the claim, the class or the Bucket may still be on its way, and rightly causes a try.
    scene.ready_claim("settle").await?;
    let before = tries();
    for other in 0..16 {
        scene.ready_claim(&format!("other-{other}")).await?;
    }
    assert!(tries() - before <= 5, "{} tries", tries());
    Ok(())
}

#[tokio::test]
async fn a_rejected_bucket_waits_and_is_just_released() -> Result<()> {
    let mut scene = Scene::prepare("refused").await?;
    let (_, bucket) = scene.claim("c").await?;
    let rejected = bucket.clone();
    scene
        .driver
        .set_rule(move |call| match call.bucket == rejected {
            true => Reply::Refuse(INVALID_ARGUMENT),
            false => Reply::Normal,
        });
    scene.start_sidecar()?;
    scene
        .stuck("BucketClaim", "c", "InvalidArgument: as scripted")
        .await?;
    assert_few_tries(&scene, Create, &bucket).await?;
    scene.remove("BucketClaim", "c").await?;
    scene.gone("Bucket", &bucket).await?;
    assert!(scene.driver.calls(Delete).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_rejected_grant_waits_for_a_change_and_needs_no_revoke() -> Result<()> {
    let scene = Scene::start("rejected").await?;
    scene.driver.set_rule(
        |call| match call.method == Grant && call.parameters.is_empty() {
            true => Reply::Refuse(INVALID_ARGUMENT),
            false => Reply::Normal,
        },
    );
    let bucket = scene.ready_claim("c").await?;
    scene.access("a", "c").await?;
    scene.stuck("BucketAccess", "a", "InvalidArgument").await?;
    assert_few_tries(&scene, Grant, &bucket).await?;
    scene.access("b", "c").await?;
    scene.stuck("BucketAccess", "b", "InvalidArgument").await?;
    scene.remove("BucketAccess", "b").await?;
    scene
        .patch(
            "BucketAccessClass",
            "rejected",
            json!({"parameters": {"now": "valid"}}),
        )
        .await?;
    scene
        .until("BucketAccess", "a", |access| {
            access["status"]["accessGranted"] == true && annotation(access, "last-error").is_empty()
        })
        .await?;
    assert!(scene.driver.calls(Revoke).is_empty());
    Ok(())
}

#[tokio::test]
async fn a_grant_that_cannot_be_delivered_does_not_make_key_after_key() -> Result<()> {
    let scene = Scene::start("undeliverable").await?;
    // Each such account is noted on the Bucket, which the sidecar watches.
    scene.driver.state().numbers_accounts = true;
    scene.driver.always(Grant, Reply::Credentials(Vec::new()));
    let bucket = scene.ready_claim("c").await?;
    scene.access("a", "c").await?;
    scene.stuck("BucketAccess", "a", "no credentials").await?;
    assert_few_tries(&scene, Grant, &bucket).await
}
