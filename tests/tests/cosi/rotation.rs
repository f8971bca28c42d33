//! Rotating credentials.

use anyhow::Result;
use serde_json::json;

use crate::other_driver::Method::*;
use crate::support::*;

#[tokio::test]
async fn an_old_key_outlives_its_rotation_and_a_restart_but_not_its_access() -> Result<()> {
    let mut scene = Scene::start("grace").await?;
    scene.driver.state().refuses_repeats = true;
    let (bucket, access) = scene.provision().await?;
    scene
        .annotate("BucketAccess", "a", json!({"flotilla/rotate": "1"}))
        .await?;
    let rotated = format!("ba-{}-1", uid(&access));
    scene
        .until("BucketAccess", "a", |access| {
            access["status"]["accountID"] == rotated
        })
        .await?;
    assert_eq!(scene.key("a").await?, "sesame-2");
    scene.start_sidecar()?;
    scene
        .annotate(
            "BucketAccessClass",
            "grace",
            json!({"flotilla/rotate": "all"}),
        )
        .await?;
    scene
        .until("BucketAccess", "a", |access| {
            text(&access["status"]["accountID"]).ends_with("-2")
        })
        .await?;
    assert_eq!(
        scene.driver.live_keys(),
        ["sesame-1", "sesame-2", "sesame-3"]
    );
    scene.ensure_no_leak().await?;

    scene.remove("BucketAccess", "a").await?;
    assert!(scene.driver.live_keys().is_empty());
    assert_eq!(
        annotation(&scene.get("Bucket", &bucket).await?, "pending-revokes"),
        ""
    );
    Ok(())
}

#[tokio::test]
async fn a_key_rotates_on_schedule_and_the_old_one_ends_after_its_grace() -> Result<()> {
    let mut scene = Scene::start("schedule").await?;
    scene.driver.state().numbers_accounts = true;
    scene
        .annotate(
            "BucketAccessClass",
            "schedule",
            json!({"flotilla/rotate-every": "1h", "flotilla/rotate-grace": "1s"}),
        )
        .await?;
    let (bucket, access) = scene.provision().await?;
    scene.sidecar = None;
    let almost_due = jiff::Timestamp::now() - std::time::Duration::from_secs(3598);
    scene
        .annotate("Secret", "a", json!({"flotilla/granted-at": almost_due}))
        .await?;
    let key = format!("access-{}", uid(&access));
    let mut record: serde_json::Value =
        annotation(&scene.get("Bucket", &bucket).await?, &key).parse()?;
    record["grantedAt"] = json!(almost_due);
    scene
        .annotate(
            "Bucket",
            &bucket,
            json!({format!("flotilla/{key}"): record.to_string()}),
        )
        .await?;
    scene.start_sidecar()?;
    scene.wait_for_calls(Revoke, 1).await?;
    assert_eq!(scene.only_key("a").await?, "sesame-2");
    assert_eq!(scene.driver.history(), [Create, Grant, Grant, Revoke]);
    Ok(())
}

#[tokio::test]
async fn every_key_is_revoked_even_if_its_access_is_torn_away() -> Result<()> {
    let mut scene = Scene::start("torn-away").await?;
    scene.provision().await?;
    scene
        .annotate("BucketAccess", "a", json!({"flotilla/rotate": "1"}))
        .await?;
    scene
        .until("BucketAccess", "a", |access| {
            text(&access["status"]["accountID"]).ends_with("-1")
        })
        .await?;
    scene.sidecar = None;
    scene.destroy("BucketAccess", "a").await?;
    scene.start_sidecar()?;
    scene.keys_are(&[]).await?;
    scene.gone("Secret", "a").await
}
