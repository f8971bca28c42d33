//! What goes into the Secret, and what happens when it is touched.

use anyhow::Result;
use serde_json::json;

use crate::other_driver::{Method::*, *};
use crate::support::{entry, *};

#[tokio::test]
async fn the_secret_is_upstreams_and_gains_flat_keys_without_a_grant() -> Result<()> {
    let scene = Scene::start("format").await?;
    let (bucket, access) = scene.provision().await?;
    let secret = scene.get("Secret", "a").await?;
    let expected = format!(
        concat!(
            r#"{{"metadata":{{"name":"bc-{}","creationTimestamp":null}},"spec":{{"bucketName":"{}","authenticationType":"Key","#,
            r#""secretS3":{{"endpoint":"http://store.invalid","region":"","accessKeyID":"id","accessSecretKey":"sesame-1"}},"#,
            r#""secretAzure":null,"protocols":["S3"]}}}}"#
        ),
        uid(&access),
        bucket
    );
    assert_eq!(entry(&secret, "BucketInfo"), expected);
    assert_eq!(
        (secret["data"].as_object().unwrap().len(), &secret["type"]),
        (1, &json!("Opaque"))
    );
    assert!(holds(&secret, "secret") && holds(&access, "bucketaccess"));
    assert_eq!(
        access["status"]["accountID"],
        format!("ba-{}", uid(&access))
    );

    let pem = "-----BEGIN CERTIFICATE-----\n";
    scene
        .annotate(
            "BucketAccessClass",
            "format",
            json!({"flotilla/secret-format": "env,v1alpha2", "flotilla/ca-bundle": pem}),
        )
        .await?;
    let secret = scene
        .until("Secret", "a", |secret| secret["data"]["ca.crt"].is_string())
        .await?;
    let keys = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "COSI_S3_ACCESS_SECRET_KEY",
        "BUCKET_NAME",
        "ca.crt",
    ];
    assert_eq!(
        keys.map(|key| entry(&secret, key)),
        ["id", "sesame-1", "sesame-1", &bucket, pem]
    );
    assert_eq!(scene.driver.history(), [Create, Grant]);
    scene.ensure_no_leak().await
}

#[tokio::test]
async fn an_imported_buckets_secret_names_the_real_bucket() -> Result<()> {
    let scene = Scene::start("imported").await?;
    scene.import("imported", "legacy-photos", json!({})).await?;
    scene.claim_existing("c", "imported").await?;
    scene.access("a", "c").await?;
    scene.granted("a").await?;
    assert_eq!(
        info(&scene.get("Secret", "a").await?)["bucketName"],
        "legacy-photos"
    );
    scene
        .annotate(
            "Bucket",
            "imported",
            json!({"flotilla/bucket-name": "chosen"}),
        )
        .await?;
    scene
        .until("Secret", "a", |secret| {
            info(secret)["bucketName"] == "chosen"
        })
        .await?;
    assert_eq!(scene.driver.history(), [Grant]);
    Ok(())
}

#[tokio::test]
async fn azure_credentials_are_picked_and_a_bad_expiry_is_reported() -> Result<()> {
    let scene = Scene::start("azure").await?;
    scene.ready_claim("c").await?;
    for (name, sent, written) in [
        (
            "good",
            "2030-01-02 15:04:05.123 +0000 UTC",
            json!("2030-01-02T15:04:05Z"),
        ),
        ("bad", "soon", json!(null)),
    ] {
        scene.driver.always(
            Grant,
            Reply::Credentials(vec![
                ("s3", vec![]),
                ("azure", vec![("accessToken", "sas"), ("expiryTs", sent)]),
            ]),
        );
        let mut access = scene.access_spec(name, "c");
        access["spec"]["protocol"] = json!("Azure");
        scene.create("BucketAccess", name, access).await?;
        scene.granted(name).await?;
        let info = info(&scene.get("Secret", name).await?);
        assert_eq!(
            info["secretAzure"],
            json!({"accessToken": "sas", "expiryTimeStamp": written})
        );
        assert!(info["secretS3"].is_null());
    }
    scene
        .event(&scene.get("BucketAccess", "bad").await?, "BadExpiry")
        .await
        .map(drop)
}

#[tokio::test]
async fn unusable_credentials_are_revoked_and_reported() -> Result<()> {
    let scene = Scene::start("unusable").await?;
    scene.driver.state().numbers_accounts = true;
    scene.driver.always(
        Grant,
        Reply::Credentials(vec![("ftp", vec![("password", "sesame-ftp")])]),
    );
    scene.ready_claim("c").await?;
    scene.access("a", "c").await?;
    scene
        .stuck("BucketAccess", "a", "neither for s3 nor for azure")
        .await?;
    assert!(!scene.driver.state().keys.contains_key("sesame-1"));
    assert!(scene.get("Secret", "a").await.is_err());
    scene.ensure_no_leak().await?;
    scene.remove("BucketAccess", "a").await?;
    assert!(scene.driver.live_keys().is_empty());
    Ok(())
}

#[tokio::test]
async fn someone_elses_secret_is_never_touched() -> Result<()> {
    let mut scene = Scene::start("foreign").await?;
    let theirs = json!({"stringData": {"BucketInfo": r#"{"metadata":{"name":"bc-another"}}"#}});
    let before = scene.create("Secret", "taken", theirs.clone()).await?;
    scene.provision().await?;
    scene.access("taken", "c").await?;
    scene
        .stuck(
            "BucketAccess",
            "taken",
            "does not belong to this BucketAccess",
        )
        .await?;
    scene.remove("BucketAccess", "taken").await?;
    assert_eq!(scene.get("Secret", "taken").await?, before);

    // Nor one that takes the place of ours.
    scene.sidecar = None;
    scene.destroy("Secret", "a").await?;
    let before = scene.create("Secret", "a", theirs).await?;
    scene.start_sidecar()?;
    scene
        .stuck("BucketAccess", "a", "does not belong to this BucketAccess")
        .await?;
    scene.remove("BucketAccess", "a").await?;
    assert_eq!(scene.get("Secret", "a").await?, before);
    assert_eq!(scene.driver.history(), [Create, Grant, Revoke]);
    Ok(())
}

#[tokio::test]
async fn a_deleted_secret_comes_back_and_a_lost_or_damaged_one_is_rotated() -> Result<()> {
    let mut scene = Scene::start("comes-back").await?;
    scene
        .annotate(
            "BucketAccessClass",
            "comes-back",
            json!({"flotilla/rotate-grace": "0s"}),
        )
        .await?;
    scene.provision().await?;
    let before = scene.get("Secret", "a").await?;
    // The sidecar has no permission on this owner, which blocking its deletion would take.
    let other = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "o", "uid": "o", "blockOwnerDeletion": true});
    let owners = json!([before["metadata"]["ownerReferences"][0], other]);
    scene
        .patch(
            "Secret",
            "a",
            json!({"metadata": {"ownerReferences": owners}}),
        )
        .await?;
    scene.delete("Secret", "a").await?;
    let after = scene
        .until("Secret", "a", |secret| uid(secret) != uid(&before))
        .await?;
    assert_eq!(after["data"], before["data"]);
    assert_eq!(after["metadata"]["ownerReferences"][1]["name"], "o");
    assert_eq!(scene.driver.history(), [Create, Grant]);

    let edited = entry(&after, "BucketInfo").replace("sesame-1", "typo");
    scene
        .patch("Secret", "a", json!({"stringData": {"BucketInfo": edited}}))
        .await?;
    assert_eq!(scene.only_key("a").await?, "sesame-2");

    scene.sidecar = None;
    scene.destroy("Secret", "a").await?;
    scene.start_sidecar()?;
    assert_eq!(scene.only_key("a").await?, "sesame-3");
    Ok(())
}

#[tokio::test]
async fn a_namespace_that_is_deleted_gets_no_new_secret_and_empties() -> Result<()> {
    let mut scene = Scene::start("terminating").await?;
    let (bucket, _) = scene.provision().await?;
    scene.access("b", "c").await?;
    scene.granted("b").await?;
    scene.sidecar = None;
    scene
        .world
        .cluster
        .delete("/api/v1/namespaces/terminating")
        .await?;
    testbed::eventually("admission knows of the deletion", async || {
        let probe = json!({"metadata": {"generateName": "probe-"}});
        let refusal = scene
            .world
            .cluster
            .post(&format!("{}?dryRun=All", scene.path("Secret", "")), &probe)
            .await
            .err();
        refusal
            .map(drop)
            .ok_or_else(|| anyhow::anyhow!("it still admits Secrets"))
    })
    .await?;
    // No namespace controller runs here, so the test deletes the contents, Secrets first.
    scene.delete("Secret", "a").await?;
    scene.destroy("Secret", "b").await?;
    scene.start_sidecar()?;
    for name in ["a", "b"] {
        scene
            .stuck("BucketAccess", name, "being terminated")
            .await?;
    }
    scene.delete("BucketAccess", "").await?;
    scene.delete("BucketClaim", "").await?;
    for (kind, name) in [
        ("Secret", "a"),
        ("BucketAccess", "a"),
        ("BucketAccess", "b"),
        ("BucketClaim", "c"),
        ("Bucket", &bucket),
    ] {
        scene.gone(kind, name).await?;
    }
    assert_eq!(
        scene.driver.history(),
        [Create, Grant, Grant, Revoke, Revoke, Delete]
    );
    Ok(())
}
