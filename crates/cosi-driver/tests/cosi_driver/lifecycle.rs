//! The lifecycle rules that a key can set on Garage.

use anyhow::Result;
use testbed::{ObjectStore, S3Key, StoreKind};

use crate::support::*;

/// Every rule has the ID of the driver's own.
async fn set(key: &S3Key, bucket: &str, days: &[u32]) -> Result<()> {
    let rules = String::from_iter(days.iter().map(|days| {
        format!("<Rule><ID>flotilla-expiry</ID><Status>Enabled</Status><Filter><Prefix></Prefix></Filter><Expiration><Days>{days}</Days></Expiration></Rule>")
    }));
    let body = format!("<LifecycleConfiguration>{rules}</LifecycleConfiguration>");
    allowed(key, "PUT", &format!("/{bucket}?lifecycle="), &body)
        .await
        .map(drop)
}

#[tokio::test]
async fn on_garage_a_revoke_disables_a_keys_rules_and_keeps_the_older_ones() -> Result<()> {
    let store = ObjectStore::of(StoreKind::Garage).await?;
    let admin = store.admin();
    let driver = Driver::trusting(admin).await?;
    driver.create_with("created", "expireAfterDays=30").await?;
    admin.open_bucket("created").await?;
    admin.make_bucket("imported").await?;
    set(admin, "imported", &[30]).await?;
    for bucket in ["created", "imported"] {
        let statuses = async || {
            let rules = allowed(admin, "GET", &format!("/{bucket}?lifecycle="), "").await?;
            anyhow::Ok(values(&rules, "Status"))
        };
        driver.grant("ba-1", bucket, "readwrite").await?;
        driver.revoke_from("ba-1", bucket).await?;
        assert_eq!(statuses().await?, ["Enabled"], "{bucket}");

        // A rotation's grant comes before its revoke, and must not make the rule an older one.
        let key = driver.grant("ba-2", bucket, "readwrite").await?;
        set(&key, bucket, &[30, 1]).await?;
        driver.grant("ba-2-1", bucket, "readwrite").await?;
        for account in ["ba-2", "ba-2-1"] {
            driver.revoke_from(account, bucket).await?;
            assert_eq!(statuses().await?, ["Enabled", "Disabled"], "{bucket}");
        }
    }
    // The marks of rules do not make an imported bucket the driver's.
    driver.create("imported").await.expect_err("it was adopted");
    Ok(())
}
