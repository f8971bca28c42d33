//! A finished Scan goes on from its parser or its hooks, and hooks leave right counts.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::Verdict;

use crate::{cascades::follow_up, support::*};

const PARSED: &str = r#"[{"name": "a", "category": "old", "severity": "LOW"}]"#;
const RENAMED: &str = r#"[{"name": "a", "category": "new", "severity": "HIGH"}]"#;

/// Asks for a retry, and waits until the request has been taken.
async fn retry(lab: &Lab, from: &str) -> Result<Value> {
    lab.annotate("scans/web", "flotilla/retry", from).await?;
    let is_taken = |scan: &Value| scan["metadata"]["annotations"]["flotilla/retry"].is_null();
    lab.until(&lab.path("scans/web"), is_taken).await
}

#[tokio::test]
async fn a_scan_gets_past_a_failed_parser_and_failed_hooks_without_scanning_again() -> Result<()> {
    let lab = Lab::new("retries").await?;
    lab.hook("writer", "ReadAndWrite", 0).await?;
    lab.hook("chat", "ReadOnly", 0).await?;
    lab.annotate("scancompletionhooks/chat", "flotilla/deadline", "90s")
        .await?;
    let _operator = lab.start()?;
    let created = lab.scan("web", json!({})).await?;
    lab.pass(&["scan-web"]).await?;
    let (failure, stored) = (Some("BackoffLimitExceeded"), async || {
        lab.stored(&created, "findings.json").await
    });
    lab.end(&lab.job("parse-web").await?, failure).await?;
    lab.errored("web", "of the parser failed").await?;
    assert_eq!(retry(&lab, "hooks").await?["status"]["state"], "Errored");
    lab.event(
        "web",
        "RetryRefused: flotilla/retry: the Scan failed before it had findings",
    )
    .await?;

    // The writer changes the findings, and fails before it has changed their counts.
    retry(&lab, "parser").await?;
    let parser = lab.job("parse-web").await?;
    put_findings(&parser, PARSED).await?;
    lab.end(&parser, None).await?;
    let writer = lab.job("writer-web").await?;
    put_findings(&writer, RENAMED).await?;
    lab.end(&writer, failure).await?;
    let scan = lab.errored("web", "of hook writer failed").await?;
    assert_eq!(scan["status"]["findings"]["categories"], json!({"new": 1}));

    let status = retry(&lab, "hooks").await?["status"].take();
    assert_eq!(stored().await?.as_deref(), Some(PARSED));
    assert_eq!(status["findings"]["categories"], json!({"old": 1}));
    assert!(status["errorDescription"].is_null() && status["finishedAt"].is_null());
    // This time it merges its counts into the status, as secureCodeBox's SDK does.
    let writer = lab.job("writer-web").await?;
    put_findings(&writer, RENAMED).await?;
    let counts = json!({"count": 1, "categories": {"new": 1}, "severities": {"low": 0, "high": 1}});
    lab.patch("scans/web/status", json!({"status": {"findings": counts}}))
        .await?;
    lab.end(&writer, None).await?;
    let chat = lab.job("chat-web").await?;
    let seen_by_chat = lab.get("scans/web").await?["status"]["findings"].take();
    assert_eq!(seen_by_chat["categories"], json!({"new": 1}));
    assert_eq!(chat["spec"]["activeDeadlineSeconds"], 90);
    lab.end(&chat, Some("DeadlineExceeded")).await?;
    lab.errored("web", "flotilla/deadline on its definition")
        .await?;
    let shown = lab.findings("web").await?;
    assert!(shown.stdout.contains("HIGH"), "{shown:?}");

    retry(&lab, "hooks").await?;
    lab.pass(&["chat-web"]).await?;
    assert_eq!(
        hook_states(&lab.done("web").await?),
        "writer=Completed chat=Completed"
    );
    assert_eq!(stored().await?.as_deref(), Some(RENAMED));
    assert_eq!(lab.files(&created).await?, ["findings.json", "ports.xml"]);

    // A parser that uploads nothing does not succeed with the findings of the one before.
    retry(&lab, "parser").await?;
    lab.end(&lab.job("parse-web").await?, None).await?;
    lab.errored("web", "uploaded no findings").await?;
    let is_restored =
        |scan: &Value| scan["metadata"]["annotations"]["flotilla/reparsing"].is_null();
    lab.until(&lab.path("scans/web"), is_restored).await?;
    assert_eq!(stored().await?.as_deref(), Some(RENAMED));
    assert_eq!(lab.files(&created).await?, ["findings.json", "ports.xml"]);
    let requests = lab.proxy.requests().into_iter();
    let jobs = requests.filter(|it| it.method == "POST" && it.path().ends_with("/jobs"));
    let bodies = Vec::from_iter(jobs.map(|it| String::from_utf8_lossy(&it.body).into_owned()));
    let created = ["scan", "parse", "writer", "chat"].map(|stem| {
        let name = format!("\"name\":\"{stem}-web-");
        bodies.iter().filter(|body| body.contains(&name)).count()
    });
    assert_eq!(created, [1, 3, 2, 2]);

    // The hooks will start the cascade again.
    crate::cascades::cascade(&lab, &lab.get("scans/web").await?, "child").await?;
    lab.pass(&["scan-child"]).await?;
    lab.end(&lab.job("parse-child").await?, failure).await?;
    lab.errored("child", "of the parser failed").await?;
    retry(&lab, "parser").await?;
    lab.pass(&["parse-web"]).await?;
    lab.gone(&lab.path("scans/child")).await
}

#[tokio::test]
async fn a_hook_that_failed_halfway_gets_each_of_its_scans_run_once() -> Result<()> {
    let lab = Lab::new("retry-cascade").await?;
    lab.hook("cascading", "ReadOnly", 0).await?;
    let _operator = lab.start()?;
    let parent = lab.scan("web", json!({"cascades": {}})).await?;
    let make = async |child, finding| follow_up(&lab, &parent, child, finding, json!({})).await;
    lab.pass(&["scan-web", "parse-web"]).await?;
    let hook = lab.job("cascading-web").await?;
    let first = make("a-1", "a").await?;
    lab.pass(&["scan-a-1", "parse-a-1", "cascading-a-1"])
        .await?;
    lab.done("a-1").await?;
    make("b-1", "b").await?;
    lab.job("scan-b-1").await?;
    lab.end(&hook, Some("BackoffLimitExceeded")).await?;
    lab.errored("web", "of hook cascading failed").await?;

    retry(&lab, "hooks").await?;
    lab.job("cascading-web").await?;
    for (child, finding) in [("a-2", "a"), ("b-2", "b"), ("c-2", "c")] {
        make(child, finding).await?;
    }
    lab.pass(&["cascading-web"]).await?;
    lab.done("web").await?;
    lab.job("scan-c-2").await?;
    for (duplicate, original) in [("a-2", "a-1"), ("b-2", "b-1")] {
        lab.event(duplicate, &format!("duplicates Scan {original}"))
            .await?;
    }
    let scans = items(lab.get("scans").await?);
    assert_eq!(
        Vec::from_iter(scans.iter().map(name)),
        ["a-1", "b-1", "c-2", "web"]
    );
    let jobs = lab.jobs().await?;
    let scanners = jobs.iter().filter(|job| name(job).starts_with("scan-"));
    assert_eq!(scanners.count(), 4);
    assert_eq!(lab.files(&first).await?, ["findings.json", "ports.xml"]);

    // The watch can still show an original that the server no longer has.
    let is_check = |method: &str, path: &str| method == "GET" && path.ends_with("/scans/b-1");
    lab.proxy
        .set_rule(move |it| match is_check(it.method.as_str(), it.path()) {
            true => Verdict::Status(404),
            false => Verdict::Forward,
        });
    let checks = || {
        let requests = lab.proxy.requests().into_iter();
        requests
            .filter(|it| is_check(it.method.as_str(), it.path()))
            .count()
    };
    let before = checks();
    make("b-3", "b").await?;
    testbed::eventually("the operator asks a second time", async || {
        anyhow::ensure!(checks() >= before + 2, "it has not");
        Ok(())
    })
    .await?;
    lab.cluster.delete(&lab.path("scans/b-1")).await?;
    lab.job("scan-b-3").await.map(drop)
}
