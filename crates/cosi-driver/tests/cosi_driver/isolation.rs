//! The probe, `--trusted-tenants` and `check`.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
};

use anyhow::{Result, ensure};
use testbed::{ObjectStore, Signal, eventually};
use tonic::Code;

use crate::{
    proxy::{self, Answer, Call},
    support::*,
};

/// What later versions of SeaweedFS do.
fn refuse_copies(call: &Call) -> Answer {
    match call.crosses_buckets() {
        _ if call.goes_through_parent() => Answer::s3_error(400, "InvalidRequest"),
        Some(true) => Answer::s3_error(403, "AccessDenied"),
        _ => Answer::Forward,
    }
}

#[tokio::test]
async fn a_store_that_lets_keys_copy_gets_revokes_and_deletes_but_no_grants() -> Result<()> {
    let store = ObjectStore::start_with_defaults().await?;
    let admin = store.admin();
    let trusting = Driver::trusting(admin).await?;
    trusting.create("photos").await?;
    let key = trusting.grant("ba-1", "photos", "readwrite").await?;

    let driver = Driver::start(admin).await?;
    for account in ["ba-1", "ba-2"] {
        let refusal = driver.refusal(account, "photos", "readonly").await;
        assert_eq!(refusal.code(), Code::FailedPrecondition);
        for part in ["CopyObject", "--trusted-tenants"] {
            assert!(refusal.message().contains(part), "{refusal}");
        }
    }
    allowed(&key, "GET", "/photos", "").await?;
    driver.revoke("ba-1").await?;
    ended(&key, "photos").await?;
    driver.delete("photos").await?;

    let (code, printed) = check(admin).await?;
    for line in [
        "ok    read another bucket's object: refused",
        "FAIL  copy another bucket's object with CopyObject: allowed",
        "FAIL  copy another bucket's object with UploadPartCopy: allowed",
        "ok    set its bucket's policy: refused",
        "ok    set its bucket's policy with a prefix in the query: refused",
    ] {
        assert!(printed.lines().any(|it| it == line), "{printed}");
    }
    assert_eq!(code, Some(1));
    assert_eq!(inventory(admin).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn keys_are_granted_only_once_the_store_has_refused_every_attempt() -> Result<()> {
    let store = ObjectStore::start().await?;
    allowed(store.admin(), "PUT", "/photos", "").await?;
    type Rule = fn(&Call) -> Answer;
    let cases: [(Rule, i32, &str); 6] = [
        (
            |call| match call.goes_through_parent() {
                true => Answer::Forward,
                false => refuse_copies(call),
            },
            1,
            "another bucket's object through ../",
        ),
        (
            |call| match call.request.uri().query() {
                Some(query) if query.contains("partNumber") && !call.goes_through_parent() => {
                    Answer::Forward
                }
                _ => refuse_copies(call),
            },
            1,
            "lets a key copy another bucket's object with UploadPartCopy.",
        ),
        (
            |call| match call.request.uri().query() {
                Some(query) if query.starts_with("cors") => Answer::Reply(200, String::new()),
                _ => refuse_copies(call),
            },
            1,
            "lets a key set its bucket's CORS rules.",
        ),
        (
            |call| match call.crosses_buckets() {
                Some(true) => Answer::s3_error(403, "InvalidAccessKeyId"),
                _ => refuse_copies(call),
            },
            2,
            "cannot tell whether the store isolates tenants: CopyObject",
        ),
        (
            |call| match call.crosses_buckets() {
                Some(_) => Answer::s3_error(403, "AccessDenied"),
                None => Answer::Forward,
            },
            2,
            "a new key fails in its own bucket: CopyObject",
        ),
        (
            |call| match call.field("Action") {
                "CreateAccessKey" => Answer::iam_error(500, "ServiceFailure"),
                _ => Answer::Forward,
            },
            2,
            "cannot tell whether the store isolates tenants: CreateAccessKey",
        ),
    ];
    for (rule, expected_code, expected) in cases {
        let admin = proxy::before(store.admin(), rule).await?;
        let driver = Driver::start(&admin).await?;
        let refusal = driver.refusal("ba-1", "photos", "readwrite").await;
        assert!(refusal.message().contains(expected), "{refusal}");
        let (code, printed) = check(&admin).await?;
        assert_eq!(code, Some(expected_code), "{printed}");
        assert_eq!(inventory(&admin).await?, ["photos"], "{expected}");
    }

    // This store refuses S3 at first, so a probe can neither run nor clean up. Later it isolates tenants.
    let (is_up, probes) = (
        Arc::new(AtomicBool::new(false)),
        Arc::new(AtomicUsize::new(0)),
    );
    let (seen_up, counted) = (is_up.clone(), probes.clone());
    let rule = move |call: &Call| {
        if !seen_up.load(SeqCst) && call.field("Action").is_empty() {
            return Answer::s3_error(400, "Maintenance");
        }
        let is_probe =
            call.field("Action") == "CreateUser" && call.field("UserName").ends_with("-reader");
        counted.fetch_add(is_probe.into(), SeqCst);
        refuse_copies(call)
    };
    let admin = proxy::before(store.admin(), rule).await?;
    let driver = Driver::start(&admin).await?;
    driver.refusal("ba-1", "photos", "readwrite").await;
    is_up.store(true, SeqCst);
    let grant = async |account| Ok(driver.grant(account, "photos", "readwrite").await?);
    eventually("a key is granted", async || grant("ba-1").await).await?;
    allowed(&grant("ba-2").await?, "PUT", "/photos/cat", "").await?;
    assert_eq!(probes.load(SeqCst), 1);
    let (code, printed) = check(&admin).await?;
    assert_eq!(code, Some(0), "{printed}");
    assert_eq!(
        inventory(&admin).await?,
        ["photos", "ba-1", "ba-2", "ba-1", "ba-2"]
    );
    Ok(())
}

#[tokio::test]
async fn an_interrupted_probe_is_cleaned_up() -> Result<()> {
    let store = ObjectStore::start().await?;
    let (stall, mut stalled) = tokio::sync::mpsc::unbounded_channel();
    let rule = move |call: &Call| match call.crosses_buckets() {
        Some(true) if stall.send(()).is_ok() => Answer::Never,
        _ => Answer::Forward,
    };
    let admin = proxy::before(store.admin(), rule).await?;
    let mut interrupt = async |argument: &str, signal| {
        let process = command(&admin)?.arg(argument).spawn()?;
        eventually("the probe tries a copy", async || Ok(stalled.try_recv()?)).await?;
        process.signal(signal)?;
        anyhow::Ok(process.wait().await?.code())
    };
    let serve = "--endpoint=tcp://127.0.0.1:0";
    assert_eq!(interrupt(serve, Signal::SIGTERM).await?, Some(0));
    assert_eq!(interrupt("check", Signal::SIGINT).await?, Some(2));
    assert_eq!(inventory(&admin).await?, [""; 0]);

    // A young probe may be another replica's, so only the old one goes.
    interrupt(serve, Signal::SIGKILL).await?;
    let young = inventory(&admin).await?;
    assert_eq!(young.len(), 6, "{young:?}");
    iam(
        &admin,
        "CreateUser",
        &[("UserName", "ba-probe-1700000000-0f")],
    )
    .await?;
    for path in ["", "/probe"] {
        let path = format!("/flotilla-probe-1700000000-0f-own{path}");
        allowed(&admin, "PUT", &path, "").await?;
    }
    let driver = Driver::trusting(&admin).await?;
    driver.process.wait_for_log("up to date").await?;
    let left = inventory(&admin).await?;
    ensure!(left == young, "{left:?} are left in place of {young:?}");
    Ok(())
}
