//! The parameters of a BucketClass, as part of the suite for each store.

use anyhow::{Result, ensure};
use testbed::{ObjectStore, S3Key, StoreKind, eventually};
use tonic::Code;

use crate::{
    proxy::{self, Answer, Call},
    support::*,
};

const EMPTY: &str = "emptyOnDelete=true";

pub async fn apply_or_are_refused(driver: &Driver, admin: &S3Key) -> Result<()> {
    use StoreKind::*;
    for (parameter, stores) in [
        ("versioning=true", &[Minio, SeaweedFs][..]),
        ("expireAfterDays=30", &[Garage, Minio, SeaweedFs]),
        ("maxSize=1Ki", &[Garage, Minio]),
        ("maxObjects=1", &[Garage]),
    ] {
        let (name, _) = parameter.split_once('=').unwrap_or_default();
        let (bucket, parameters) = (name.to_lowercase(), format!("{parameter} {EMPTY}"));
        if !stores.contains(&admin.kind()) {
            let refusal = driver
                .create_with(&bucket, &parameters)
                .await
                .expect_err(name);
            assert_eq!(refusal.code(), Code::InvalidArgument, "{refusal}");
            assert!(refusal.message().contains(name), "{refusal}");
            continue;
        }
        for _repeat in 0..2 {
            driver.create_with(&bucket, &parameters).await?;
        }
        let key = driver.grant("ba-1", &bucket, "readwrite").await?;
        admin.open_bucket(&bucket).await?;
        let ask =
            async |query: &str| allowed(admin, "GET", &format!("/{bucket}?{query}="), "").await;
        for _version in 0..2 {
            allowed(&key, "PUT", &format!("/{bucket}/first"), "").await?;
        }
        match name {
            "versioning" => assert_eq!(values(&ask("versions").await?, "VersionId").len(), 2),
            "expireAfterDays" => assert_eq!(values(&ask("lifecycle").await?, "Days"), ["30"]),
            _ => {
                let path = format!("/{bucket}/second");
                let (status, reply) = key.request("PUT", &path, &"x".repeat(1025)).await?;
                ensure!(status >= 400 && reply.contains("quota"), "{status} {reply}");
            }
        }
        driver.revoke("ba-1").await?;
        driver.delete_with(&bucket, &parameters).await?;
    }
    assert_eq!(inventory(admin).await?, [""; 0]);

    // A later bucket of the same name inherits no expiry.
    admin.make_bucket("expireafterdays").await?;
    let (_, rules) = admin
        .request("GET", "/expireafterdays?lifecycle=", "")
        .await?;
    assert_eq!(values(&rules, "Days"), [""; 0]);
    Ok(driver.delete("expireafterdays").await?)
}

/// A repeated create neither changes nor deletes a bucket.
pub async fn repeats(driver: &Driver, admin: &S3Key) -> Result<()> {
    const EXPIRY: &str = "expireAfterDays=30";
    driver.create("plain").await?;
    driver.create_with("logs", EXPIRY).await?;
    for bucket in ["plain", "logs"] {
        admin.open_bucket(bucket).await?;
    }
    allowed(admin, "DELETE", "/logs?lifecycle=", "").await?;
    driver.create_with("logs", EXPIRY).await?;
    for (bucket, parameters) in [
        ("plain", EXPIRY),
        ("plain", EMPTY),
        ("logs", "expireAfterDays=1"),
        ("logs", ""),
    ] {
        let refusal = driver
            .create_with(bucket, parameters)
            .await
            .expect_err(bucket);
        assert_eq!(refusal.code(), Code::AlreadyExists, "{refusal}");
        let (_, rules) = admin
            .request("GET", &format!("/{bucket}?lifecycle="), "")
            .await?;
        assert_eq!(values(&rules, "Days"), [""; 0], "{bucket}");
    }
    assert_eq!(inventory(admin).await?, ["logs", "plain"]);
    driver.delete("logs").await?;
    Ok(driver.delete("plain").await?)
}

pub async fn emptying(driver: &Driver, admin: &S3Key) -> Result<()> {
    // Each of these lacks one of the two things that emptying takes.
    admin.make_bucket("imported").await?;
    driver.create("retained").await?;
    driver.create_with("spared", EMPTY).await?;
    for (bucket, parameters) in [("imported", EMPTY), ("retained", EMPTY), ("spared", "")] {
        admin.open_bucket(bucket).await?;
        allowed(admin, "PUT", &format!("/{bucket}/cat"), "").await?;
        let kept = driver
            .delete_with(bucket, parameters)
            .await
            .expect_err(bucket);
        assert!(kept.message().contains("BucketNotEmpty"), "{kept}");
    }
    // Upstream's sidecar does not say whether the Bucket is an import.
    let kept = driver.delete_as_upstream("spared", EMPTY).await;
    kept.expect_err("it was emptied");

    let versioning = format!("versioning={}", admin.kind() != StoreKind::Garage);
    for parameters in [EMPTY.to_owned(), format!("{EMPTY} {versioning}")] {
        driver.create_with("full", &parameters).await?;
        let key = driver.grant("ba-1", "full", "readwrite").await?;
        for name in [
            "a",
            "a",
            "b/c/d",
            "d/",
            "g%0Dh",
            "%3C%26%20%2B%C3%A9",
            "%252e%252e%252Fimported%252Fcat",
        ] {
            allowed(&key, "PUT", &format!("/full/{name}"), "").await?;
        }
        // SeaweedFS has no listing that tells the versions of such a name.
        if admin.kind() != StoreKind::SeaweedFs || parameters == EMPTY {
            allowed(&key, "PUT", "/full/e%01f", "").await?;
        }
        allowed(&key, "DELETE", "/full/a", "").await?;
        begin_upload(&key, "/full/a%20film").await?;
        if admin.kind() == StoreKind::Garage {
            allowed(&key, "PUT", "/full/../imported/cat", "").await?;
        }
        driver.revoke("ba-1").await?;
        driver.delete_with("full", &parameters).await?;
    }
    assert_eq!(inventory(admin).await?, ["imported", "retained", "spared"]);
    for bucket in ["imported", "retained", "spared"] {
        allowed(admin, "GET", &format!("/{bucket}/cat"), "").await?;
    }
    Ok(())
}

#[tokio::test]
async fn minio_is_emptied_page_by_page_and_keeps_no_bucket_whose_settings_it_refuses() -> Result<()>
{
    let store = ObjectStore::of(StoreKind::Minio).await?;
    let admin = store.admin();
    let rule = |call: &Call| match call.request.uri().query() {
        Some(query) if query.starts_with("lifecycle") => Answer::s3_error(501, "NotImplemented"),
        Some(query)
            if query.starts_with("delete") && call.request.uri().path().contains("stuck") =>
        {
            Answer::Reply(200, "<DeleteResult/>".into())
        }
        _ => Answer::Forward,
    };
    let driver = Driver::trusting(&proxy::before(admin, rule).await?).await?;
    let refusal = driver.create_with("logs", "expireAfterDays=1").await;
    let refusal = refusal.expect_err("the expiry was dropped");
    assert_eq!(refusal.code(), Code::FailedPrecondition, "{refusal}");

    driver
        .create_with("large", &format!("{EMPTY} versioning=true"))
        .await?;
    for number in 0..1001 {
        allowed(admin, "PUT", &format!("/large/{number}"), "").await?;
    }
    begin_upload(admin, "/large/film").await?;
    driver.delete_with("large", EMPTY).await?;
    assert_eq!(inventory(admin).await?, [""; 0]);
    // MinIO would show the upload again in a new bucket of the name.
    admin.make_bucket("large").await?;
    eventually("no upload is left", async || {
        let listed = allowed(admin, "GET", "/large?prefix=film&uploads=", "").await?;
        ensure!(!listed.contains("<Upload>"), "{listed}");
        Ok(())
    })
    .await?;

    driver.create_with("stuck", EMPTY).await?;
    allowed(admin, "PUT", "/stuck/cat", "").await?;
    let stuck = driver
        .delete_with("stuck", EMPTY)
        .await
        .expect_err("it is gone");
    assert!(stuck.message().contains("cannot empty bucket"), "{stuck}");
    Ok(())
}

#[tokio::test]
async fn on_minio_an_interrupted_create_is_finished_only_while_the_bucket_is_empty() -> Result<()> {
    const EXPIRY: &str = "expireAfterDays=1";
    let store = ObjectStore::of(StoreKind::Minio).await?;
    let admin = store.admin();
    let rule = |call: &Call| match call.request.uri().query() {
        Some(query) if query.starts_with("lifecycle") => Answer::s3_error(409, "OperationAborted"),
        _ => Answer::Forward,
    };
    let failing = Driver::trusting(&proxy::before(admin, rule).await?).await?;
    for bucket in ["empty", "filled"] {
        let broken = failing.create_with(bucket, EXPIRY).await.expect_err(bucket);
        assert_eq!(broken.code(), Code::Unavailable, "{broken}");
    }
    allowed(admin, "PUT", "/filled/cat", "").await?;
    let driver = Driver::trusting(admin).await?;
    for (bucket, code, days) in [
        ("empty", None, "1"),
        ("filled", Some(Code::AlreadyExists), ""),
    ] {
        let created = driver.create_with(bucket, EXPIRY).await;
        assert_eq!(created.err().map(|it| it.code()), code);
        let (_, rules) = admin
            .request("GET", &format!("/{bucket}?lifecycle="), "")
            .await?;
        assert_eq!(values(&rules, "Days").concat(), days);
    }
    Ok(())
}
