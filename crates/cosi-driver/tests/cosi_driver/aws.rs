//! AWS as its documentation describes it. moto stands in for it, and the proxy adds what moto lacks.

use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use testbed::{ObjectStore, StoreKind, free_port};
use tonic::Code;

use crate::{
    proxy::{self, Answer, Call},
    support::*,
};

const BOUNDARY: &str = "arn:aws-cn:iam::123456789012:policy/tenants";
const LOCATION: &str = "<CreateBucketConfiguration><LocationConstraint>cn-north-1</LocationConstraint></CreateBucketConfiguration>";

#[derive(Default)]
struct Seen {
    boundaries: Vec<String>,
    policies: Vec<String>,
    /// How often a granted key was used.
    uses: usize,
}

#[tokio::test]
async fn moto_has_partitions_regions_other_accounts_and_slow_keys() -> Result<()> {
    let store = ObjectStore::of(StoreKind::Moto).await?;
    let mut admin = store.admin().clone();
    admin.region = "cn-north-1";
    let (admin, seen) = (&admin, Arc::new(Mutex::new(Seen::default())));
    let noted = seen.clone();
    let rule = move |call: &Call| {
        let (mut seen, request) = (noted.lock(), &call.request);
        let signature = request.headers()["authorization"]
            .to_str()
            .unwrap_or_default();
        match call.field("Action") {
            "CreateUser" => seen
                .boundaries
                .push(call.field("PermissionsBoundary").into()),
            "PutUserPolicy" => seen.policies.push(call.field("PolicyDocument").into()),
            _ => {}
        }
        match request.uri().path().trim_matches('/') {
            "taken" if request.method() == "HEAD" => Answer::Reply(403, String::new()),
            "locked" if request.method() == "HEAD" => Answer::Reply(403, String::new()),
            "far" if !signature.contains("/cn-northwest-1/") => Answer::Moved("cn-northwest-1"),
            _ if signature.contains("Credential=admin/") => Answer::Forward,
            _ => {
                seen.uses += 1;
                match seen.uses {
                    1 => Answer::s3_error(403, "InvalidAccessKeyId"),
                    2 => Answer::s3_error(403, "AccessDenied"),
                    _ => Answer::Forward,
                }
            }
        }
    };
    let proxied = proxy::before(admin, rule).await?;
    let start = async || {
        // moto checks no policy, so it would fail the probe.
        let driver = command(&proxied)?.env("FLOTILLA_TRUSTED_TENANTS", "true");
        let driver = driver.flag("--iam-user-path", "/cosi/");
        Driver::launch(
            driver.flag("--iam-permissions-boundary", BOUNDARY),
            &proxied,
        )
        .await
    };
    let driver = start().await?;

    let parameters = "versioning=true expireAfterDays=400 emptyOnDelete=true";
    driver.create_with("photos", parameters).await?;
    let location = allowed(admin, "GET", "/photos?location=", "").await?;
    assert!(location.contains("cn-north-1"), "{location}");
    let rules = allowed(admin, "GET", "/photos?lifecycle=", "").await?;
    assert_eq!(values(&rules, "NoncurrentDays"), ["400"]);
    let quota = driver.create_with("films", "maxSize=1Gi").await;
    assert_eq!(
        quota.expect_err("AWS has none").code(),
        Code::InvalidArgument
    );

    // The grant answers only once its key works.
    let secrets = driver.secrets("ba-1", "photos", "readwrite").await?;
    assert_eq!((seen.lock().uses, &*secrets["region"]), (3, "cn-north-1"));
    // A restarted driver learns the partition from a user that exists.
    start().await?.grant("ba-1", "photos", "readwrite").await?;
    assert_eq!(seen.lock().boundaries, [BOUNDARY; 2]);
    let policies = seen.lock().policies.concat();
    assert_eq!(
        policies.matches("arn:aws-cn:s3:::photos").count(),
        4,
        "{policies}"
    );

    // A bucket of another region is granted, and deleted, in that region.
    allowed(admin, "PUT", "/far", LOCATION).await?;
    let secrets = driver.secrets("ba-2", "far", "readonly").await?;
    assert_eq!(secrets["region"], "cn-northwest-1");
    driver.delete("far").await?;

    // Only another account's bucket is a conflict. One of our own that we may not read stays as it is.
    let stranger = [("x-moto-account-id", "111111111111")];
    assert_eq!(
        admin
            .send_with("PUT", "/taken", &stranger, LOCATION)
            .await?
            .0,
        200
    );
    allowed(admin, "PUT", "/locked", LOCATION).await?;
    for (bucket, code) in [
        ("taken", Code::AlreadyExists),
        ("locked", Code::PermissionDenied),
    ] {
        let refusal = driver.create(bucket).await.expect_err(bucket);
        assert_eq!(refusal.code(), code, "{refusal}");
    }

    for method in ["PUT", "PUT", "DELETE"] {
        allowed(admin, method, "/photos/cat", "").await?;
    }
    let users = async || {
        let (_, listed) = admin.iam("Action=ListUsers").await?;
        anyhow::Ok(values(&listed, "Path"))
    };
    assert_eq!(users().await?, ["/cosi/"; 2]);
    for account in ["ba-1", "ba-2"] {
        driver.revoke(account).await?;
    }
    assert_eq!(users().await?, [""; 0]);
    driver.delete_with("photos", parameters).await?;
    assert_eq!(admin.request("HEAD", "/photos", "").await?.0, 404);
    Ok(())
}

/// MinIO's back end has both of the driver's HTTP clients.
#[tokio::test]
async fn minio_is_reached_through_the_proxy_of_the_environment() -> Result<()> {
    let store = ObjectStore::of(StoreKind::Minio).await?;
    let proxy = proxy::before(store.admin(), |_| Answer::Forward).await?;
    // Nothing listens on this port, so only a request through the proxy arrives.
    let driver = command(&store.admin().via(free_port()?))?
        .env("HTTP_PROXY", format!("http://127.0.0.1:{}", proxy.port()))
        .env("FLOTILLA_TRUSTED_TENANTS", "true")
        .env("NO_PROXY", "");
    let driver = Driver::launch(driver, store.admin()).await?;
    driver.create("photos").await?;
    let key = driver.grant("ba-1", "photos", "readwrite").await?;
    allowed(&key, "PUT", "/photos/cat", "").await.map(drop)
}
