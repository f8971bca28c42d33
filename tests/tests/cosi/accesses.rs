//! Granting and revoking.

use anyhow::Result;
use serde_json::json;

use crate::other_driver::{Method::*, *};
use crate::support::*;

#[tokio::test]
async fn an_interrupted_grant_is_revoked_before_it_is_repeated() -> Result<()> {
    // One kind of driver adds a key at each repeat, the other answers ALREADY_EXISTS.
    for (name, refuses_repeats) in [("adds-keys", false), ("refuses-repeats", true)] {
        let mut scene = Scene::start(name).await?;
        scene.driver.state().refuses_repeats = refuses_repeats;
        scene.driver.answer(Grant, 1, Reply::Hang);
        scene.ready_claim("c").await?;
        scene.access("a", "c").await?;
        scene.wait_for_calls(Grant, 1).await?;
        scene.start_sidecar()?;
        scene.granted("a").await?;
        scene.only_key("a").await?;
        assert_eq!(scene.driver.history(), [Create, Grant, Revoke, Grant]);
    }
    Ok(())
}

#[tokio::test]
async fn already_exists_from_a_grant_is_cleared_by_a_revoke() -> Result<()> {
    let mut scene = Scene::start("exists").await?;
    scene.ready_claim("c").await?;
    scene.sidecar = None;
    let access = scene.access("a", "c").await?;
    scene.driver.state().refuses_repeats = true;
    scene
        .driver
        .state()
        .keys
        .insert("stray".into(), format!("ba-{}", uid(&access)));
    scene.start_sidecar()?;
    scene.granted("a").await?;
    scene.only_key("a").await.map(drop)
}

#[tokio::test]
async fn a_failed_clean_up_warns_of_a_stray_key_and_still_grants() -> Result<()> {
    let scene = Scene::start("stray").await?;
    let mut is_first = true;
    scene.driver.set_rule(move |call| match call.method {
        Grant if std::mem::take(&mut is_first) => Reply::FailAfter(INTERNAL),
        Revoke => Reply::Refuse(INTERNAL),
        _ => Reply::Normal,
    });
    let (_, access) = scene.provision().await?;
    scene.event(&access, "PossibleStrayKey").await.map(drop)
}

#[tokio::test]
async fn a_delete_during_the_grant_leaks_no_key() -> Result<()> {
    for (name, numbers_accounts) in [("quick-named", false), ("quick-numbered", true)] {
        let mut scene = with_a_lost_grant(name, numbers_accounts).await?;
        scene.delete("BucketAccess", "a").await?;
        scene.start_sidecar()?;
        scene.gone("BucketAccess", "a").await?;
        assert_eq!(
            scene.driver.history(),
            [Create, Grant, Revoke, Grant, Revoke]
        );
        assert!(scene.driver.live_keys().is_empty());
    }
    Ok(())
}

#[tokio::test]
async fn a_lost_key_ends_though_the_driver_invents_its_account_ids() -> Result<()> {
    let mut scene = with_a_lost_grant("invented", true).await?;
    scene.start_sidecar()?;
    scene.granted("a").await?;
    scene.only_key("a").await.map(drop)
}

#[tokio::test]
async fn a_lost_key_ends_though_another_driver_has_an_account_of_the_same_id() -> Result<()> {
    let mut neighbour = with_a_lost_grant("same-id-other", true).await?;
    neighbour.start_sidecar()?;
    let theirs = neighbour.granted("a").await?;

    let mut scene = with_a_lost_grant("same-id", true).await?;
    scene.start_sidecar()?;
    let ours = scene.granted("a").await?;
    assert_eq!(
        [&ours, &theirs].map(|it| &it["status"]["accountID"]),
        ["1"; 2]
    );
    scene.only_key("a").await.map(drop)
}

#[tokio::test]
async fn a_learnt_account_that_cannot_be_revoked_is_kept_and_not_asked_for_again() -> Result<()> {
    let mut scene = with_a_lost_grant("learnt", true).await?;
    scene.driver.set_rule(|call| match call.method {
        Revoke if call.account == "1" => Reply::Refuse(INTERNAL),
        _ => Reply::Normal,
    });
    scene.delete("BucketAccess", "a").await?;
    scene.start_sidecar()?;
    scene.wait_for_calls(Revoke, 4).await?;
    assert_eq!(scene.driver.calls(Grant).len(), 2);
    scene.driver.behave();
    scene.gone("BucketAccess", "a").await?;
    assert!(scene.driver.live_keys().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_lost_key_ends_though_the_first_revoke_of_its_account_fails() -> Result<()> {
    let mut scene = with_a_lost_grant("second-try", true).await?;
    let mut is_first = true;
    scene.driver.set_rule(move |call| match call.method {
        Revoke if call.account == "1" && std::mem::take(&mut is_first) => Reply::Refuse(INTERNAL),
        _ => Reply::Normal,
    });
    scene.start_sidecar()?;
    scene.granted("a").await?;
    scene.only_key("a").await.map(drop)
}

#[tokio::test]
async fn a_learnt_account_that_is_never_revoked_is_warned_of_and_still_granted() -> Result<()> {
    let mut scene = with_a_lost_grant("never", true).await?;
    scene.driver.set_rule(|call| match call.method {
        Revoke if call.account == "1" => Reply::Refuse(INTERNAL),
        _ => Reply::Normal,
    });
    scene.start_sidecar()?;
    let access = scene.granted("a").await?;
    scene.event(&access, "PossibleStrayKey").await.map(drop)
}

/// The sidecar was killed while the driver made a key for access `a`.
async fn with_a_lost_grant(name: &str, numbers_accounts: bool) -> Result<Scene> {
    let mut scene = Scene::start(name).await?;
    scene.driver.state().numbers_accounts = numbers_accounts;
    scene.driver.state().remembers_requests = true;
    scene.driver.answer(Grant, 1, Reply::Hang);
    scene.ready_claim("c").await?;
    scene.access("a", "c").await?;
    scene.wait_for_calls(Grant, 1).await?;
    scene.sidecar = None;
    Ok(scene)
}

#[tokio::test]
async fn an_access_is_revoked_whatever_else_is_gone() -> Result<()> {
    let mut scene = Scene::start("any-order").await?;
    let mut cases = Vec::new();
    // Each bit is one thing that goes before the access.
    for missing in 0..16 {
        let name = format!("any-order-{missing}");
        scene.create("BucketAccessClass", &name, json!({"driverName": "any-order", "authenticationType": "Key", "parameters": {"of": name}})).await?;
        let (_, bucket) = scene.claim(&name).await?;
        let mut access = scene.access_spec(&name, &name);
        access["spec"]["bucketAccessClassName"] = json!(name);
        scene.create("BucketAccess", &name, access).await?;
        cases.push((missing, name, bucket));
    }
    for (_, name, _) in &cases {
        scene.granted(name).await?;
    }
    scene.sidecar = None;
    for (missing, name, bucket) in &cases {
        for (bit, kind, name) in [
            (1, "Bucket", bucket),
            (2, "BucketClaim", name),
            (4, "Secret", name),
            (8, "BucketAccessClass", name),
        ] {
            if missing & bit != 0 {
                // The controller, or the lack of a finalizer, may remove it first.
                let _ = scene.destroy(kind, name).await;
                scene.gone(kind, name).await?;
            }
        }
        scene.delete("BucketAccess", name).await?;
    }
    scene.start_sidecar()?;
    for (missing, name, bucket) in &cases {
        scene.gone("BucketAccess", name).await?;
        scene.gone("Secret", name).await?;
        let revokes: Vec<_> = scene
            .driver
            .calls(Revoke)
            .into_iter()
            .filter(|call| call.bucket == *bucket)
            .collect();
        assert_eq!(revokes.len(), 1, "{name}");
        // The grant's parameters are kept on the Bucket, and by the class.
        assert_eq!(
            revokes[0].parameters.get("of"),
            (missing & 9 != 9).then_some(name),
            "{name}"
        );
    }
    assert!(scene.driver.live_keys().is_empty());
    Ok(())
}

#[tokio::test]
async fn two_sidecars_touch_only_their_own_drivers_objects() -> Result<()> {
    let (mut ours, theirs) = (Scene::start("left").await?, Scene::start("right").await?);
    let (bucket, _) = ours.provision().await?;
    theirs.provision().await?;
    ours.sidecar = None;
    ours.delete("BucketAccess", "a").await?;
    ours.delete("Bucket", &bucket).await?;
    let before = (
        ours.get("BucketAccess", "a").await?,
        ours.get("Bucket", &bucket).await?,
    );
    // By the end of these later deletions, the other sidecar has seen ours.
    theirs.remove("BucketClaim", "c").await?;
    assert_eq!(
        (
            ours.get("BucketAccess", "a").await?,
            ours.get("Bucket", &bucket).await?
        ),
        before
    );
    assert_eq!(theirs.driver.history(), [Create, Grant, Revoke, Delete]);
    ours.start_sidecar()?;
    ours.gone("Bucket", &bucket).await?;
    assert_eq!(ours.driver.history(), [Create, Grant, Revoke, Delete]);
    Ok(())
}

#[tokio::test]
async fn another_drivers_bucket_is_not_granted() -> Result<()> {
    let (ours, theirs) = (
        Scene::start("grantor").await?,
        Scene::start("holder").await?,
    );
    theirs.ready_claim("c").await?;
    theirs
        .create("BucketAccess", "a", ours.access_spec("a", "c"))
        .await?;
    theirs
        .stuck("BucketAccess", "a", "the bucket belongs to driver holder")
        .await?;
    theirs.remove("BucketAccess", "a").await?;
    assert_eq!(
        (ours.driver.history(), theirs.driver.history()),
        (vec![], vec![Create])
    );
    Ok(())
}

#[tokio::test]
async fn the_authentication_type_is_read_in_any_case_and_checked() -> Result<()> {
    let mut scene = Scene::prepare("authentication").await?;
    scene
        .patch(
            "BucketAccessClass",
            "authentication",
            json!({"authenticationType": "Password"}),
        )
        .await?;
    scene.start_sidecar()?;
    let set_type = async |kind| {
        scene
            .patch(
                "BucketAccessClass",
                "authentication",
                json!({"authenticationType": kind}),
            )
            .await
    };

    scene.ready_claim("c").await?;
    scene.access("a", "c").await?;
    scene
        .stuck("BucketAccess", "a", "neither Key nor IAM")
        .await?;
    set_type("iam").await?;
    scene
        .stuck("BucketAccess", "a", "spec.serviceAccountName")
        .await?;
    scene.access("b", "c").await?;
    scene
        .stuck("BucketAccess", "b", "spec.serviceAccountName")
        .await?;
    scene
        .patch(
            "BucketAccess",
            "a",
            json!({"spec": {"serviceAccountName": "app"}}),
        )
        .await?;
    scene.granted("a").await?;
    set_type("KEY").await?;
    scene.granted("b").await?;
    let sent: Vec<_> = scene
        .driver
        .calls(Grant)
        .iter()
        .map(|call| call.authentication)
        .collect();
    assert_eq!(sent, [2, 1]);
    assert_eq!(
        info(&scene.get("Secret", "b").await?)["authenticationType"],
        "KEY"
    );
    Ok(())
}

#[tokio::test]
async fn edits_do_not_redirect_the_clean_up() -> Result<()> {
    let scene = Scene::start("edits").await?;
    let (bucket, access) = scene.provision().await?;
    scene.ready_claim("other").await?;
    scene.create("Secret", "other", json!({})).await?;
    let edit = json!({"spec": {"bucketClaimName": "other", "credentialsSecretName": "other", "bucketAccessClassName": "absent"}});
    scene.patch("BucketAccess", "a", edit).await?;
    scene.event(&access, "EditIgnored").await?;
    scene.remove("BucketAccess", "a").await?;
    scene.gone("Secret", "a").await?;
    scene.get("Secret", "other").await?;
    assert_eq!(scene.driver.calls(Revoke)[0].bucket, bucket);
    assert!(scene.driver.live_keys().is_empty());
    Ok(())
}

#[tokio::test]
async fn edited_records_reach_neither_another_namespaces_bucket_nor_its_account() -> Result<()> {
    let (mut scene, neighbour) = (
        Scene::start("records").await?,
        Scene::prepare("neighbour").await?,
    );
    neighbour
        .create(
            "BucketClaim",
            "c",
            json!({"spec": {"bucketClassName": "records", "protocols": ["S3"]}}),
        )
        .await?;
    let foreign = neighbour.ready("c").await?;
    neighbour
        .create("BucketAccess", "a", scene.access_spec("a", "c"))
        .await?;
    let account = neighbour.granted("a").await?["status"]["accountID"].take();
    scene.provision().await?;
    scene.sidecar = None;
    scene
        .annotate("Secret", "a", json!({"flotilla/account-id": account}))
        .await?;
    scene.annotate("BucketAccess", "a", json!({"flotilla/bucket": foreign, "flotilla/bucket-id": foreign, "flotilla/rotate": "1"})).await?;
    scene.start_sidecar()?;
    scene
        .until("BucketAccess", "a", |access| {
            text(&access["status"]["accountID"]).ends_with("-1")
        })
        .await?;
    scene.remove("BucketAccess", "a").await?;
    assert_eq!(scene.driver.live_keys(), [neighbour.key("a").await?]);
    assert_eq!(
        scene
            .driver
            .state()
            .calls
            .iter()
            .filter(|call| call.bucket == foreign)
            .count(),
        2
    );
    Ok(())
}

#[tokio::test]
async fn what_upstreams_sidecar_granted_is_taken_over_without_a_grant() -> Result<()> {
    let mut scene = Scene::start("handover").await?;
    let bucket = scene.ready_claim("c").await?;
    scene.sidecar = None;
    let mut documents = Vec::new();
    for name in ["kept", "deleted"] {
        let mut access = scene.access_spec(name, "c");
        access["metadata"]["finalizers"] = json!([finalizer("bucketaccess")]);
        let access = scene.create("BucketAccess", name, access).await?;
        let document = json!({"metadata": {"name": format!("bc-{}", uid(&access))}, "spec": {"secretS3": {"accessKeyID": "id", "accessSecretKey": name}}});
        let secret = json!({"metadata": {"finalizers": [finalizer("secret")]}, "stringData": {"BucketInfo": document.to_string()}});
        documents.push(scene.create("Secret", name, secret).await?["data"].take());
        scene
            .patch(
                "BucketAccess",
                &format!("{name}/status"),
                json!({"status": {"accountID": name, "accessGranted": true}}),
            )
            .await?;
        scene.driver.state().keys.insert(name.into(), name.into());
    }
    scene.delete("BucketAccess", "deleted").await?;
    scene.start_sidecar()?;
    scene.gone("Secret", "deleted").await?;
    let secret = scene
        .until("Secret", "kept", |secret| {
            secret["metadata"]["ownerReferences"].is_array()
        })
        .await?;
    assert_eq!(secret["data"], documents[0]);
    scene
        .until("BucketAccess", "kept", |access| {
            annotation(access, "bucket-id") == bucket
        })
        .await?;
    scene.only_key("kept").await?;
    scene.remove("BucketAccess", "kept").await?;
    assert_eq!(scene.driver.history(), [Create, Revoke, Revoke]);
    Ok(())
}
