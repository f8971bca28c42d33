//! Several replicas. How soon a standby leads is measured by `cargo xtask bench`.

use anyhow::{Context, Result, ensure};
use testbed::{Signal, eventually};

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
    let watched =
        |request: &testbed::Request| request.is_watch() && request.path() == "/api/v1/configmaps";
    eventually("the standby is warm", async || {
        ensure!(second.proxy.requests().iter().any(watched));
        Ok(())
    })
    .await?;
    cluster.api.apply(&bad("ConfigMap", "default", "b")).await?;
    cluster
        .api
        .delete("/api/v1/namespaces/default/configmaps/a")
        .await?;
    first.next_audit().await?;
    let (_, metrics) = testbed::http_get(second.port, "/metrics").await?;
    assert!(!metrics.contains("gatekeeper_") && second.logged("violation_found").is_empty());
    let listed = second.lists().len();
    assert_eq!(
        (second.writes(), second.logged("audit_started")),
        (vec![], vec![])
    );

    first.process.signal(Signal::SIGTERM)?;
    assert!(first.process.wait().await?.success());
    expect_leader(&cluster, "second").await?;
    second.process.wait_for_log("audit_finished").await?;
    assert_eq!(
        second.last_audit().context("no audit")?[0]["resource_name"],
        "b"
    );
    let lists = second.lists().split_off(listed);
    assert!(
        !lists.iter().any(|path| path.starts_with("/api/")),
        "{lists:?}"
    );

    let third = standby("third").await?;
    second.process.signal(Signal::SIGKILL)?;
    expect_leader(&cluster, "third").await?;

    // Frozen, with the status writes of the next audit overdue when it wakes.
    let _fourth = standby("fourth").await?;
    third.process.signal(Signal::SIGSTOP)?;
    expect_leader(&cluster, "fourth").await?;
    let before = third.writes();
    third.process.signal(Signal::SIGCONT)?;
    third.process.wait_for_log("lost the Lease").await?;
    assert_eq!(third.writes(), before);
    Ok(())
}
