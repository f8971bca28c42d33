//! Lost replies, crashes, stale caches and outages.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::json;
use testbed::{Verdict, eventually, scan};

use crate::support::*;

#[tokio::test]
async fn every_call_may_fail_once_and_every_write_may_lose_its_reply() -> Result<()> {
    let lab = Lab::new("flaky").await?;
    lab.hook("notify", "ReadOnly", 0).await?;
    let (mut refused, mut lost) = (HashSet::new(), HashSet::new());
    let (injected, mut faults) = tokio::sync::mpsc::unbounded_channel();
    lab.proxy.set_rule(move |request| {
        let body = String::from_utf8_lossy(&request.body);
        let kinds = ["scanner", "parser", "read-only-hook"]
            .map(|kind| body.contains(&format!("job-type\":\"{kind}")));
        let call = format!("{} {} {kinds:?}", request.method, request.path());
        if request.is_watch() || !request.path().contains("/namespaces/flaky/") {
            Verdict::Forward
        } else if refused.insert(call.clone()) {
            let _ = injected.send(());
            Verdict::Status(500)
        } else if request.is_write() && lost.insert(call) {
            let _ = injected.send(());
            Verdict::LoseAnswer
        } else {
            Verdict::Forward
        }
    });
    let _operator = lab.start()?;
    lab.scan("web", json!({})).await?;
    // A change to the Scan cuts short a backoff that would grow with every fault.
    let nudge = async {
        for count in 0.. {
            faults.recv().await;
            let annotations = json!({"nudge": count.to_string()});
            lab.patch(
                "scans/web",
                json!({"metadata": {"annotations": annotations}}),
            )
            .await?;
        }
        anyhow::bail!("the faults never end")
    };
    let finish = async {
        lab.pass(&["scan-web", "parse-web", "notify-web"]).await?;
        lab.done("web").await
    };
    tokio::select! { failed = nudge => failed, done = finish => done }?;
    assert_eq!(lab.jobs().await?.len(), 3);
    let bindings = lab
        .cluster
        .get("/apis/rbac.authorization.k8s.io/v1/namespaces/flaky/rolebindings")
        .await?;
    assert_eq!(items(bindings).len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_crash_between_a_job_and_its_status_makes_no_second_job() -> Result<()> {
    let lab = Lab::new("crash").await?;
    lab.hook("notify", "ReadOnly", 0).await?;
    lab.scan("web", json!({})).await?;
    for (stem, next_state) in [
        ("scan-web", "\"Scanning\""),
        ("parse-web", "\"Parsing\""),
        ("notify-web", "\"InProgress\""),
    ] {
        lab.proxy.set_rule(move |request| {
            match String::from_utf8_lossy(&request.body).contains(next_state) {
                true => Verdict::Hang,
                false => Verdict::Forward,
            }
        });
        let operator = lab.start()?;
        lab.job(stem).await?;
        drop(operator);
        lab.pass(&[stem]).await?;
    }
    lab.proxy.clear_rule();
    let _operator = lab.start()?;
    lab.done("web").await?;
    assert_eq!(lab.jobs().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_crash_at_either_write_of_a_retry_runs_the_parser_once_more() -> Result<()> {
    let lab = Lab::new("retry-crash").await?;
    let mut operator = lab.start()?;
    lab.scan("web", json!({})).await?;
    lab.pass(&["scan-web", "parse-web"]).await?;
    lab.done("web").await?;
    for (write, jobs) in [("\"ScanCompleted\"", 3), ("\"flotilla/retry\":null", 4)] {
        let (reached, mut hangs) = tokio::sync::mpsc::unbounded_channel();
        lab.proxy.set_rule(move |request| {
            match String::from_utf8_lossy(&request.body).contains(write) {
                true => reached.send(()).map_or(Verdict::Cut, |()| Verdict::Hang),
                false => Verdict::Forward,
            }
        });
        lab.annotate("scans/web", "flotilla/retry", "parser")
            .await?;
        tokio::time::timeout(testbed::PATIENCE, hangs.recv()).await?;
        drop(operator);
        lab.proxy.clear_rule();
        operator = lab.start()?;
        lab.pass(&["parse-web"]).await?;
        let scan = lab.done("web").await?;
        assert!(scan["metadata"]["annotations"]["flotilla/retry"].is_null());
        let requests = lab.proxy.requests().into_iter();
        let created = requests.filter(|it| it.method == "POST" && it.path().ends_with("/jobs"));
        assert_eq!(created.count(), jobs);
    }
    Ok(())
}

#[tokio::test]
async fn a_job_that_is_deleted_before_its_status_is_stored_is_not_made_again() -> Result<()> {
    let lab = Lab::new("unrecorded").await?;
    lab.hook("notify", "ReadOnly", 0).await?;
    for (name, earlier, stem, next_state) in [
        ("a", &[][..], "scan-a", "\"Scanning\""),
        ("b", &["scan-b"], "parse-b", "\"Parsing\""),
        ("c", &["scan-c", "parse-c"], "notify-c", "\"InProgress\""),
    ] {
        lab.proxy.set_rule(move |request| {
            match String::from_utf8_lossy(&request.body).contains(next_state) {
                true => Verdict::Hang,
                false => Verdict::Forward,
            }
        });
        let operator = lab.start()?;
        lab.scan(name, json!({})).await?;
        lab.pass(earlier).await?;
        let job = scan::job_path(&lab.job(stem).await?);
        drop(operator);
        lab.cluster
            .delete(&format!("{job}?propagationPolicy=Background"))
            .await?;
        lab.proxy.clear_rule();
        let _operator = lab.start()?;
        lab.errored(name, "was deleted before it finished").await?;
        lab.gone(&job).await?;
    }
    let requests = lab.proxy.requests().into_iter();
    let created = requests.filter(|it| it.method == "POST" && it.path().ends_with("/jobs"));
    assert_eq!(created.count(), 6);
    Ok(())
}

#[tokio::test]
async fn a_job_cache_that_hears_nothing_causes_no_second_job_and_no_failure() -> Result<()> {
    let lab = Lab::new("stale").await?;
    let mut conflicts = HashSet::new();
    lab.proxy.set_rule(move |request| {
        let state = serde_json::from_slice::<serde_json::Value>(&request.body).unwrap_or_default()
            ["status"]["state"]
            .to_string();
        match request.path() {
            path if path.ends_with("/jobs") && request.is_watch() => Verdict::Hang,
            _ if ["\"Scanning\"", "\"Parsing\""].contains(&state.as_str())
                && conflicts.insert(state) =>
            {
                Verdict::Status(409)
            }
            _ => Verdict::Forward,
        }
    });
    let _operator = lab.start()?;
    lab.scan("web", json!({})).await?;
    lab.pass(&["scan-web", "parse-web"]).await?;
    lab.done("web").await?;
    assert_eq!(lab.jobs().await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn counters_rise_once_for_each_stored_transition() -> Result<()> {
    let lab = Lab::new("counters").await?;
    let mut refuse = false;
    lab.proxy.set_rule(move |request| {
        refuse ^= request.path().ends_with("/status");
        if refuse && request.path().ends_with("/status") {
            Verdict::Status(500)
        } else {
            Verdict::Forward
        }
    });
    let _operator = lab.start()?;
    lab.scan("good", json!({})).await?;
    lab.pass(&["scan-good", "parse-good"]).await?;
    lab.done("good").await?;
    lab.scan("bad", json!({})).await?;
    lab.end(&lab.job("scan-bad").await?, Some("DeadlineExceeded"))
        .await?;
    lab.errored("bad", "").await?;
    for (name, count) in [("errored", 1), ("done", 1), ("started", 2)] {
        lab.metric(&format!(
            "securecodebox_scans_{name}_count{{scan_type=\"probe\"}} {count}"
        ))
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn jobs_go_by_the_owners_uid_which_adopts_upstreams() -> Result<()> {
    let lab = Lab::new("adopt").await?;
    let upstream_job = async |name: &str, scan: &str, uid: &serde_json::Value| {
        let owner = json!({"apiVersion": "execution.securecodebox.io/v1", "kind": "Scan", "name": scan, "uid": uid, "controller": true});
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "scanner", "image": "localhost/scanner"}]});
        let metadata = json!({"name": name, "labels": {"securecodebox.io/job-type": "scanner"}, "ownerReferences": [owner]});
        lab.cluster
            .post(
                "/apis/batch/v1/namespaces/adopt/jobs",
                &json!({"metadata": metadata, "spec": {"template": {"spec": pod}}}),
            )
            .await
    };
    let adopted = lab.scan("adopted", json!({})).await?;
    upstream_job("scan-adopted-abcde", "adopted", &adopted["metadata"]["uid"]).await?;
    lab.end(
        &upstream_job("scan-again-abcde", "again", &json!("an-earlier-uid")).await?,
        None,
    )
    .await?;
    lab.scan("again", json!({})).await?;
    let operator = lab.start()?;
    assert_eq!(
        lab.state("adopted", "Scanning").await?["status"]["rawResultType"],
        "open-ports"
    );
    assert_ne!(name(&lab.job("scan-again").await?), "scan-again-abcde");
    assert_eq!(lab.jobs().await?.len(), 3);

    // Left alone, it would hold a slot of the queue for ever.
    drop(operator);
    let _operator = lab.operator()?.arg("--pending-timeout=0s").spawn()?;
    lab.errored("adopted", "ran no pod").await?;
    lab.gone("/apis/batch/v1/namespaces/adopt/jobs/scan-adopted-abcde")
        .await
}

#[tokio::test]
async fn an_outage_of_the_store_delays_each_step_says_so_and_loses_nothing() -> Result<()> {
    let lab = Lab::new("outage").await?;
    lab.relay.set_up(false);
    let _operator = lab.start()?;
    let created = lab.scan("web", json!({})).await?;
    lab.event("web", "could not use the S3 store").await?;
    assert!(lab.jobs().await?.is_empty());
    lab.relay.set_up(true);
    lab.pass(&["scan-web"]).await?;

    let first = lab.job("parse-web").await?;
    lab.relay.set_up(false);
    lab.end(&first, Some("BackoffLimitExceeded")).await?;
    lab.until(&scan::job_path(&first), |job| {
        job["metadata"]["annotations"]["flotilla/replace"] == "true"
    })
    .await?;
    lab.relay.set_up(true);
    lab.pass(&["parse-web"]).await?;
    lab.done("web").await?;

    lab.relay.set_up(false);
    lab.cluster.delete(&lab.path("scans/web")).await?;
    eventually("the deletion is retried", async || {
        let tries = lab
            .proxy
            .requests()
            .into_iter()
            .filter(|request| request.uri.contains("scan-uid"))
            .count();
        anyhow::ensure!(tries >= 2);
        Ok(())
    })
    .await?;
    assert_eq!(
        lab.get("scans/web").await?["metadata"]["finalizers"],
        json!([FINALIZER])
    );
    lab.relay.set_up(true);
    lab.gone(&lab.path("scans/web")).await?;
    assert_eq!(lab.stored(&created, "findings.json").await?, None);
    Ok(())
}
