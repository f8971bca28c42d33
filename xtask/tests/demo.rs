//! The demo, as a user runs and stops it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use testbed::{Process, Scratch, Signal, eventually};

/// Starts `demo --keep` with a temporary folder of its own.
fn start_demo(temporary: &Path) -> Result<Process> {
    testbed::binary("audit-manager")?;
    testbed::binary("token-requestor")?;
    for program in [
        "cosi-controller",
        "cosi-driver",
        "cosi-sidecar",
        "scan-operator",
        "lurker",
    ] {
        testbed::binary(program)?;
    }
    testbed::example("scan-steps")?;
    Process::command(env!("CARGO_BIN_EXE_xtask"))
        .args(["demo", "--keep"])
        .env("TMPDIR", temporary)
        .spawn()
}

/// The names of the live processes that have `temporary` as their `TMPDIR`, whoever their parent is.
fn processes_in(temporary: &Path) -> Result<Vec<String>> {
    let marker = format!("TMPDIR={}", temporary.display());
    let mut names = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let process = entry?.path();
        let environment = fs::read(process.join("environ")).unwrap_or_default();
        if environment
            .split(|byte| *byte == 0)
            .any(|variable| variable == marker.as_bytes())
        {
            names.extend(
                fs::read_to_string(process.join("comm")).map(|name| name.trim().to_owned()),
            );
        }
    }
    names.sort();
    Ok(names)
}

async fn stop(demo: &Process, signal: Signal, temporary: &Path) -> Result<()> {
    demo.signal(signal)?;
    demo.wait().await?;
    eventually("no process is left", async || {
        let left = processes_in(temporary)?;
        ensure!(left.is_empty(), "{left:?} still run");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_demo_shows_its_findings_and_ctrl_c_leaves_no_process() -> Result<()> {
    let temporary = Scratch::new()?;
    let demo = start_demo(temporary.path())?;
    let export = demo.wait_for_log("export KUBECONFIG=").await?;
    assert!(Path::new(export.split_once('=').context("no path")?.1).is_file());
    let shown = demo.stdout();
    for expected in [
        "Service checkout does not exist",
        "indexer may use more than 1Gi of memory",
        "label \"owner\" is missing",
        "image search:latest is not pinned to a version",
        "image busybox is not pinned to a version",
        "\n5 violations",
        "its new token signs in as system:serviceaccount:ci:deployer",
        "cosi-driver tested that Garage keeps each key to its bucket",
        "200 a cat",
        "gallery, once deleted",
        "no pod runs",
        "1 new and 1 fixed",
    ] {
        assert!(shown.contains(expected), "{expected:?} is not shown");
    }
    let report = demo.wait_for_log("Open the report in a browser: ").await?;
    let report = fs::read_to_string(report.split_once(": ").context("no path")?.1)?;
    assert!(
        report.starts_with("<!doctype html>") && report.contains("Service checkout does not exist")
    );
    assert_eq!(
        processes_in(temporary.path())?,
        [
            "audit-manager",
            "cosi-controller",
            "cosi-driver",
            "cosi-sidecar",
            "etcd",
            "garage",
            "kube-apiserver",
            "scan-operator",
            "token-requestor",
            "xtask"
        ]
    );
    stop(&demo, Signal::SIGINT, temporary.path()).await
}

#[tokio::test]
async fn a_killed_demo_leaves_no_process_and_the_next_one_removes_its_files() -> Result<()> {
    let temporary = Scratch::new()?;
    let demo = start_demo(temporary.path())?;
    let export = demo.wait_for_log("export KUBECONFIG=").await?;
    let kubeconfig = Path::new(export.split_once('=').context("no path")?.1);
    assert_eq!(processes_in(temporary.path())?.len(), 10);
    stop(&demo, Signal::SIGKILL, temporary.path()).await?;
    assert!(kubeconfig.exists());

    // This one is interrupted while it starts.
    let next = start_demo(temporary.path())?;
    eventually("etcd runs", async || {
        ensure!(
            processes_in(temporary.path())?
                .iter()
                .any(|name| name == "etcd")
        );
        Ok(())
    })
    .await?;
    assert!(!kubeconfig.exists());
    stop(&next, Signal::SIGINT, temporary.path()).await
}
