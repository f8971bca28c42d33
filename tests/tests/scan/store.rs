//! The keys of a Scan's objects, and the region that requests for them are signed for.

use anyhow::{Context, Result};
use serde_json::json;
use testbed::{eventually, scan};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

#[tokio::test]
async fn a_result_named_like_the_findings_is_kept_beside_them() -> Result<()> {
    let lab = Lab::new("same-name").await?;
    let _operator = lab.start()?;
    let location = json!({"location": "/home/securecodebox/findings.json"});
    lab.patch(
        "scantypes/probe",
        json!({"spec": {"extractResults": location}}),
    )
    .await?;
    lab.scan("web", json!({})).await?;
    for (stem, body) in [("scan-web", "raw"), ("parse-web", "parsed")] {
        let job = lab.job(stem).await?;
        scan::fetch("PUT", &scan::arguments(&job).pop().context("no URL")?, body).await?;
        lab.end(&job, None).await?;
    }
    let done = lab.done("web").await?;
    assert_eq!(linked(&done, "rawResultDownloadLink").await?, "raw");
    assert_eq!(linked(&done, "findingDownloadLink").await?, "parsed");
    assert_eq!(done["status"]["rawResultFile"], "findings.json");
    let files = ["raw-findings.json", "findings.json"];
    for (file, body) in files.into_iter().zip(["raw", "parsed"]) {
        assert_eq!(lab.stored(&done, file).await?.as_deref(), Some(body));
    }
    lab.cluster.delete(&lab.path("scans/web")).await?;
    lab.gone(&lab.path("scans/web")).await?;
    for file in files {
        assert_eq!(lab.stored(&done, file).await?, None);
    }
    Ok(())
}

/// Answers as AWS documents it for a bucket in eu-central-1 and a key that has rights on objects only.
async fn answer(client: TcpStream) -> std::io::Result<()> {
    let (mut client, mut request) = (BufStream::new(client), String::new());
    while !request.ends_with("\r\n\r\n") && client.read_line(&mut request).await? > 0 {}
    let error = |code| format!("<Error><Code>{code}</Code></Error>");
    let (status, body) = if request.starts_with("HEAD ") {
        (
            "403 Forbidden\r\nx-amz-bucket-region: eu-central-1",
            String::new(),
        )
    } else if request.contains("?location") || request.contains("/eu-central-1/s3/") {
        ("403 Forbidden", error("AccessDenied"))
    } else {
        ("301 Moved Permanently", error("PermanentRedirect"))
    };
    let length = body.len();
    let reply =
        format!("HTTP/1.1 {status}\r\ncontent-length: {length}\r\nconnection: close\r\n\r\n{body}");
    client.write_all(reply.as_bytes()).await?;
    client.flush().await
}

#[tokio::test]
async fn the_region_is_found_without_any_right_on_the_bucket() -> Result<()> {
    let lab = Lab::new("region").await?;
    let store = TcpListener::bind("127.0.0.1:0").await?;
    let port = store.local_addr()?.port();
    tokio::spawn(async move {
        while let Ok((client, _)) = store.accept().await {
            tokio::spawn(answer(client));
        }
    });
    let operator = lab.operator()?.env("S3_PORT", port.to_string()).spawn()?;
    lab.scan("web", json!({})).await?;
    let job = eventually("the Scan starts, or the store redirects it", async || {
        let job = lab.jobs().await?.pop();
        anyhow::ensure!(
            job.is_some() || operator.logs().contains("PermanentRedirect"),
            "neither"
        );
        Ok(job)
    });
    let job = job
        .await?
        .context("a request was signed for another region")?;
    let url = scan::arguments(&job).pop().context("no URL")?;
    assert!(url.contains("%2Feu-central-1%2Fs3%2F"));
    Ok(())
}
