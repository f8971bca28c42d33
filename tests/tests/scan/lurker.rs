//! The lurker binary, beside scanners that misbehave and a store that fails.

use std::fs;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use testbed::{Launch, Process, Scratch};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use crate::support::*;

#[tokio::test]
async fn only_the_attempt_that_succeeds_is_uploaded() -> Result<()> {
    let lab = Lab::new("restart").await?;
    let (_operator, _runner) = (lab.start()?, lab.runner()?);
    let script = "if [ -e $0 ]; then echo '<nmaprun/>' >$0; else echo '<nmap' >$0; exit 1; fi";
    let created = lab.shell_scan("web", "OnFailure", &[script]).await?;
    lab.done("web").await?;
    assert_eq!(
        lab.stored(&created, "ports.xml").await?.as_deref(),
        Some("<nmaprun/>\n")
    );
    Ok(())
}

#[tokio::test]
async fn a_sidecar_that_never_ends_holds_up_neither_success_nor_failure() -> Result<()> {
    let lab = Lab::new("sidecar").await?;
    let (_operator, _runner) = (lab.start()?, lab.runner()?);
    lab.shell_scan(
        "good",
        "Never",
        &["echo '<nmaprun/>' >$0", "exec sleep 1000"],
    )
    .await?;
    lab.shell_scan("bad", "Never", &["exit 4", "exec sleep 1000"])
        .await?;
    lab.done("good").await?;
    lab.errored("bad", "container shell-0 exited with code 4")
        .await?;
    let scanners =
        "/apis/batch/v1/namespaces/sidecar/jobs?labelSelector=securecodebox.io/job-type=scanner";
    lab.until(scanners, |jobs| jobs["items"] == json!([]))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_scanner_that_writes_no_file_fails_unless_its_type_allows_that() -> Result<()> {
    let lab = Lab::new("no-file").await?;
    lab.shell_scan("never", "Never", &["true"]).await?;
    lab.shell_scan("on-failure", "OnFailure", &["true"]).await?;
    let allowed = lab.shell_scan("allowed", "Never", &["true"]).await?;
    lab.patch(
        "scantypes/allowed",
        json!({"metadata": {"annotations": {"flotilla/missing-result": "empty"}}}),
    )
    .await?;
    let (_operator, _runner) = (lab.start()?, lab.runner()?);
    lab.errored("never", "no result file at").await?;
    lab.errored("on-failure", "no result file at").await?;
    lab.errored("allowed", "of the parser").await?;
    assert_eq!(
        lab.stored(&allowed, "ports.xml").await?.as_deref(),
        Some("")
    );
    Ok(())
}

/// A lurker in a pod whose scanner has succeeded, with the file `result` of `folder`.
async fn lurker(lab: &Lab, folder: &Scratch, may_read: bool, url: &str) -> Result<Launch> {
    let pods = format!("/api/v1/namespaces/{}/pods", lab.name);
    let pod = json!({"metadata": {"name": "pod"}, "spec": {"containers": [{"name": "primary", "image": "localhost/scanner"}]}});
    if lab.cluster.post(&pods, &pod).await.is_ok() {
        let status = json!({"containerStatuses": [{"name": "primary", "state": {"terminated": {"exitCode": 0}}}]});
        lab.cluster
            .patch(&format!("{pods}/pod/status"), &json!({"status": status}))
            .await?;
    }
    lab.cluster.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": lab.name, "name": "nobody"}})).await?;
    let nobody = lab
        .cluster
        .service_account_kubeconfig(lab.name, "nobody")
        .await?;
    let config = testbed::read_manifests(if may_read {
        lab.cluster.kubeconfig()
    } else {
        &nobody
    })?
    .remove(0);
    let cluster = &config["clusters"][0]["cluster"];
    folder.write("account/token", text(&config["users"][0]["user"]["token"]))?;
    folder.write(
        "account/ca.crt",
        BASE64_STANDARD.decode(text(&cluster["certificate-authority-data"]))?,
    )?;
    Ok(Process::command(testbed::binary("lurker")?)
        .args(["-url", url])
        .flag("-file", folder.path().join("result"))
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env(
            "KUBERNETES_SERVICE_PORT",
            text(&cluster["server"])
                .rsplit(':')
                .next()
                .context("no port")?,
        )
        .env("NAMESPACE", lab.name)
        .env("POD_NAME", "pod")
        .env("HOSTNAME", "the-node")
        .env("LURKER_ACCOUNT_DIR", folder.path().join("account"))
        .env("LURKER_TERMINATION_LOG", folder.path().join("cause")))
}

/// Takes one request and answers with `status`. Returns its head, and the length of its body.
async fn receive(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    status: u16,
    before_answer: impl FnOnce(),
) -> Result<(String, u64)> {
    let (mut stream, mut head) = (BufReader::with_capacity(1 << 20, stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    let head = head.to_lowercase();
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "))
        .context("no length")?
        .parse()?;
    let received =
        tokio::io::copy_buf(&mut (&mut stream).take(length), &mut tokio::io::sink()).await?;
    before_answer();
    stream
        .write_all(
            format!("HTTP/1.1 {status} X\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .as_bytes(),
        )
        .await?;
    stream.flush().await?;
    Ok((head, received))
}

async fn listen() -> Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

#[tokio::test]
async fn a_large_result_is_streamed_and_retried_whole() -> Result<()> {
    const SIZE: u64 = 128 << 20;
    let (lab, folder, (store, address)) =
        (Lab::new("stream").await?, Scratch::new()?, listen().await?);
    fs::File::create(folder.path().join("result"))?.set_len(SIZE)?;
    let process = lurker(
        &lab,
        &folder,
        true,
        &format!("http://{address}/b/k?X-Amz-Signature=secret"),
    )
    .await?
    .spawn()?;
    let serve = async {
        drop(store.accept().await?);
        let mut peak = Ok(0);
        for status in [503, 200] {
            let (head, received) = receive(store.accept().await?.0, status, || {
                peak = process.peak_rss()
            })
            .await?;
            assert_eq!(received, SIZE);
            assert!(
                !head.contains("transfer-encoding") && !head.contains("content-type"),
                "{head}"
            );
        }
        peak
    };
    let peak = tokio::time::timeout(testbed::PATIENCE, serve).await??;
    assert!(process.wait().await?.success());
    assert!(peak < 32 << 20, "{peak} bytes");
    assert!(!process.logs().contains("secret"));
    Ok(())
}

#[tokio::test]
async fn it_trusts_any_file_in_the_certificate_folder() -> Result<()> {
    let (lab, folder, (store, address)) =
        (Lab::new("trust").await?, Scratch::new()?, listen().await?);
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    folder.write("certs/public.crt", identity.cert.pem())?;
    folder.write("result", "result")?;
    #[allow(deprecated, reason = "ring is the one provider that we link")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    let config = config.with_single_cert(
        vec![identity.cert.der().clone()],
        identity.signing_key.into(),
    )?;
    let launch = lurker(&lab, &folder, true, &format!("https://{address}/b/k")).await?;
    let process = launch
        .env("SSL_CERT_DIR", folder.path().join("certs"))
        .spawn()?;
    let serve = async {
        receive(
            tokio_rustls::TlsAcceptor::from(Arc::new(config))
                .accept(store.accept().await?.0)
                .await?,
            200,
            || (),
        )
        .await
    };
    assert_eq!(tokio::time::timeout(testbed::PATIENCE, serve).await??.1, 6);
    assert!(process.wait().await?.success());
    Ok(())
}

#[tokio::test]
async fn it_gives_up_with_the_cause_in_its_termination_message() -> Result<()> {
    let (lab, folder) = (Lab::new("give-up").await?, Scratch::new()?);
    folder.write("result", "result")?;
    lab.relay.set_up(false);
    let url = format!("http://{}/b/k?X-Amz-Signature=secret", lab.relay.address());
    for (may_read, expected) in [(false, "403 Forbidden"), (true, "cannot upload the result")] {
        let output = lurker(&lab, &folder, may_read, &url)
            .await?
            .env("LURKER_RETRY_SECONDS", "1")
            .output()
            .await?;
        let cause = fs::read_to_string(folder.path().join("cause"))?;
        assert_eq!(output.status.code(), Some(1));
        assert!(
            cause.contains(expected) && !output.stderr.contains("secret"),
            "{cause}"
        );
    }
    let process = lurker(&lab, &folder, true, &url).await?.spawn()?;
    process.wait_for_log("trying again").await?;
    process.signal(testbed::Signal::SIGTERM)?;
    assert_eq!(process.wait().await?.code(), Some(1));
    assert!(fs::read_to_string(folder.path().join("cause"))?.contains("was stopped"));
    Ok(())
}
