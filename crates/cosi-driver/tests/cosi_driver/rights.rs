//! What a key may do, and until when.

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{ObjectStore, S3Key, http_get};

use crate::{
    proxy::{self, Answer, Call},
    support::*,
};

const TAGS: &str =
    "<Tagging><TagSet><Tag><Key>kind</Key><Value>cat</Value></Tag></TagSet></Tagging>";
pub const VERSIONING: &str =
    "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
const CORS: &str = "<CORSConfiguration><CORSRule><AllowedMethod>GET</AllowedMethod><AllowedOrigin>*</AllowedOrigin></CORSRule></CORSConfiguration>";
const LIFECYCLE: &str = "<LifecycleConfiguration><Rule><Status>Enabled</Status><Filter><Prefix>x</Prefix></Filter><Expiration><Days>1</Days></Expiration></Rule></LifecycleConfiguration>";

pub fn public_policy(bucket: &str) -> String {
    let statement = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": format!("arn:aws:s3:::{bucket}/*")});
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

/// Both keys are for the bucket `photos`.
pub async fn leave_the_settings_alone(writer: &S3Key, reader: &S3Key) -> Result<()> {
    let policy = public_policy("photos");
    let requests = [
        ("PUT", "policy=", policy.as_str()),
        ("PUT", "versioning=", VERSIONING),
        ("PUT", "cors=", CORS),
        ("PUT", "lifecycle=", LIFECYCLE),
        ("PUT", "tagging=", TAGS),
        ("DELETE", "policy=", ""),
        ("DELETE", "lifecycle=", ""),
        ("DELETE", "uploadId=1", ""),
    ];
    for key in [writer, reader] {
        for (method, query, body) in requests {
            refused(key, method, &format!("/photos?{query}"), body).await?;
            refused(key, method, &format!("/photos?{query}&prefix=x"), body).await?;
        }
        refused(key, "DELETE", "/photos", "").await?;
        refused(key, "GET", "/photos2", "").await?;
        refused(key, "PUT", "/photos2/cat", "").await?;
    }
    Ok(())
}

/// Both keys are for the bucket `photos`.
pub async fn serve_registries_and_backups(writer: &S3Key, reader: &S3Key) -> Result<()> {
    allowed(writer, "PUT", "/photos/cat", "").await?;
    allowed(writer, "PUT", "/photos/cat?tagging=", TAGS).await?;
    let begin = || begin_upload(writer, "/photos/film");
    let upload = begin().await?;
    for key in [writer, reader] {
        for (path, expected) in [
            ("/photos/cat?tagging=", "<Key>kind</Key>"),
            ("/photos?location=", "LocationConstraint"),
            ("/photos?list-type=2&prefix=c", "<Key>cat</Key>"),
            ("/photos?uploads=", "<Key>film</Key>"),
            ("/photos?prefix=f&uploads=", "<Key>film</Key>"),
            (&upload, "ListPartsResult"),
            ("/photos/cat", ""),
        ] {
            let reply = allowed(key, "GET", path, "").await?;
            ensure!(reply.contains(expected), "GET {path} answers {reply}");
        }
    }
    for (method, path) in [
        ("PUT", "/photos/cat"),
        ("PUT", "/photos/cat?tagging="),
        ("POST", "/photos/film?uploads="),
        ("DELETE", "/photos/cat"),
        ("DELETE", &upload),
    ] {
        refused(reader, method, path, "").await?;
    }
    allowed(writer, "DELETE", &upload, "").await?;

    let upload = begin().await?;
    allowed(writer, "PUT", &format!("{upload}&partNumber=1"), "a film").await?;
    let etag = values(&allowed(writer, "GET", &upload, "").await?, "ETag").concat();
    let parts = format!(
        "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part></CompleteMultipartUpload>"
    );
    allowed(writer, "POST", &upload, &parts).await?;
    ensure!(allowed(reader, "GET", "/photos/film", "").await? == "a film");
    let batch = "<Delete><Object><Key>film</Key></Object></Delete>";
    let deleted = allowed(writer, "POST", "/photos?delete=", batch).await?;
    ensure!(deleted.contains("<Deleted>"), "{deleted}");
    Ok(())
}

async fn grant_both(admin: &S3Key) -> Result<(Driver, S3Key, S3Key)> {
    let driver = Driver::trusting(admin).await?;
    for bucket in ["photos", "photos2"] {
        driver.create(bucket).await?;
    }
    let writer = driver.grant("ba-writer", "photos", "readwrite").await?;
    let reader = driver.grant("ba-reader", "photos", "readonly").await?;
    Ok((driver, writer, reader))
}

#[tokio::test]
async fn a_key_cannot_change_its_buckets_settings() -> Result<()> {
    let store = ObjectStore::start_with_defaults().await?;
    let admin = store.admin();
    let (driver, writer, reader) = grant_both(admin).await?;
    allowed(&writer, "PUT", "/photos/cat", "").await?;
    leave_the_settings_alone(&writer, &reader).await?;
    assert_eq!(http_get(admin.port(), "/photos/cat").await?.0, 403);

    // An admin's own policy stays in force.
    allowed(admin, "PUT", "/photos?policy=", &public_policy("photos")).await?;
    let second = driver.grant("ba-second", "photos", "readwrite").await?;
    leave_the_settings_alone(&second, &reader).await?;
    assert_eq!(http_get(admin.port(), "/photos/cat").await?.0, 200);
    Ok(())
}

#[tokio::test]
async fn a_key_manages_multipart_uploads_and_tags_and_reads_the_location() -> Result<()> {
    let store = ObjectStore::start().await?;
    let (_driver, writer, reader) = grant_both(store.admin()).await?;
    serve_registries_and_backups(&writer, &reader).await
}

#[tokio::test]
async fn a_key_that_a_tenant_adds_during_the_revoke_ends_too() -> Result<()> {
    let stores = tokio::try_join!(ObjectStore::start(), ObjectStore::start_with_defaults())?;
    for admin in [stores.0.admin(), stores.1.admin()] {
        let (_driver, writer, _) = grant_both(admin).await?;
        let added = add_key(&writer, "ba-writer").await?;
        allowed(&added, "GET", "/photos", "").await?;
        // The driver gets the list as it was before the second key was added.
        let list = format!(
            "<AccessKeyMetadata><member><AccessKeyId>{}</AccessKeyId></member></AccessKeyMetadata>",
            writer.id
        );
        let rule = move |call: &Call| match (call.field("Action"), call.field("UserName")) {
            ("ListAccessKeys", "ba-writer") => Answer::iam("ListAccessKeys", &list),
            _ => Answer::Forward,
        };
        let driver = Driver::trusting(&proxy::before(admin, rule).await?).await?;
        driver.revoke("ba-writer").await?;
        for bucket in ["photos", "photos2"] {
            ended(&added, bucket).await?;
        }
    }
    Ok(())
}
