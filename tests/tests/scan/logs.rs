//! Exit codes that mean success, and the log of a container that has failed.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{Verdict, scan};

use crate::support::*;

const LINK: &str = "flotilla/log-link";

#[tokio::test]
async fn a_listed_exit_code_is_a_success_and_another_is_not() -> Result<()> {
    let lab = Lab::new("exit-codes").await?;
    let script = |code| format!("echo '<nmaprun/>' >$0; exit {code}");
    for (name, scripts) in [
        ("warns", vec![script(2)]),
        ("sidecar", vec![script(2), "exec sleep 600".into()]),
        ("crashes", vec![script(1)]),
        ("no-file", vec!["exit 2".into()]),
    ] {
        let scripts = Vec::from_iter(scripts.iter().map(String::as_str));
        lab.shell_scan(name, "OnFailure", &scripts).await?;
        lab.annotate(
            &format!("scantypes/{name}"),
            "flotilla/success-exit-codes",
            "0, 2, 3",
        )
        .await?;
    }
    let (_operator, _runner) = (lab.start()?, lab.runner()?);
    for name in ["warns", "sidecar"] {
        assert_eq!(
            linked(&lab.done(name).await?, "rawResultDownloadLink").await?,
            "<nmaprun/>\n"
        );
    }
    let crashed = lab
        .errored("crashes", "container shell-0 exited with code 1")
        .await?;
    assert_eq!(lab.stored(&crashed, "ports.xml").await?, None);
    lab.errored("no-file", "no result file").await.map(drop)
}

#[tokio::test]
async fn the_end_of_a_failed_log_is_kept_without_credentials_until_the_scan_goes() -> Result<()> {
    let lab = Lab::new("logs").await?;
    let secret =
        json!({"metadata": {"name": "login"}, "stringData": {"password": "correct horse"}});
    lab.cluster
        .post("/api/v1/namespaces/logs/secrets", &secret)
        .await?;
    let env = json!([{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}, {"name": "WEBHOOK", "value": "chat.test/T0/B0/s3cr3t"}]);
    let created = lab.shell_scan("web", "Never", &["exit 7"]).await?;
    lab.patch("scans/web", json!({"spec": {"env": env}}))
        .await?;
    let _operator = lab.start()?;
    let url = scan::arguments(&lab.job("scan-web").await?)
        .pop()
        .unwrap_or_default();
    let (padding, key) = ("a long line\n".repeat(10_000), &lab.key.id);
    let log = format!(
        "start\n{padding}PUT {url}\nas {key} with correct horse to chat.test/T0/B0/s3cr3t\nout of cheese\n"
    );

    // There is no kubelet, so the proxy answers for it. Reading the log and linking to it fail once.
    let (mut has_read, mut has_linked) = (false, false);
    lab.proxy.set_rule(move |request| {
        let links = String::from_utf8_lossy(&request.body).contains(LINK);
        match request.path() {
            path if path.contains("/scan-mute-") && path.ends_with("/log") => Verdict::Status(500),
            path if path.ends_with("/log") => match std::mem::replace(&mut has_read, true) {
                true => Verdict::Text(log.clone()),
                false => Verdict::Status(500),
            },
            _ if links && !std::mem::replace(&mut has_linked, true) => Verdict::LoseAnswer,
            _ => Verdict::Forward,
        }
    });
    let _runner = lab.runner()?;
    lab.shell_scan("mute", "Never", &["exit 7"]).await?;
    let scan = lab.errored("web", "exited with code 7").await?;
    assert!(!scan.to_string().contains("cheese"));
    let (status, kept) =
        scan::fetch("GET", text(&scan["metadata"]["annotations"][LINK]), "").await?;
    let (head, _) = url.split_once('?').unwrap_or_default();
    let lines = Vec::from_iter(kept.lines());
    assert!(
        status == 200 && lines[0].contains("container shell-0 in pod scan-web-"),
        "{kept}"
    );
    assert!(lines[1] == "a long line" && kept.len() < 66_000);
    assert_eq!(
        lines[lines.len() - 3..],
        [
            &format!("PUT {head}?x-id=[redacted]&[redacted]"),
            "as [redacted] with [redacted] to [redacted]",
            "out of cheese"
        ]
    );
    assert_eq!(lab.files(&created).await?, ["failed-container.log"]);
    lab.cluster.delete(&lab.path("scans/web")).await?;
    lab.gone(&lab.path("scans/web")).await?;
    assert!(lab.files(&created).await?.is_empty());

    // A log that cannot be had does not keep its Scan from ending.
    let mute = lab.errored("mute", "exited with code 7").await?;
    assert_eq!(mute["metadata"]["annotations"][LINK], Value::Null);
    lab.event("mute", "LogNotKept").await.map(drop)
}
