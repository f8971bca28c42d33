//! Scan limits and each schedule's metrics across replicas.

use std::{
    collections::BTreeSet,
    net::{Ipv4Addr, SocketAddr},
};

use anyhow::{Result, ensure};
use ctrl_common::{Group, Key};
use serde_json::{Value, json};
use testbed::{ControlPlane, ObjectStore, Request, Verdict, eventually, scan, workspace_root};

use crate::{
    evidence, list,
    replica::{Replica, each_holds},
    text,
};

const SHARDS: usize = 6;
const SCANS: usize = 8;
const LIMIT: usize = 2;

/// The unfinished Jobs. Only the test ends them, so a Job too many cannot go unseen.
async fn running(cluster: &ControlPlane) -> Result<Vec<Value>> {
    let mut jobs = list(cluster, "/apis/batch/v1/namespaces/scans/jobs").await?;
    jobs.retain(|job| job["status"]["conditions"].is_null());
    let scanners = jobs
        .iter()
        .filter(|job| text(&job["metadata"]["name"]).starts_with("scan-"));
    assert!(scanners.count() <= LIMIT, "the limit is passed");
    Ok(jobs)
}

/// Waits until exactly one of the replicas serves the metrics of each schedule.
async fn each_schedule_is_served_once(replicas: &[&Replica]) -> Result<()> {
    eventually("each schedule is served once", async || {
        for number in 0..SHARDS {
            let labels = format!(r#"{{schedule="leap{number}",schedule_namespace="scans"}}"#);
            let (series, mut servers) = (
                format!("flotilla_schedule_overdue_timestamp_seconds{labels}"),
                0,
            );
            for replica in replicas {
                servers += u8::from(replica.metric(&series).await.is_ok());
            }
            ensure!(servers == 1, "{servers} serve {series}");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn the_limit_holds_across_replicas_and_for_a_successor_whose_cache_lags() -> Result<()> {
    let program = testbed::binary("scan-operator")?;
    let (cluster, store) = tokio::try_join!(crate::cluster("scans", &[]), ObjectStore::start())?;
    let kubeconfig = scan::install(cluster, store.admin()).await?;
    scan::apply_in(
        cluster,
        "scans",
        workspace_root().join("examples/scan/scanners.yaml"),
    )
    .await?;
    let metadata = json!({"namespace": scan::NAMESPACE, "name": "limits"});
    let data = json!({"config.yaml": format!("limits: {{cluster: {LIMIT}}}")});
    let parser = json!({"image": "localhost/flotilla/parse:example"});
    cluster
        .apply_all(&[
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}),
            scan::object("ParseDefinition", "scans", "open-ports", parser),
        ])
        .await?;
    for number in 0..SHARDS {
        let spec =
            json!({"schedule": "0 0 29 2 *", "scanSpec": {"scanType": "probe", "parameters": []}});
        cluster
            .apply(&scan::object(
                "ScheduledScan",
                "scans",
                &format!("leap{number}"),
                spec,
            ))
            .await?;
    }
    let start = async |name, sees_jobs: bool| {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, store.admin().port()));
        let flags = ["--config-map=limits", &format!("--shards={SHARDS}")];
        Replica::start(name, &kubeconfig, &flags, |proxy| {
            proxy.set_rule(move |request| {
                match !sees_jobs && request.is_watch() && request.path().ends_with("/jobs") {
                    true => Verdict::Hang,
                    false => Verdict::Forward,
                }
            });
            Ok(scan::operator(
                &program,
                proxy.kubeconfig(),
                store.admin(),
                address,
            ))
        })
        .await
    };
    // Neither sees a Job come, so the successor's cache lacks those of whichever starts the Scans.
    let (first, second) = (start("first", false).await?, start("second", false).await?);
    each_holds(&[&first, &second], SHARDS / 2).await?;
    each_schedule_is_served_once(&[&first, &second]).await?;
    eventually("both have listed the Jobs", async || {
        let watches = |it: &Request| it.is_watch() && it.path().ends_with("/jobs");
        ensure!(
            [&first, &second]
                .iter()
                .all(|it| it.proxy.requests().iter().any(watches))
        );
        Ok(())
    })
    .await?;
    let lease = format!("e341d981.securecodebox.io-shard-0-of-{SHARDS}");
    let gauge = format!("leader_election_master_status{{name=\"{lease}\"}}");
    let (starter, successor) = match first.metric(&gauge).await? {
        1 => (&first, &second),
        _ => (&second, &first),
    };
    for number in 0..SCANS {
        let spec = json!({"scanType": "probe", "parameters": []});
        let scan = scan::object("Scan", "scans", &format!("s{number}"), spec);
        cluster.apply(&scan).await?;
    }
    let in_state = async |state: &str| {
        let scans = list(cluster, &scan::path("scans", "scans")).await?;
        anyhow::Ok(
            scans
                .iter()
                .filter(|it| it["status"]["state"] == state)
                .count(),
        )
    };
    eventually("the rest are in line", async || {
        running(cluster).await?;
        ensure!(in_state("Scanning").await? == LIMIT && in_state("Init").await? == SCANS - LIMIT);
        Ok(())
    })
    .await?;

    starter.stop().await?;
    eventually(
        "the successor holds back, and asks the server",
        async || {
            running(cluster).await?;
            let requests = successor.proxy.requests();
            ensure!(
                requests
                    .iter()
                    .filter(|it| it.uri.contains("scanner"))
                    .count()
                    >= 3
            );
            Ok(())
        },
    )
    .await?;
    successor.proxy.clear_rule();
    successor.proxy.cut_connections();

    let (third, fourth) = (start("third", true).await?, start("fourth", true).await?);
    each_holds(&[successor, &third, &fourth], SHARDS / 3).await?;
    each_schedule_is_served_once(&[successor, &third, &fourth]).await?;
    eventually("every Scan is done", async || {
        for job in running(cluster).await? {
            scan::pass(cluster, &job).await?;
        }
        ensure!(in_state("Done").await? == SCANS);
        Ok(())
    })
    .await?;
    let jobs = list(cluster, "/apis/batch/v1/namespaces/scans/jobs").await?;
    assert_eq!(jobs.len(), 2 * SCANS);

    // A scan Job is created in the first shard, and a parser's in the shard of its Scan.
    let replicas = [&first, &second, &third, &fourth];
    let mut created = evidence::writes(&replicas, |resource, name| {
        match (resource, &name.split('-').collect::<Vec<_>>()[..]) {
            ("jobs", ["parse", scan, _]) => Some(Group::of(&Key::new("scans", scan))),
            _ => None,
        }
    });
    assert!(BTreeSet::from_iter(created.iter().map(|it| &it.replica)).len() > 1);
    for replica in replicas {
        let is_start = |it: &Request| {
            it.method == "POST"
                && text(&evidence::body(it)["metadata"]["name"]).starts_with("scan-s")
        };
        let starts = replica.proxy.requests().into_iter().filter(is_start);
        created.extend(starts.map(|request| evidence::Sighting {
            time: request.time,
            replica: replica.name.to_owned(),
            group: Group::FIRST,
        }));
    }
    assert!(evidence::ensure_one_at_a_time(&replicas, SHARDS, created)? > 0);
    Ok(())
}
