//! Several replicas. How soon a standby leads is measured by `cargo xtask bench`.

use anyhow::{Context, Result};
use testbed::{Signal, Verdict, eventually};

use crate::support::*;

async fn expect_leader(cluster: &Cluster, pod: &str) -> Result<()> {
    cluster
        .audited("flag/maps", |status| {
            status["byPod"][0]["id"] == pod && status["totalViolations"] == 1
        })
        .await
        .map(drop)
}

#[tokio::test]
async fn only_the_leader_writes_and_a_standby_follows_it() -> Result<()> {
    let cluster = Cluster::start().await?;
    // Its Lease outlasts the test, so only a release can explain a successor.
    let first = cluster
        .controller(
            "first",
            &[
                "--leader-elect",
                "--leader-elect-lease-duration=1h",
                "--leader-elect-renew-deadline=30m",
            ],
        )
        .await?;
    cluster
        .api
        .apply_all(&[
            template("Flag", FLAG_BAD),
            bad("ConfigMap", "default", "a"),
            constraint("Flag", "maps", &["/ConfigMap"]),
        ])
        .await?;
    expect_leader(&cluster, "first").await?;
    let standby = async |pod: &str| {
        let controller = cluster.controller(pod, &["--leader-elect"]).await?;
        let asked = async || {
            controller
                .proxy
                .requests()
                .into_iter()
                .find(|request| request.path().contains("/leases"))
                .context("not yet")
        };
        eventually("the standby looks at the Lease", asked).await?;
        anyhow::Ok(controller)
    };
    let second = standby("second").await?;
    first.next_audit().await?;
    assert_eq!(
        (second.writes(), second.logged("audit_started")),
        (vec![], vec![])
    );

    first.process.signal(Signal::SIGTERM)?;
    assert!(first.process.wait().await?.success());
    expect_leader(&cluster, "second").await?;

    let third = standby("third").await?;
    second.process.signal(Signal::SIGKILL)?;
    expect_leader(&cluster, "third").await?;

    // Frozen in the middle of an audit, with its status writes still ahead.
    let _fourth = standby("fourth").await?;
    let (frozen, on_frozen) = tokio::sync::oneshot::channel();
    let (mut frozen, pid) = (
        Some(frozen),
        nix::unistd::Pid::from_raw(third.process.id() as i32),
    );
    third.proxy.set_rule(move |request| {
        if let Some(frozen) = frozen.take_if(|_| request.path() == "/api/v1/configmaps") {
            frozen
                .send(nix::sys::signal::kill(pid, Signal::SIGSTOP))
                .ok();
        }
        Verdict::Forward
    });
    on_frozen.await??;
    expect_leader(&cluster, "fourth").await?;
    let before = third.writes();
    third.process.signal(Signal::SIGCONT)?;
    assert!(!third.process.wait().await?.success());
    assert_eq!(third.writes(), before);
    Ok(())
}
