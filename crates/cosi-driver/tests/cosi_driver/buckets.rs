//! Deleting buckets.

use anyhow::Result;
use testbed::ObjectStore;
use tonic::Code;

use crate::{rights::VERSIONING, support::*};

#[tokio::test]
async fn a_bucket_with_objects_or_versions_survives_on_a_store_that_would_delete_it() -> Result<()>
{
    let store = ObjectStore::start_with_defaults().await?;
    let admin = store.admin();
    let driver = Driver::trusting(admin).await?;
    let survives = async |bucket: &str| {
        let refusal = driver
            .delete(bucket)
            .await
            .expect_err("the bucket was deleted");
        assert_eq!(refusal.code(), Code::FailedPrecondition);
        assert!(refusal.message().contains("BucketNotEmpty"), "{refusal}");
        allowed(admin, "GET", &format!("/{bucket}?versions="), "").await
    };

    // SeaweedFS keeps folders for an unfinished upload and a deleted object, which sort first.
    driver.create("plain").await?;
    allowed(admin, "POST", "/plain/film?uploads=", "").await?;
    allowed(admin, "PUT", "/plain/a/b", "").await?;
    allowed(admin, "DELETE", "/plain/a/b", "").await?;
    allowed(admin, "PUT", "/plain/z/cat", "").await?;
    assert_eq!(values(&survives("plain").await?, "Key"), ["z/cat"]);
    allowed(admin, "DELETE", "/plain/z/cat", "").await?;

    driver.create("versioned").await?;
    allowed(admin, "PUT", "/versioned?versioning=", VERSIONING).await?;
    allowed(admin, "PUT", "/versioned/cat", "").await?;
    allowed(admin, "DELETE", "/versioned/cat", "").await?;
    let versions = values(&survives("versioned").await?, "VersionId");
    assert_eq!(versions.len(), 2);
    for version in versions {
        allowed(
            admin,
            "DELETE",
            &format!("/versioned/cat?versionId={version}"),
            "",
        )
        .await?;
    }

    for bucket in ["plain", "versioned", "plain"] {
        driver.delete(bucket).await?;
    }
    assert_eq!(inventory(admin).await?, [""; 0]);
    Ok(())
}
