//! Upstream's sidecar repeats a grant, and keeps the Secret of the first answer.

use anyhow::Result;
use testbed::ObjectStore;
use tonic::Code;

use crate::{
    proxy::{self, Answer, Call},
    support::*,
};

#[tokio::test]
async fn a_repeated_grant_never_ends_or_changes_a_delivered_key() -> Result<()> {
    let store = ObjectStore::start().await?;
    let admin = store.admin();
    let driver = Driver::trusting(admin).await?;
    for bucket in ["photos", "films"] {
        driver.create(bucket).await?;
    }
    let grant = async |driver: &Driver| driver.grant("ba-1", "photos", "readonly").await;
    let (first, racing) = tokio::try_join!(grant(&driver), grant(&driver))?;
    assert!(first == racing && first == grant(&driver).await?);

    // A driver that was restarted has forgotten the key.
    let driver = Driver::trusting(admin).await?;
    let second = grant(&driver).await?;
    assert!(second != first && second == grant(&driver).await?);

    // SeaweedFS has no limit of keys, so the proxy plays one.
    let rule = |call: &Call| match call.field("Action") {
        "CreateAccessKey" => Answer::iam_error(409, "LimitExceeded"),
        _ => Answer::Forward,
    };
    let limited = Driver::trusting(&proxy::before(admin, rule).await?).await?;
    let refusal = limited.refusal("ba-1", "photos", "readonly").await;
    assert!(
        refusal
            .message()
            .contains("as many keys as the store allows"),
        "{refusal}"
    );

    for (bucket, mode) in [("photos", "readwrite"), ("films", "readonly")] {
        let refusal = driver.refusal("ba-1", bucket, mode).await;
        assert_eq!(refusal.code(), Code::FailedPrecondition, "{refusal}");
    }
    for key in [&first, &second] {
        allowed(key, "GET", "/photos", "").await?;
        refused(key, "PUT", "/photos/cat", "").await?;
        refused(key, "GET", "/films", "").await?;
    }

    // The driver does not hand out a key that it remembers, once another replica has revoked it.
    limited.revoke("ba-1").await?;
    for key in [&first, &second] {
        ended(key, "photos").await?;
    }
    allowed(&grant(&driver).await?, "GET", "/photos", "").await?;

    // A grant that failed before its key leaves nothing that a narrower one would inherit.
    limited.refusal("ba-2", "photos", "readwrite").await;
    let reader = driver.grant("ba-2", "photos", "readonly").await?;
    allowed(&reader, "GET", "/photos", "").await?;
    refused(&reader, "PUT", "/photos/cat", "").await?;
    assert!(!driver.process.logs().contains(&second.secret));
    Ok(())
}
