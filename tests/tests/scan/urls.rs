//! No URL expires while its Job waits.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use testbed::{Scratch, eventually, scan};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::*;

#[tokio::test]
async fn the_lurker_uploads_with_a_renewed_url_after_its_own_has_expired() -> Result<()> {
    let lab = Lab::new("renew").await?;
    let hasty = lab.operator()?.env("URL_EXPIRATION_SCAN", "2s").spawn()?;
    let created = lab
        .shell_scan("slow", "Never", &["echo '<nmaprun/>' >$0"])
        .await?;
    lab.state("slow", "Scanning").await?;
    let job = lab.job("scan-slow").await?;
    let url = scan::arguments(&job).pop().context("no URL")?;
    eventually("the Job's own URL has expired", async || {
        ensure!(scan::fetch("PUT", &url, "stale").await?.0 == 403);
        Ok(())
    })
    .await?;
    // The upload itself must not depend on how fast this machine is.
    drop(hasty);
    let _operator = lab.start()?;
    lab.until(&scan::job_path(&job), |job| {
        text(&job["metadata"]["annotations"]["flotilla/upload-url"]).contains("X-Amz-Expires=3600")
    })
    .await?;
    lab.until(&lab.path("scans/slow"), |scan| {
        text(&scan["status"]["findingHeadLink"]).contains("X-Amz-Expires=3600")
    })
    .await?;
    let _runner = lab.runner()?;
    lab.done("slow").await?;
    assert_eq!(
        lab.stored(&created, "ports.xml").await?.as_deref(),
        Some("<nmaprun/>\n")
    );
    Ok(())
}

#[tokio::test]
async fn a_parse_job_whose_urls_age_before_it_starts_is_replaced() -> Result<()> {
    let lab = Lab::new("replace").await?;
    let hasty = lab.operator()?.env("URL_EXPIRATION_PARSER", "2s").spawn()?;
    lab.scan("web", json!({})).await?;
    lab.pass(&["scan-web"]).await?;
    lab.event("web", "waited until its URLs were old").await?;
    drop(hasty);
    let _operator = lab.start()?;
    let jobs =
        "/apis/batch/v1/namespaces/replace/jobs?labelSelector=securecodebox.io/job-type=parser";
    lab.until(jobs, |jobs| {
        items(jobs.clone()).len() == 1 && jobs.to_string().contains("X-Amz-Expires=3600")
    })
    .await?;
    lab.pass(&["parse-web"]).await?;
    lab.done("web").await.map(drop)
}

#[tokio::test]
async fn a_url_claims_no_longer_a_life_than_the_session_that_signed_it() -> Result<()> {
    let lab = Lab::new("session").await?;
    let sts = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let endpoint = format!("http://{}", sts.local_addr()?);
    // The store has no STS, so this one hands out the store's key as a session of 15 minutes.
    let body = format!(
        "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
         <AccessKeyId>{}</AccessKeyId><SecretAccessKey>{}</SecretAccessKey><SessionToken></SessionToken>\
         <Expiration>{:.0}</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>",
        lab.key.id,
        lab.key.secret,
        Timestamp::now() + SignedDuration::from_mins(15),
    );
    tokio::spawn(async move {
        while let Ok((mut client, _)) = sts.accept().await {
            let mut request = Vec::new();
            while !String::from_utf8_lossy(&request).contains("WebIdentityToken=of-the-pod")
                && client
                    .read_buf(&mut request)
                    .await
                    .is_ok_and(|read| read > 0)
            {}
            let reply = format!(
                "HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
                body.len()
            );
            let _ = client.write_all(reply.as_bytes()).await;
        }
    });
    let folder = Scratch::new()?;
    let _operator = lab
        .operator()?
        .env("S3_AUTH_TYPE", "aws-irsa")
        .env("S3_AWS_IRSA_STS_ENDPOINT", endpoint)
        .env("AWS_ROLE_ARN", "arn:aws:iam::000000000000:role/scans")
        .env(
            "AWS_WEB_IDENTITY_TOKEN_FILE",
            folder.write("token", "of-the-pod")?,
        )
        .spawn()?;
    lab.scan("web", json!({})).await?;
    let scan = lab.state("web", "Scanning").await?;
    let link = text(&scan["status"]["findingDownloadLink"]);
    let seconds = link
        .split('&')
        .find_map(|pair| pair.strip_prefix("X-Amz-Expires="))
        .context("no expiry")?;
    assert!((1..=900).contains(&seconds.parse::<u32>()?), "{seconds}");
    Ok(())
}

#[tokio::test]
async fn a_refusal_that_quotes_a_url_is_logged_without_its_signature() -> Result<()> {
    let lab = Lab::new("quoted").await?;
    let rule = json!({"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"], "operations": ["UPDATE"]});
    let here = json!({"matchLabels": {"kubernetes.io/metadata.name": lab.name}});
    let message = "'cannot keep ' + object.metadata.annotations['flotilla/upload-url']";
    let policy = json!({
        "matchConstraints": {"resourceRules": [rule], "namespaceSelector": here},
        "validations": [{"expression": "false", "messageExpression": message}],
    });
    let binding = json!({"policyName": lab.name, "validationActions": ["Deny"]});
    for (kind, spec) in [
        ("ValidatingAdmissionPolicy", policy),
        ("ValidatingAdmissionPolicyBinding", binding),
    ] {
        lab.cluster.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": lab.name}, "spec": spec})).await?;
    }
    let operator = lab
        .operator()?
        .env("URL_EXPIRATION_SCAN", "2s")
        .arg("--log-level=debug")
        .spawn()?;
    lab.scan("web", json!({})).await?;
    operator.wait_for_log("cannot keep http").await?;
    assert!(!operator.logs().contains("X-Amz-Signature"));
    Ok(())
}
