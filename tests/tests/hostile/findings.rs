//! The files that `scan-operator findings` downloads.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{ControlPlane, workspace_root};

use crate::cap::{all_pass, capped, nested, survive};
use crate::cluster::cluster;

const MEBIBYTES: usize = 256;
const SCAN: &str = "/apis/execution.securecodebox.io/v1/namespaces/default/scans/hostile";

type File = Box<dyn Read + Send>;

/// Serves `file` once, without saying how long it is. Returns its URL.
fn serve(mut file: File) -> Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let url = format!(
        "http://{}/findings.json?signature=hunter2",
        listener.local_addr()?
    );
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept()?;
        let request = BufReader::new(&stream).lines().map_while(Result::ok);
        request.take_while(|line| !line.is_empty()).for_each(drop);
        stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
        io::copy(&mut file, &mut stream)
    });
    Ok(url)
}

async fn read_findings(
    cluster: &ControlPlane,
    file: File,
    expected: Result<&str, &str>,
) -> Result<()> {
    let status = json!({"status": {"state": "Done", "findingDownloadLink": serve(file)?}});
    cluster.patch(&format!("{SCAN}/status"), &status).await?;
    let command = capped("scan-operator", MEBIBYTES)?
        .env("KUBECONFIG", cluster.kubeconfig())
        .args(["findings", "hostile", "--max-size=1"]);
    let output = survive(command).await?;
    let (code, printed, text) = match expected {
        Ok(text) => (0, &output.stdout, text),
        Err(text) => (2, &output.stderr, text),
    };
    ensure!(
        output.status.code() == Some(code) && printed.contains(text),
        "{}: {:.300}{:.300}",
        output.status,
        output.stdout,
        output.stderr
    );
    ensure!(
        !printed.contains("hunter2") && !printed.contains('\u{1b}'),
        "it printed {printed:.300}"
    );
    ensure!(
        output.stderr.len() < 4096,
        "its error has {} bytes",
        output.stderr.len()
    );
    Ok(())
}

#[tokio::test]
async fn findings_have_limits_of_size_and_nesting() -> Result<()> {
    let cluster = cluster().await?;
    cluster
        .apply_path(workspace_root().join("deploy/scan-operator/crds.yaml"))
        .await?;
    let scan = json!({
        "apiVersion": "execution.securecodebox.io/v1", "kind": "Scan", "metadata": {"name": "hostile"},
        "spec": {"scanType": "none", "parameters": []},
    });
    cluster.apply(&scan).await?;

    let file = |text: String| -> File { Box::new(Cursor::new(text)) };
    let endless = |start: &'static str, byte| -> File {
        Box::new(Cursor::new(start).chain(io::repeat(byte)))
    };
    let of_size = |bytes: usize| {
        file(format!(
            r#"[{{"name":"\u001b{}"}}]"#,
            "x".repeat(bytes - 19)
        ))
    };
    let levels = |count: usize| file(format!(r#"[{{"a":{}}}]"#, nested("[", "", "]", count - 1)));
    let too_large = Err("larger than 1 MiB");
    let cases = [
        ("1 MiB", of_size(1 << 20), Ok("\n1 finding\n")),
        ("a byte more", of_size((1 << 20) + 1), too_large),
        ("endless", endless("[{\"", b'x'), too_large),
        ("127 levels", levels(127), Ok("1 finding\n")),
        ("128 levels", levels(128), Err("recursion limit")),
        (
            "endless levels",
            endless("[{\"a\":", b'['),
            Err("recursion limit"),
        ),
        (
            "odd findings",
            file(r#"[{}, {"name": [], "severity": 2, "attributes": 3}]"#.to_owned()),
            Ok("2 findings\n"),
        ),
        ("empty", file(String::new()), Err("the file is empty")),
        (
            "null",
            file("null".to_owned()),
            Err("expected a JSON array"),
        ),
        (
            "cut off",
            file("[{},".to_owned()),
            Err("cut off after finding 1"),
        ),
        (
            "no findings in it",
            file("[null]".to_owned()),
            Err("not a JSON object"),
        ),
        (
            "a long text",
            file(format!("\"{}\"", "x".repeat(500_000))),
            Err("expected a JSON array"),
        ),
    ];
    let mut outcomes = Vec::new();
    for (name, file, expected) in cases {
        outcomes.push((name, read_findings(cluster, file, expected).await));
    }
    all_pass(outcomes)
}
