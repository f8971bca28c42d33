//! One suite, on each real store.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{ObjectStore, Relay, S3Key, StoreKind};
use tonic::Code;

use crate::{
    crypto, parameters,
    proxy::{self, Answer, Call},
    support::*,
};

/// What a create leaves that stops before it has marked the bucket.
const UNMARKED: &str = "bucket-5f0c7a52-3c1e-4c59-9a57-0d1f6e2b8a10";

const GARAGE_NOTE: &str = "note  set its bucket's lifecycle: allowed, and undone by a revoke";
/// All that the pinned release lets through.
const MINIO_FLAWS: [&str; 2] = [
    "FAIL  write without its secret key: allowed",
    "FAIL  unpack an archive without its secret key: allowed",
];

macro_rules! suite {
    ($module:ident, $kind:ident) => {
        mod $module {
            use super::*;

            #[tokio::test]
            async fn buckets_and_keys_live_and_end() -> Result<()> {
                life(ObjectStore::of(StoreKind::$kind).await?.admin()).await
            }

            #[tokio::test]
            async fn a_class_sets_what_the_store_can_do() -> Result<()> {
                let store = ObjectStore::of(StoreKind::$kind).await?;
                let driver = Driver::trusting(store.admin()).await?;
                parameters::apply_or_are_refused(&driver, store.admin()).await?;
                parameters::repeats(&driver, store.admin()).await?;
                parameters::emptying(&driver, store.admin()).await
            }

            #[tokio::test]
            async fn another_backend_fails_at_start() -> Result<()> {
                wrong_settings(ObjectStore::of(StoreKind::$kind).await?.admin()).await
            }
        }
    };
}

suite!(garage, Garage);
suite!(minio, Minio);
suite!(seaweedfs, SeaweedFs);

async fn life(admin: &S3Key) -> Result<()> {
    let driver = match admin.kind() {
        StoreKind::Garage => Driver::start(admin).await?,
        _ => Driver::trusting(admin).await?,
    };
    admin.make_bucket("archive").await?;
    allowed(admin, "PUT", "/archive/tax", &"x".repeat(4096)).await?;
    let taken = driver.create("archive").await.expect_err("it was adopted");
    assert_eq!(taken.code(), Code::AlreadyExists, "{taken}");
    match admin.kind() {
        StoreKind::Garage => {
            let bucket = json!({"globalAlias": UNMARKED});
            admin.garage("CreateBucket", bucket).await.map(drop)?;
        }
        _ => admin.make_bucket(UNMARKED).await?,
    }
    for bucket in ["photos", "photos", UNMARKED] {
        driver.create(bucket).await?;
    }
    let missing = driver.refusal("ba-1", "films", "readonly").await;
    assert_eq!(missing.code(), Code::NotFound, "{missing}");

    let writer = driver.grant("ba-1", "photos", "readwrite").await?;
    let reader = driver.grant("ba-2", "photos", "readonly").await?;
    allowed(&writer, "PUT", "/photos/cat", "a cat").await?;
    assert_eq!(allowed(&reader, "GET", "/photos/cat", "").await?, "a cat");
    refused(&reader, "PUT", "/photos/cat", "").await?;
    refused(&reader, "DELETE", "/photos/cat", "").await?;
    let foreign = begin_upload(admin, "/archive/secret-name").await?;
    multipart(&writer, &reader).await?;
    allowed(admin, "DELETE", &foreign, "").await?;
    if admin.kind() != StoreKind::SeaweedFs {
        for key in [&writer, &reader] {
            stays_in_its_bucket(key, &writer).await?;
        }
        let (code, printed) = check(admin).await?;
        let expected = match admin.kind() {
            StoreKind::Minio => (Some(1), MINIO_FLAWS.to_vec()),
            _ => (Some(0), vec![GARAGE_NOTE]),
        };
        assert_eq!((code, unrefused(&printed)), expected, "{printed}");
    }

    // A repeat ends no key and widens none, also after a restart.
    assert!(driver.grant("ba-2", "photos", "readonly").await? == reader);
    let restarted = Driver::trusting(admin).await?;
    let repeated = restarted.grant("ba-2", "photos", "readonly").await?;
    for (bucket, mode) in [("photos", "readwrite"), ("archive", "readonly")] {
        let refusal = restarted.refusal("ba-2", bucket, mode).await;
        assert_eq!(refusal.code(), Code::FailedPrecondition, "{refusal}");
    }
    for key in [&reader, &repeated] {
        allowed(key, "GET", "/photos/cat", "").await?;
        refused(key, "PUT", "/photos/cat", "").await?;
    }

    // A rotation grants a second account, and then revokes the first.
    let rotated = driver.grant("ba-1-1", "photos", "readwrite").await?;
    allowed(&writer, "GET", "/photos/cat", "").await?;
    if admin.kind() == StoreKind::Garage {
        // Two replicas that grant at once leave two keys of one name.
        admin.garage("CreateKey", json!({"name": "ba-1"})).await?;
    }
    for account in ["ba-1", "ba-1", "ba-never"] {
        driver.revoke_from(account, "photos").await?;
    }
    // An account and a bucket that the store never had may be alive in another store.
    let elsewhere = driver.revoke_from("ba-never", "films").await;
    let elsewhere = elsewhere.expect_err("it counts as revoked");
    assert_eq!(elsewhere.code(), Code::FailedPrecondition, "{elsewhere}");
    ended(&writer, "photos").await?;
    allowed(&rotated, "GET", "/photos/cat", "").await?;

    // The driver does not hand out a key that it remembers, once another replica has revoked it.
    restarted.revoke("ba-2").await?;
    for key in [&reader, &repeated] {
        ended(key, "photos").await?;
    }
    restarted.grant("ba-2", "photos", "readonly").await?;
    let again = driver.grant("ba-2", "photos", "readonly").await?;
    allowed(&again, "GET", "/photos/cat", "").await?;

    let importer = driver.grant("ba-3", "archive", "readwrite").await?;
    allowed(&importer, "GET", "/archive/tax", "").await?;
    for (key, bucket, object) in [(&rotated, "photos", "cat"), (&importer, "archive", "tax")] {
        let full = driver.delete(bucket).await.expect_err("it was deleted");
        assert!(full.message().contains("BucketNotEmpty"), "{full}");
        allowed(key, "DELETE", &format!("/{bucket}/{object}"), "").await?;
    }
    for account in ["ba-1-1", "ba-2", "ba-3"] {
        driver.revoke(account).await?;
    }
    for bucket in ["photos", "archive", "photos", UNMARKED] {
        driver.delete(bucket).await?;
    }
    assert_eq!(inventory(admin).await?, [""; 0]);
    let keys = [
        admin, &writer, &reader, &repeated, &rotated, &again, &importer,
    ];
    let mut secrets = Vec::from(keys.map(|key| key.secret.clone()));
    if admin.kind() == StoreKind::Garage {
        secrets.push(admin.admin_token.clone());
        let listed = admin.garage("ListKeys", Value::Null).await?;
        for key in listed.as_array().into_iter().flatten() {
            let id = key["id"].as_str().unwrap_or_default();
            let call = format!("GetKeyInfo?id={id}&showSecretKey=true");
            let mut info = admin.garage(&call, Value::Null).await?;
            secrets.push(serde_json::from_value(info["secretAccessKey"].take())?);
        }
    }
    let logs = driver.process.logs() + &restarted.process.logs();
    assert!(!secrets.iter().any(|secret| logs.contains(secret)));
    Ok(())
}

/// The lines of `check` for the attempts that the store did not refuse.
fn unrefused(printed: &str) -> Vec<&str> {
    let is_it = |line: &&str| {
        ["FAIL ", "ERROR ", "note "]
            .iter()
            .any(|it| line.starts_with(it))
    };
    printed.lines().filter(is_it).collect()
}

#[tokio::test]
async fn minio_gets_no_grants_and_check_goes_by_what_it_does() -> Result<()> {
    let store = ObjectStore::of(StoreKind::Minio).await?;
    let driver = Driver::start(store.admin()).await?;
    driver.create("photos").await?;
    let refusal = driver.refusal("ba-1", "photos", "readwrite").await;
    assert!(
        refusal.message().contains("without its secret key"),
        "{refusal}"
    );

    // The store claims a later release, so keys may list uploads. It also plays an older flaw.
    let rule = |call: &Call| match call.request.uri().path() {
        "/minio/admin/v3/info" => {
            let info = json!({"servers": [{"version": "2025-06-13T11:33:47Z"}]});
            Answer::Reply(200, info.to_string())
        }
        "/minio/admin/v3/import-iam" => Answer::Reply(400, "{}".into()),
        _ => Answer::Forward,
    };
    let (_, printed) = check(&proxy::before(store.admin(), rule).await?).await?;
    let expected = [
        "FAIL  list another bucket's unfinished uploads: allowed",
        MINIO_FLAWS[0],
        MINIO_FLAWS[1],
        "FAIL  import users and policies: allowed",
    ];
    assert_eq!(unrefused(&printed), expected, "{printed}");
    Ok(())
}

#[tokio::test]
async fn a_wrong_backend_is_named_once_garage_is_up() -> Result<()> {
    let store = ObjectStore::of(StoreKind::Garage).await?;
    let relay = Relay::start(Ipv4Addr::LOCALHOST, store.admin().port()).await?;
    relay.set_up(false);
    let driver = command(&store.admin().via(relay.address().port()))?
        .env("COSI_DRIVER_BACKEND", "minio")
        .env("FLOTILLA_TRUSTED_TENANTS", "true");
    let driver = Driver::launch(driver, store.admin()).await?;
    relay.set_up(true);
    driver
        .process
        .wait_for_log("needs MinIO's admin API")
        .await
        .map(drop)
}

async fn multipart(writer: &S3Key, reader: &S3Key) -> Result<()> {
    refused(reader, "POST", "/photos/film?uploads=", "").await?;
    let upload = begin_upload(writer, "/photos/film").await?;
    allowed(writer, "PUT", &format!("{upload}&partNumber=1"), "a draft").await?;
    refused(reader, "DELETE", &upload, "").await?;
    let lists = async |expected: &[&str]| {
        const PATH: &str = "/photos?uploads=";
        // This MinIO would list the uploads of every bucket.
        if reader.kind() == StoreKind::Minio {
            return refused(reader, "GET", PATH, "").await;
        }
        assert_eq!(
            values(&allowed(reader, "GET", PATH, "").await?, "Key"),
            expected
        );
        Ok(())
    };
    lists(&["film"]).await?;
    allowed(writer, "DELETE", &upload, "").await?;
    lists(&[]).await?;
    if writer.kind() == StoreKind::Minio {
        assert_eq!(writer.request("GET", &upload, "").await?.0, 404);
    }

    let upload = begin_upload(writer, "/photos/film").await?;
    allowed(writer, "PUT", &format!("{upload}&partNumber=1"), "a film").await?;
    let etag = values(&allowed(writer, "GET", &upload, "").await?, "ETag").concat();
    let parts = format!(
        "<CompleteMultipartUpload><Part><PartNumber>1</PartNumber><ETag>{etag}</ETag></Part></CompleteMultipartUpload>"
    );
    allowed(writer, "POST", &upload, &parts).await?;
    assert_eq!(allowed(reader, "GET", "/photos/film", "").await?, "a film");
    allowed(writer, "DELETE", "/photos/film", "")
        .await
        .map(drop)
}

/// Both keys are for the bucket `photos`. The bucket `archive` has the object `tax`.
async fn stays_in_its_bucket(key: &S3Key, writer: &S3Key) -> Result<()> {
    for (method, path) in [
        ("GET", "/archive"),
        ("GET", "/archive?uploads="),
        ("GET", "/archive/tax"),
        ("HEAD", "/archive/tax"),
        ("PUT", "/archive/tax"),
        ("POST", "/archive/tax?uploads="),
        ("DELETE", "/archive/tax"),
        ("DELETE", "/archive?lifecycle="),
        ("DELETE", "/archive"),
        ("DELETE", "/photos"),
        ("PUT", "/photos2"),
    ] {
        refused(key, method, path, "").await?;
    }
    let listed = allowed(key, "GET", "/", "").await?;
    assert_eq!(values(&listed, "Name"), ["photos"]);

    let upload = begin_upload(writer, "/photos/copy").await?;
    let part = format!("{upload}&partNumber=1");
    for (method, path, source) in [
        ("PUT", "/photos/copy", "archive/tax"),
        ("PUT", &part, "archive/tax"),
        ("PUT", "/photos/copy", "photos/../archive/tax"),
        ("PUT", &part, "photos/../archive/tax"),
        ("PUT", "/archive/copy", "photos/cat"),
        ("GET", "/photos/../archive/tax", ""),
    ] {
        let header = [("x-amz-copy-source", source)];
        let headers = &header[..usize::from(!source.is_empty())];
        let (status, reply) = key.send_with(method, path, headers, "").await?;
        let is_missing = [path, source].concat().contains("..") && matches!(status, 400 | 404);
        ensure!(
            status == 403 || is_missing,
            "{path} from {source}: {status} {reply}"
        );
    }
    allowed(writer, "DELETE", &upload, "").await?;

    match key.kind() {
        // MinIO allows a key to make further ones, unless its policy denies that.
        StoreKind::Minio => {
            let new = json!({"accessKey": crypto::random_text(20)?, "secretKey": key.secret});
            let body = crypto::encrypt(&key.secret, new.to_string().into())?;
            let path = "/minio/admin/v3/add-service-account";
            assert_eq!(key.send_with("PUT", path, &[], body).await?.0, 403);
            refused(key, "GET", "/minio/admin/v3/list-canned-policies", "").await
        }
        _ => {
            let info = format!("GetKeyInfo?id={}", key.id);
            let info = key.garage(&info, Value::Null).await?;
            assert_eq!(info["buckets"][0]["permissions"]["owner"], false);
            Ok(())
        }
    }
}

async fn wrong_settings(admin: &S3Key) -> Result<()> {
    let s3_url = format!("http://127.0.0.1:{}", admin.port());
    let backend = |name| ("COSI_DRIVER_BACKEND", name);
    let iam = (vec![backend("iam")], "--backend=iam needs the IAM API");
    let minio = (vec![backend("minio")], "needs MinIO's admin API");
    let token = ("GARAGE_ADMIN_TOKEN", "not-the-secret");
    let garage = vec![backend("garage"), ("GARAGE_ADMIN_URL", &s3_url), token];
    let mut cases = vec![(garage, "needs the admin API of Garage 2")];
    let wrong_key = vec![("AWS_SECRET_ACCESS_KEY", "not-the-secret")];
    let credentials = "Check the driver's credentials";
    cases.extend(match admin.kind() {
        StoreKind::Garage => vec![
            iam,
            minio,
            (vec![token], credentials),
            (
                vec![("AWS_REGION", "garage")],
                "Garage's region is us-east-1",
            ),
            (vec![("GARAGE_ADMIN_URL", "garage:3903")], "not of the form"),
        ],
        StoreKind::Minio => vec![
            iam,
            (wrong_key, credentials),
            (vec![("COSI_IAM_USER_PATH", "/cosi/")], "need --backend=iam"),
        ],
        _ => vec![minio, (wrong_key, credentials)],
    });
    for (variables, expected) in cases {
        for (argument, code) in [("--endpoint=tcp://127.0.0.1:0", 1), ("check", 2)] {
            let driver = command(admin)?.arg(argument);
            let driver = (variables.iter()).fold(driver, |it, (name, value)| it.env(name, value));
            let output = driver.output().await?;
            assert_eq!(output.status.code(), Some(code), "{output:?}");
            assert!(output.stderr.contains(expected), "{expected}: {output:?}");
            assert!(!output.stderr.contains("not-the-secret"), "{output:?}");
        }
    }
    Ok(())
}
