//! An API server that fails, and a driver that answers nonsense.

use anyhow::Result;
use serde_json::json;
use testbed::{Proxy, Verdict, eventually};

use crate::other_driver::{Method::*, *};
use crate::support::*;

async fn behind_proxy(name: &str) -> Result<(Scene, Proxy)> {
    let mut scene = Scene::prepare(name).await?;
    let proxy = Proxy::start(&scene.world.sidecar_kubeconfig).await?;
    scene.sidecar = Some(
        scene
            .sidecar_command()?
            .env("KUBECONFIG", proxy.kubeconfig())
            .spawn()?,
    );
    Ok((scene, proxy))
}

#[tokio::test]
async fn a_complete_secret_only_needs_its_status() -> Result<()> {
    for (name, numbers_accounts) in [("finish-named", false), ("finish-numbered", true)] {
        let (mut scene, proxy) = behind_proxy(name).await?;
        scene.driver.state().numbers_accounts = numbers_accounts;
        proxy.set_rule(|request| {
            if request.path().ends_with("/bucketaccesses/a/status") {
                Verdict::Hang
            } else {
                Verdict::Forward
            }
        });
        scene.ready_claim("c").await?;
        scene.access("a", "c").await?;
        scene.only_key("a").await?;
        scene.start_sidecar()?;
        scene.granted("a").await?;
        assert_eq!(scene.driver.history(), [Create, Grant]);
    }
    Ok(())
}

#[tokio::test]
async fn a_secret_that_cannot_be_deleted_is_tried_again_after_one_revoke() -> Result<()> {
    let (scene, proxy) = behind_proxy("undeletable").await?;
    scene.provision().await?;
    proxy.set_rule(|request| {
        if request.method == "DELETE" {
            Verdict::Status(500)
        } else {
            Verdict::Forward
        }
    });
    scene.delete("BucketAccess", "a").await?;
    scene.stuck("BucketAccess", "a", "could not delete").await?;
    assert!(scene.driver.live_keys().is_empty());
    scene.get("Secret", "a").await?;
    proxy.clear_rule();
    scene.gone("BucketAccess", "a").await?;
    assert!(scene.get("Secret", "a").await.is_err());
    assert_eq!(scene.driver.history(), [Create, Grant, Revoke]);
    Ok(())
}

#[tokio::test]
async fn an_edit_during_a_call_does_not_lose_its_outcome() -> Result<()> {
    let (scene, proxy) = behind_proxy("edited-meanwhile").await?;
    scene.ready_claim("c").await?;
    // Each write of a Bucket fails at first, as if an admin had edited it just before.
    let mut has_failed = false;
    proxy.set_rule(move |request| {
        let is_record = request.method == "PUT" && request.path().contains("/buckets/");
        has_failed ^= is_record;
        match is_record && has_failed {
            true => Verdict::Status(409),
            false => Verdict::Forward,
        }
    });
    scene
        .driver
        .answer(Grant, 1, Reply::Refuse(FAILED_PRECONDITION));
    scene.access("a", "c").await?;
    scene.granted("a").await?;
    scene.remove("BucketAccess", "a").await?;
    // Some drivers fail for good when asked to revoke an account that they do not have.
    assert_eq!(scene.driver.history(), [Create, Grant, Grant, Revoke]);
    Ok(())
}

/// Runs whole lives side by side: create, grant, rotate, delete. In life N, write N meets the fault.
/// Races change how many writes a life has, so lives are added until one ends before its fault.
async fn fail_each_write(name: &str, numbers_accounts: bool, fault: Verdict) -> Result<()> {
    const LIVES: usize = 100;
    let life = |number: usize| format!("life{number:02}");
    let (scene, proxy) = behind_proxy(name).await?;
    scene.driver.state().numbers_accounts = numbers_accounts;
    scene
        .annotate(
            "BucketAccessClass",
            name,
            json!({"flotilla/rotate-grace": "0s"}),
        )
        .await?;
    let writes = std::sync::Arc::new(std::sync::Mutex::new([0; LIVES]));
    let counted = writes.clone();
    proxy.set_rule(move |request| {
        let content = format!("{} {}", request.uri, String::from_utf8_lossy(&request.body));
        let number = (0..LIVES).find(|number| content.contains(&life(*number)));
        let Some(number) =
            number.filter(|_| request.is_write() && !request.path().ends_with("/events"))
        else {
            return Verdict::Forward;
        };
        let count = &mut counted.lock().unwrap()[number];
        *count += 1;
        if *count == number {
            fault.clone()
        } else {
            Verdict::Forward
        }
    });
    let first_spared = std::cell::Cell::new(None);
    let live = async |number| {
        let name = life(number);
        let bucket = scene.ready_claim(&name).await?;
        let keys = || {
            let state = scene.driver.state();
            let grants = state
                .calls
                .iter()
                .filter(|call| call.method == Grant)
                .zip(1..);
            let issued = grants
                .filter(|(call, _)| call.bucket == bucket)
                .map(|(_, number)| format!("{SECRET_PREFIX}{number}"));
            issued
                .filter(|key| state.keys.contains_key(key))
                .collect::<Vec<_>>()
        };
        let settled_without = async |old: &str| {
            eventually(
                &format!("{name} has one key, and that in its Secret"),
                async || {
                    let key = scene.key(&name).await?;
                    anyhow::ensure!(
                        key != old && keys() == [key.clone()],
                        "the Secret has {key} and the driver {:?}",
                        keys()
                    );
                    Ok(key)
                },
            )
            .await
        };
        scene.access(&name, &name).await?;
        scene.granted(&name).await?;
        let first = settled_without("").await?;
        scene
            .annotate("BucketAccess", &name, json!({"flotilla/rotate": "1"}))
            .await?;
        settled_without(&first).await?;
        scene.delete("BucketClaim", &name).await?;
        scene.gone("Bucket", &bucket).await?;
        scene.gone("Secret", &name).await?;
        if writes.lock().unwrap()[number] < number {
            first_spared.set(first_spared.get().or(Some(number)));
        }
        anyhow::Ok(())
    };
    use futures::{StreamExt, TryStreamExt};
    futures::stream::iter(1..LIVES)
        .take_while(|_| std::future::ready(first_spared.get().is_none()))
        .map(live)
        .buffer_unordered(4)
        .try_collect::<()>()
        .await?;
    assert_eq!(
        (
            scene.driver.live_keys().len(),
            scene.driver.state().buckets.len()
        ),
        (0, 0)
    );
    let spared = first_spared.get();
    assert!(
        spared > Some(15),
        "the first life without a fault: {spared:?}"
    );
    scene.ensure_no_leak().await
}

#[tokio::test]
async fn no_refused_write_leaks_or_loses_a_key() -> Result<()> {
    fail_each_write("refused-named", false, Verdict::Status(500)).await?;
    fail_each_write("refused-numbered", true, Verdict::Status(500)).await
}

#[tokio::test]
async fn no_lost_answer_leaks_or_loses_a_key() -> Result<()> {
    fail_each_write("unanswered-named", false, Verdict::LoseAnswer).await?;
    fail_each_write("unanswered-numbered", true, Verdict::LoseAnswer).await
}

#[tokio::test]
async fn a_malformed_reply_is_an_error_on_the_object() -> Result<()> {
    let scene = Scene::start("malformed").await?;
    scene.ready_claim("c").await?;
    let replies: [(&[u8], _); 4] = [
        (b"", "has no account_id"),
        (b"\x0a\x7fshort", "could not grant access"),
        (b"\x0a\x02\xff\xfe", "could not grant access"),
        (&vec![0; 5 << 20], "could not grant access"),
    ];
    for (reply, expected) in replies {
        scene.driver.always(Grant, Reply::Raw(reply.into()));
        scene.access("a", "c").await?;
        scene.stuck("BucketAccess", "a", expected).await?;
        scene.remove("BucketAccess", "a").await?;
        assert!(scene.driver.live_keys().is_empty());
    }
    scene.driver.always(Create, Reply::Raw(Vec::new()));
    scene.claim("d").await?;
    scene.stuck("BucketClaim", "d", "has no bucket_id").await?;
    scene.driver.behave();
    scene.ready("d").await.map(drop)
}

#[tokio::test]
async fn a_restart_writes_nothing_for_settled_objects() -> Result<()> {
    let mut scene = Scene::prepare("settled").await?;
    scene
        .patch(
            "BucketAccessClass",
            "settled",
            json!({"parameters": {"a": "b"}}),
        )
        .await?;
    scene.start_sidecar()?;
    scene.provision().await?;
    let (proxy, port) = (
        Proxy::start(&scene.world.sidecar_kubeconfig).await?,
        testbed::free_port()?,
    );
    scene
        .until("BucketAccess", "a", |access| {
            annotation(access, "last-error").is_empty()
        })
        .await?;
    scene.sidecar = None;
    let command = scene
        .sidecar_command()?
        .env("KUBECONFIG", proxy.kubeconfig());
    scene.sidecar = Some(
        command
            .arg(format!("--metrics-bind-address=127.0.0.1:{port}"))
            .spawn()?,
    );
    eventually("everything has been reconciled", async || {
        let (_, metrics) = testbed::http_get(port, "/metrics").await?;
        let value = |series: String| {
            metrics
                .lines()
                .find_map(|line| line.strip_prefix(&series))
                .map(str::trim)
        };
        for kind in ["bucket", "bucketaccess"] {
            let done = value(format!(
                "controller_runtime_reconcile_total{{controller=\"{kind}\",result=\"success\"}}"
            ));
            let waiting = value(format!(
                "workqueue_depth{{controller=\"{kind}\",name=\"{kind}\"}}"
            ));
            let running = value(format!(
                "controller_runtime_active_workers{{controller=\"{kind}\"}}"
            ));
            let is_idle = [waiting, running] == [Some("0"); 2];
            anyhow::ensure!(
                is_idle && done.is_some_and(|done| done != "0"),
                "{kind}: {done:?}, {running:?}, {waiting:?}"
            );
        }
        Ok(())
    })
    .await?;
    let mut writes = proxy.requests();
    writes.retain(|request| {
        request.is_write() && !request.path().ends_with("selfsubjectaccessreviews")
    });
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(scene.driver.history(), [Create, Grant]);
    Ok(())
}
