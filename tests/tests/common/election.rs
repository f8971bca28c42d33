//! Election between processes. How long a takeover may take is tested on a paused clock, in the crate.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::json;
use testbed::{Signal, Verdict, eventually};

use crate::{ENDLESS, Namespace, Replica};

const SHORT: &[&str] = &[
    "--leader-elect-lease-duration=9s",
    "--leader-elect-renew-deadline=8s",
    "--leader-elect-retry-period=1s",
];

fn lease_path(namespace: &Namespace) -> String {
    format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases/greeter",
        namespace.name
    )
}

/// A leader that has done its work, and a standby that has done none.
async fn pair(namespace: &Namespace) -> Result<(Replica, Replica)> {
    let leader = namespace.start("one", ENDLESS).await?;
    leader.wait_for_log("became the leader").await?;
    let standby = namespace.start("two", ENDLESS).await?;
    standby.wait_for_log("standing by").await?;
    namespace.put("first", json!({"name": "first"})).await?;
    namespace.greeted("first").await?;
    assert_eq!(standby.writes_to("/"), 0);
    Ok((leader, standby))
}

#[tokio::test]
async fn sigterm_releases_the_lease_to_a_standby_that_was_ready() -> Result<()> {
    let namespace = Namespace::new("sigterm").await?;
    let (leader, standby) = pair(&namespace).await?;
    for (replica, leads) in [(&leader, 1), (&standby, 0)] {
        replica.probe_says("/healthz", 200, "ok").await?;
        replica.probe_says("/readyz", 200, "ok").await?;
        replica
            .shows_metric(&format!(
                r#"leader_election_master_status{{name="greeter"}} {leads}"#
            ))
            .await?;
    }

    // A write that never ends must not hold up the handover.
    leader.proxy.set_rule(|request| {
        if request.method == "PATCH" {
            Verdict::Hang
        } else {
            Verdict::Forward
        }
    });
    namespace.put("second", json!({"name": "second"})).await?;
    leader
        .shows_metric(r#"controller_runtime_active_workers{controller="greeter"} 1"#)
        .await?;
    leader.signal(Signal::SIGTERM)?;
    assert_eq!(leader.wait().await?.code(), Some(0));
    namespace.greeted("second").await?;

    let lease = namespace.cluster.get(&lease_path(&namespace)).await?;
    assert!(
        lease["spec"]["holderIdentity"]
            .as_str()
            .is_some_and(|holder| holder.starts_with("two_"))
    );
    assert_eq!(lease["spec"]["leaseTransitions"], 1);
    assert_eq!(lease["spec"]["leaseDurationSeconds"], 7200);
    Ok(())
}

#[tokio::test]
async fn after_sigkill_the_standby_leads() -> Result<()> {
    let namespace = Namespace::new("sigkill").await?;
    let (leader, standby) = pair(&namespace).await?;
    leader.signal(Signal::SIGKILL)?;
    leader.wait().await?;
    // Shortened only now, as a slow machine could make a living leader miss a short Lease.
    let shorter = json!({"spec": {"leaseDurationSeconds": 2}});
    namespace
        .cluster
        .patch(&lease_path(&namespace), &shorter)
        .await?;
    namespace.put("second", json!({"name": "second"})).await?;
    namespace.greeted("second").await?;
    assert_eq!(standby.writes_to("/configmaps/second"), 1);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_lease_starts_no_write() -> Result<()> {
    let namespace = Namespace::new("sigstop").await?;
    // Nothing below fails if a slow machine makes it lose this Lease before it is frozen.
    let leader = namespace.start("one", SHORT).await?;
    leader.wait_for_log("became the leader").await?;
    let _standby = namespace.start("two", ENDLESS).await?;
    namespace.put("first", json!({"name": "first"})).await?;
    namespace.greeted("first").await?;
    leader.signal(Signal::SIGSTOP)?;
    eventually("it is frozen", async || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", leader.id()))?;
        ensure!(stat.contains(") T "), "{stat}");
        Ok(())
    })
    .await?;
    // These wait in the frozen leader's watch, as work to do.
    for number in 0..10 {
        namespace
            .put(&format!("late-{number}"), json!({"name": "late"}))
            .await?;
    }
    namespace.greeted("late-9").await?;
    leader.signal(Signal::SIGCONT)?;
    leader.wait_for_log("lost the Lease").await?;
    leader.wait_for_log("standing by").await?;
    assert_eq!(leader.writes_to("/configmaps/late"), 0);
    Ok(())
}

#[tokio::test]
async fn a_leader_outlives_an_outage_and_catches_up() -> Result<()> {
    let namespace = Namespace::new("outage").await?;
    let leader = namespace.start("one", SHORT).await?;
    namespace.put("first", json!({"name": "first"})).await?;
    namespace.greeted("first").await?;
    leader.proxy.set_rule(|_| Verdict::Cut);
    leader.proxy.cut_connections();
    namespace.put("missed", json!({"name": "missed"})).await?;
    leader.wait_for_log("lost the Lease").await?;
    leader
        .probe_says("/readyz", 503, "cannot take the Lease")
        .await?;
    leader.probe_says("/healthz", 200, "ok").await?;
    leader.shows_metric("flotilla_shards_held 0").await?;
    leader.proxy.clear_rule();
    namespace.greeted("missed").await?;
    leader.probe_says("/readyz", 200, "ok").await
}

#[tokio::test]
async fn a_lease_of_client_go_is_respected_whatever_its_clock_says() -> Result<()> {
    let namespace = Namespace::new("client-go").await?;
    let (cluster, path) = (namespace.cluster, lease_path(&namespace));
    let spec = json!({
        "holderIdentity": "go-pod_0b0e5c0e", "leaseDurationSeconds": 3600, "leaseTransitions": 4,
        "acquireTime": "2001-01-01T00:00:00.000000Z", "renewTime": "2001-01-01T00:00:00.000000Z",
    });
    let metadata =
        json!({"namespace": namespace.name, "name": "greeter", "labels": {"kept": "yes"}});
    cluster.apply(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})).await?;

    // Neither the old timestamp nor our own short duration counts: only the holder's duration does.
    let impatient = [
        "--leader-elect-lease-duration=1s",
        "--leader-elect-renew-deadline=900ms",
        "--leader-elect-retry-period=200ms",
    ];
    let replica = namespace.start("ours", &impatient).await?;
    replica.wait_for_log("go-pod_0b0e5c0e").await?;
    eventually("it has looked for three of its own durations", async || {
        ensure!(replica.proxy.requests().len() > 30, "too few looks");
        Ok(())
    })
    .await?;
    replica.signal(Signal::SIGTERM)?;
    assert_eq!(replica.wait().await?.code(), Some(0));
    assert_eq!(replica.writes_to("/"), 0);

    // Nor does a timestamp in the future keep a silent holder alive.
    let silent_since = Instant::now();
    cluster.patch(&path, &json!({"spec": {"leaseDurationSeconds": 2, "renewTime": "2999-01-01T00:00:00.000000Z"}})).await?;
    let replica = namespace.start("ours", ENDLESS).await?;
    replica.wait_for_log("became the leader").await?;
    assert!(silent_since.elapsed() >= Duration::from_secs(2));

    // What it leaves is what client-go takes at once: no holder.
    replica.signal(Signal::SIGTERM)?;
    replica.wait().await?;
    let lease = cluster.get(&path).await?;
    assert_eq!(lease["spec"]["holderIdentity"], "");
    assert_eq!(lease["spec"]["leaseTransitions"], 5);
    assert_eq!(lease["metadata"]["labels"]["kept"], "yes");
    Ok(())
}
