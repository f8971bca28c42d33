//! Accounts that version 0.1.0 made.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use testbed::{ObjectStore, S3Key, eventually};

use crate::{
    proxy::{self, Answer, Call},
    rights,
    support::*,
};

/// The documents that 0.1.0 sent for the bucket `photos`, byte for byte.
const READ_WRITE: &str = r#"{"Statement":[{"Action":["s3:GetObject","s3:ListBucket","s3:PutObject","s3:DeleteObject"],"Effect":"Allow","Resource":["arn:aws:s3:::photos","arn:aws:s3:::photos/*"]}],"Version":"2012-10-17"}"#;
const READ_ONLY: &str = r#"{"Statement":[{"Action":["s3:GetObject","s3:ListBucket"],"Effect":"Allow","Resource":["arn:aws:s3:::photos","arn:aws:s3:::photos/*"]}],"Version":"2012-10-17"}"#;
const WRITER: &str = "ba-5f0c7a52-3c1e-4c59-9a57-0d1f6e2b8a10";
/// Replaces `WRITER`, whose key is in its grace.
const ROTATED: &str = "ba-5f0c7a52-3c1e-4c59-9a57-0d1f6e2b8a10-1";
const READER: &str = "ba-9b7d1e04-62aa-4f0b-8c3d-7e5a41c9f2d6";

async fn grant_as_released(admin: &S3Key, user: &str, document: &str) -> Result<S3Key> {
    iam(admin, "CreateUser", &[("UserName", user)]).await?;
    let fields = [
        ("UserName", user),
        ("PolicyName", "cosi-bucket-access"),
        ("PolicyDocument", document),
    ];
    iam(admin, "PutUserPolicy", &fields).await?;
    add_key(admin, user).await
}

#[tokio::test]
async fn granted_keys_are_narrowed_and_work_until_they_are_revoked() -> Result<()> {
    let store = ObjectStore::start().await?;
    let admin = store.admin();
    for bucket in ["/photos", "/photos2"] {
        allowed(admin, "PUT", bucket, "").await?;
    }
    let writer = grant_as_released(admin, WRITER, READ_WRITE).await?;
    let rotated = grant_as_released(admin, ROTATED, READ_WRITE).await?;
    let reader = grant_as_released(admin, READER, READ_ONLY).await?;
    let bucketless =
        grant_as_released(admin, "ba-lost", &READ_WRITE.replace("photos", "lost")).await?;
    let edited = READ_WRITE.replace("photos/*", "photos2/*");
    let others = [
        grant_as_released(admin, "backup", READ_WRITE).await?,
        grant_as_released(admin, "ba-edited", &edited).await?,
    ];
    allowed(&writer, "DELETE", "/photos?cors=", "").await?;

    // The first update stops halfway. The driver refuses grants on this store, and still narrows.
    let mut has_failed = false;
    let rule = move |call: &Call| {
        let is_last_step =
            call.field("Action") == "DeleteUserPolicy" && call.field("UserName") == WRITER;
        match is_last_step && !std::mem::replace(&mut has_failed, true) {
            true => Answer::iam_error(409, "ConcurrentModification"),
            false => Answer::Forward,
        }
    };
    let driver = Driver::start(&proxy::before(admin, rule).await?).await?;
    eventually("the key is narrowed", async || {
        allowed(&writer, "PUT", "/photos/cat", "")
            .await
            .expect("the key works throughout");
        refused(&writer, "DELETE", "/photos?cors=", "").await
    })
    .await?;
    driver.process.wait_for_log("up to date").await?;
    driver.process.wait_for_log("grants are refused").await?;
    for key in [&writer, &rotated] {
        rights::leave_the_settings_alone(key, &reader).await?;
        rights::serve_registries_and_backups(key, &reader).await?;
    }
    for key in &others {
        allowed(key, "DELETE", "/photos?cors=", "").await?;
    }

    // A replica of the old version grants one more.
    let late = grant_as_released(admin, "ba-late", READ_WRITE).await?;
    for (user, key) in [
        (WRITER, writer),
        (ROTATED, rotated),
        (READER, reader),
        ("ba-late", late),
        ("ba-lost", bucketless),
    ] {
        driver.revoke(user).await?;
        ended(&key, "photos").await?;
    }
    assert_eq!(
        inventory(admin).await?,
        ["photos", "photos2", "ba-edited", "backup"]
    );
    Ok(())
}

/// The proxy keeps inline policies as they are written and knows no managed ones, as Ceph does.
#[tokio::test]
async fn other_stores_keep_inline_policies() -> Result<()> {
    let store = ObjectStore::start().await?;
    let policies = Arc::new(Mutex::new(BTreeMap::<String, String>::new()));
    let held = policies.clone();
    let rule = move |call: &Call| {
        let (action, user) = (call.field("Action"), call.field("UserName"));
        let mut held = held.lock();
        match (action, held.get(user)) {
            ("PutUserPolicy", _) => {
                drop(held.insert(user.into(), call.field("PolicyDocument").into()))
            }
            ("DeleteUserPolicy", Some(_)) => drop(held.remove(user)),
            ("GetUserPolicy", Some(document)) => {
                return Answer::iam(
                    action,
                    &format!("<PolicyDocument>{document}</PolicyDocument>"),
                );
            }
            ("GetUserPolicy" | "DeleteUserPolicy" | "ListAccessKeys", None) => {
                return Answer::iam_error(404, "NoSuchEntity");
            }
            // SeaweedFS would refuse the new key, since it never got the policy.
            _ if call
                .request
                .uri()
                .query()
                .is_some_and(|query| query.contains("max-keys")) =>
            {
                return Answer::Reply(200, "<ListBucketResult/>".into());
            }
            _ if action.contains("Policy") => return Answer::iam_error(405, "MethodNotAllowed"),
            _ => return Answer::Forward,
        }
        Answer::iam(action, "")
    };
    let admin = proxy::before(store.admin(), rule).await?;
    allowed(&admin, "PUT", "/photos", "").await?;
    grant_as_released(&admin, WRITER, READ_WRITE).await?;
    grant_as_released(&admin, READER, READ_ONLY).await?;

    let driver = Driver::trusting(&admin).await?;
    driver.grant("ba-new", "photos", "readwrite").await?;
    let has = |user: &str, action: &str| policies.lock()[user].contains(action);
    assert!(has("ba-new", "s3:AbortMultipartUpload") && !has("ba-new", "s3:UploadPart"));
    driver.process.wait_for_log("up to date").await?;
    assert!(has(WRITER, "s3:AbortMultipartUpload") && has(READER, "s3:GetBucketLocation"));
    assert!(!has(READER, "s3:Put"));
    let (status, _) = admin.request("GET", "/photos?policy=", "").await?;
    ensure!(status == 404, "the bucket has a policy");

    for user in [WRITER, READER, "ba-new"] {
        driver.revoke(user).await?;
    }
    assert!(policies.lock().is_empty());
    assert_eq!(inventory(&admin).await?, ["photos"]);
    Ok(())
}
