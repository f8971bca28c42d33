//! What a tenant can edit decides nothing: neither what a key may do, nor how long it lives.

use anyhow::Result;
use serde_json::{Value, json};

use crate::other_driver::{Method::*, *};
use crate::support::*;

fn leaked(value: &str) -> Value {
    json!({"flotilla/rotate": value, "flotilla/rotate-grace": "0s"})
}

#[tokio::test]
async fn a_key_ends_with_its_claim_whatever_the_access_says() -> Result<()> {
    let scene = Scene::start("forged").await?;
    for forgery in ["revoked", "bucket", "finalizer", "own-finalizer"] {
        let bucket = scene.ready_claim(forgery).await?;
        scene.access(forgery, forgery).await?;
        let access = scene.granted(forgery).await?;
        let metadata = match forgery {
            "revoked" => json!({"annotations": {"flotilla/revoked": uid(&access)}}),
            "bucket" => json!({"annotations": {"flotilla/bucket": "nothing"}}),
            "finalizer" => json!({"finalizers": null}),
            _ => json!({"finalizers": ["example.com/mine"]}),
        };
        scene
            .patch("BucketAccess", forgery, json!({"metadata": metadata}))
            .await?;
        scene.remove("BucketClaim", forgery).await?;
        scene.gone("Bucket", &bucket).await?;
        assert_eq!(scene.driver.live_keys(), [""; 0], "{forgery}");
        scene.gone("Secret", forgery).await?;
    }
    // Some drivers fail for good on a second revoke.
    assert_eq!(scene.driver.calls(Revoke).len(), 4);
    Ok(())
}

#[tokio::test]
async fn a_key_ends_with_an_access_that_went_while_the_sidecar_was_down() -> Result<()> {
    let mut scene = Scene::start("unwatched").await?;
    scene.driver.state().numbers_accounts = true;
    let (bucket, _) = scene.provision().await?;
    scene.sidecar = None;
    scene.destroy("BucketAccess", "a").await?;
    // A successor of the same name must not hide it.
    scene.access("a", "c").await?;
    scene.start_sidecar()?;
    scene.granted("a").await?;
    assert_eq!(scene.only_key("a").await?, "sesame-2");
    assert_eq!(scene.driver.calls(Revoke)[0].bucket, bucket);
    Ok(())
}

#[tokio::test]
async fn keys_end_when_the_claim_is_torn_away_from_its_bucket() -> Result<()> {
    let scene = Scene::start("no-claim").await?;
    let (bucket, _) = scene.provision().await?;
    // An admin hands the Bucket to the next tenant.
    let next = json!({"spec": {"bucketClaim": {"namespace": "next", "name": null, "uid": null}}});
    scene.patch("Bucket", &bucket, next).await?;
    scene.keys_are(&[]).await?;
    scene
        .until("BucketAccess", "a", |access| {
            access["status"]["accessGranted"] == false
        })
        .await
        .map(drop)
}

#[tokio::test]
async fn a_rotation_keeps_the_class_and_the_bucket_that_were_granted() -> Result<()> {
    let mut scene = Scene::prepare("held").await?;
    let writing = scene.with_two_classes().await?;
    scene.start_sidecar()?;
    let (bucket, mut access) = scene.provision().await?;
    let other = scene.ready_claim("other").await?;
    access["spec"]["bucketAccessClassName"] = json!(writing);
    access["spec"]["bucketClaimName"] = json!("other");
    let forged = json!({
        "flotilla/granted-spec": access["spec"].to_string(), "flotilla/bucket": other,
        "flotilla/bucket-id": other, "flotilla/rotate": "1",
    });
    scene.annotate("BucketAccess", "a", forged).await?;
    scene.rotated("a", 1).await?;
    let edit =
        json!({"spec": access["spec"], "metadata": {"annotations": {"flotilla/rotate": "2"}}});
    scene.patch("BucketAccess", "a", edit).await?;
    scene.rotated("a", 2).await?;
    for grant in scene.driver.calls(Grant) {
        assert_eq!(
            (&*grant.parameters["accessPolicy"], &grant.bucket),
            ("readonly", &bucket)
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_leaked_key_is_replaced_although_its_class_is_deleted() -> Result<()> {
    let mut scene = Scene::prepare("class-gone").await?;
    scene.with_two_classes().await?;
    scene
        .annotate(
            "BucketAccessClass",
            "class-gone",
            json!({"flotilla/secret-format": "env"}),
        )
        .await?;
    scene.start_sidecar()?;
    scene.provision().await?;
    scene.sidecar = None;
    scene.remove("BucketAccessClass", "class-gone").await?;
    scene.annotate("BucketAccess", "a", leaked("1")).await?;
    scene.start_sidecar()?;
    scene.keys_are(&["sesame-2"]).await?;
    let secret = scene.get("Secret", "a").await?;
    assert_eq!(
        crate::support::entry(&secret, "AWS_SECRET_ACCESS_KEY"),
        "sesame-2"
    );
    assert_eq!(
        scene.driver.calls(Grant)[1].parameters["accessPolicy"],
        "readonly"
    );
    Ok(())
}

#[tokio::test]
async fn a_leaked_key_ends_although_the_driver_grants_no_other() -> Result<()> {
    let scene = Scene::start("no-other").await?;
    scene.provision().await?;
    scene
        .driver
        .always(Grant, Reply::Refuse(FAILED_PRECONDITION));
    scene.annotate("BucketAccess", "a", leaked("1")).await?;
    scene.keys_are(&[]).await?;
    scene
        .stuck("BucketAccess", "a", "FailedPrecondition")
        .await?;
    scene.driver.behave();
    scene.rotated("a", 1).await?;
    scene.only_key("a").await.map(drop)
}

#[tokio::test]
async fn the_command_for_a_leaked_key_leaves_the_grace_as_it_was() -> Result<()> {
    let scene = Scene::start("one-off").await?;
    scene.ready_claim("c").await?;
    let mut access = scene.access_spec("a", "c");
    access["metadata"]["annotations"] = json!({"flotilla/rotate-grace": "10m"});
    scene.create("BucketAccess", "a", access).await?;
    scene.granted("a").await?;
    for rotation in [1, 2] {
        scene
            .annotate("BucketAccess", "a", leaked(&rotation.to_string()))
            .await?;
        scene
            .keys_are(&[&format!("sesame-{}", rotation + 1)])
            .await?;
        scene
            .until("BucketAccess", "a", |access| {
                annotation(access, "rotate-grace") == "10m"
            })
            .await?;
    }
    scene
        .annotate("BucketAccess", "a", json!({"flotilla/rotate": "3"}))
        .await?;
    scene.rotated("a", 3).await?;
    // By the end of a later grant, a revoke without a grace would have been made.
    scene.access("b", "c").await?;
    scene.granted("b").await?;
    assert_eq!(
        scene.driver.live_keys(),
        ["sesame-3", "sesame-4", "sesame-5"]
    );
    Ok(())
}

#[tokio::test]
async fn a_tenant_cannot_keep_a_key_that_its_class_rotates() -> Result<()> {
    let scene = Scene::start("ordered").await?;
    scene.ready_claim("c").await?;
    let annotate = |annotations| json!({"metadata": {"annotations": annotations}});
    // The edit, and whether a new key can still be delivered after it.
    let cases = [
        (
            "typo",
            "BucketAccess",
            annotate(json!({"flotilla/secret-format": "evn"})),
            true,
        ),
        (
            "bad-period",
            "BucketAccess",
            annotate(json!({"flotilla/rotate-every": "30d"})),
            true,
        ),
        (
            "done-already",
            "Secret",
            annotate(json!({"flotilla/rotated-for-class": "now"})),
            true,
        ),
        (
            "other-class",
            "BucketAccess",
            json!({"spec": {"bucketAccessClassName": "absent"}}),
            true,
        ),
        ("immutable", "Secret", json!({"immutable": true}), false),
        (
            "disowned",
            "Secret",
            json!({"metadata": {"ownerReferences": null}, "data": null}),
            false,
        ),
    ];
    for (name, kind, edit, _) in &cases {
        scene.access(name, "c").await?;
        scene.granted(name).await?;
        scene.patch(kind, name, edit.clone()).await?;
    }
    let before = scene.driver.live_keys();
    let order = json!({"flotilla/rotate": "now", "flotilla/rotate-grace": "1s"});
    scene
        .annotate("BucketAccessClass", "ordered", order)
        .await?;
    testbed::eventually("every earlier key has ended", async || {
        let live = scene.driver.live_keys();
        anyhow::ensure!(
            before.iter().all(|key| !live.contains(key)),
            "{live:?} work"
        );
        Ok(())
    })
    .await?;
    for (name, _, _, is_replaced) in cases {
        match is_replaced {
            true => drop(scene.rotated(name, 1).await?),
            false => drop(
                scene
                    .event(&scene.get("BucketAccess", name).await?, "RotationBlocked")
                    .await?,
            ),
        }
    }
    scene
        .stuck("BucketAccess", "typo", "flotilla/secret-format")
        .await?;
    // The access gets a key again once the tenant lets it.
    scene.delete("Secret", "immutable").await?;
    scene.rotated("immutable", 1).await.map(drop)
}

#[tokio::test]
async fn a_bucket_binds_only_in_a_namespace_that_the_admin_named() -> Result<()> {
    let (scene, other) = (
        Scene::start("named").await?,
        Scene::prepare("unnamed").await?,
    );
    other.claim_existing("c", "named").await?;
    scene
        .import("named", "archive", json!({"bucketClaim": {}}))
        .await?;
    other
        .stuck("BucketClaim", "c", "names no namespace")
        .await?;
    let named = json!({"spec": {"bucketClaim": {"namespace": "named"}}});
    scene.patch("Bucket", "named", named).await?;
    other
        .stuck("BucketClaim", "c", "belongs to another claim")
        .await?;
    scene.claim_existing("any", "named").await?;
    assert_eq!(scene.ready("any").await?, "named");
    Ok(())
}

#[tokio::test]
async fn a_full_bucket_takes_no_more_accesses_and_still_rotates() -> Result<()> {
    let scene = Scene::start("full").await?;
    let (bucket, _) = scene.provision().await?;
    scene
        .annotate("Bucket", &bucket, json!({"filler": "x".repeat(250 << 10)}))
        .await?;
    scene.access("b", "c").await?;
    scene.stuck("BucketAccess", "b", "has no room").await?;
    scene
        .annotate("BucketAccess", "a", json!({"flotilla/rotate": "1"}))
        .await?;
    scene.keys_are(&["sesame-2"]).await
}

#[tokio::test]
async fn an_access_that_no_sidecar_releases_keeps_no_other_key_alive() -> Result<()> {
    let mut scene = Scene::start("decoy").await?;
    let (bucket, _) = scene.provision().await?;
    scene.sidecar = None;
    let mut decoy = scene.access_spec("decoy", "c");
    decoy["spec"]["bucketAccessClassName"] = json!("absent");
    decoy["metadata"] = json!({"finalizers": [finalizer("bucketaccess")], "annotations": {"flotilla/driver": "nobody"}});
    scene.create("BucketAccess", "decoy", decoy).await?;
    scene.destroy("BucketAccess", "a").await?;
    scene.delete("Bucket", &bucket).await?;
    scene.start_sidecar()?;
    scene.gone("Bucket", &bucket).await?;
    assert_eq!(scene.driver.history(), [Create, Grant, Revoke, Delete]);
    Ok(())
}

#[tokio::test]
async fn a_key_with_a_long_grace_ends_with_the_one_that_replaced_it() -> Result<()> {
    let scene = Scene::start("long-grace").await?;
    scene.provision().await?;
    let long = |value| json!({"flotilla/rotate": value, "flotilla/rotate-grace": "99999h"});
    scene.annotate("BucketAccess", "a", long("1")).await?;
    scene.rotated("a", 1).await?;
    scene.annotate("BucketAccess", "a", leaked("2")).await?;
    scene.keys_are(&["sesame-3"]).await?;

    scene.annotate("BucketAccess", "a", long("3")).await?;
    scene.rotated("a", 3).await?;
    scene
        .annotate(
            "BucketAccessClass",
            "long-grace",
            json!({"flotilla/rotate-grace": "1s"}),
        )
        .await?;
    scene.keys_are(&["sesame-4"]).await
}

#[tokio::test]
async fn a_grace_of_zero_that_was_forgotten_can_follow() -> Result<()> {
    let scene = Scene::start("forgotten").await?;
    scene.provision().await?;
    scene
        .annotate("BucketAccess", "a", json!({"flotilla/rotate": "1"}))
        .await?;
    scene.rotated("a", 1).await?;
    scene
        .annotate("BucketAccess", "a", json!({"flotilla/rotate-grace": "0s"}))
        .await?;
    scene.keys_are(&["sesame-2"]).await
}

#[tokio::test]
async fn the_end_of_a_leaked_key_cannot_be_withdrawn_while_the_driver_is_away() -> Result<()> {
    let mut scene = Scene::start("withdrawn").await?;
    let (_, access) = scene.provision().await?;
    scene.driver.stop();
    scene.annotate("BucketAccess", "a", leaked("1")).await?;
    scene.event(&access, "RotationBlocked").await?;
    let withdrawn = json!({"flotilla/rotate": null, "flotilla/rotate-grace": null});
    scene.annotate("BucketAccess", "a", withdrawn).await?;
    let socket = scene.socket();
    scene.driver.listen(&socket)?;
    scene.keys_are(&["sesame-2"]).await
}
