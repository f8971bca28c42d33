//! Grants many accesses with an instant driver, beside a bare client that makes the same API calls.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::{ControlPlane, Launch, Process, Scratch, eventually, free_port, http_get};

use super::Cost;
use super::cost::{PATIENCE, median};
use crate::cosi::{self, API};
use crate::table;

const PEER: &str = "cosi-bench-peer";
/// How long the sidecar is watched for writes once it is done.
const AFTERWARDS: Duration = Duration::from_secs(10);

#[derive(Parser)]
pub struct Options {
    /// The number of BucketAccesses
    #[arg(long, value_name = "N", default_value = "1000")]
    accesses: NonZeroUsize,
    /// The number of buckets that they are spread over
    #[arg(long, value_name = "N", default_value = "100")]
    buckets: NonZeroUsize,
    /// How many accesses each side works on at once
    #[arg(long, value_name = "N", default_value = "8")]
    workers: NonZeroUsize,
    /// How often each side is measured, each time on a new control plane
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZeroUsize,
    /// Use the debug build, to try out the benchmark itself
    #[arg(long)]
    debug: bool,
}

struct Bench<'a> {
    options: &'a Options,
    controller: PathBuf,
    sidecar: PathBuf,
    peer: PathBuf,
    driver_address: String,
}

struct SidecarRun {
    cost: Cost,
    /// Events go out in the background, so only some are sent by the time all is granted.
    events: usize,
    requests: usize,
    writes_afterwards: usize,
}

pub async fn run(options: &Options) -> Result<()> {
    ensure!(
        options.buckets <= options.accesses,
        "--buckets must not exceed --accesses"
    );
    let build = if options.debug {
        testbed::binary
    } else {
        testbed::release_binary
    };
    let (controller, sidecar) = (build("cosi-controller")?, build("cosi-sidecar")?);
    let profile = (!options.debug).then_some("--release");
    let built = testbed::cargo()
        .args(["build", "--example", PEER])
        .args(profile)
        .status()?;
    ensure!(built.success(), "could not build {PEER}");
    let peer = sidecar.with_file_name("examples").join(PEER);
    let folder = Scratch::new()?;
    let socket = folder.path().join("cosi.sock");
    let _driver = Process::command(&peer)
        .arg("driver")
        .arg(&socket)
        .quiet()
        .spawn()?;
    let bench = Bench {
        options,
        controller,
        sidecar,
        peer,
        driver_address: format!("unix://{}", socket.display()),
    };

    let Options {
        accesses,
        buckets,
        workers,
        runs,
        ..
    } = options;
    table::heading(&format!(
        "cosi-sidecar: {accesses} accesses to {buckets} buckets, {workers} at once, median of {runs}"
    ));
    let (mut ours, mut bare) = (Vec::new(), Vec::new());
    for _ in 0..runs.get() {
        let run = bench.measure_sidecar().await?;
        bare.push(bench.measure_bare_client(run.events).await?);
        ours.push(run);
    }
    let cost = Cost::median(&ours.iter().map(|run| run.cost).collect::<Vec<_>>());
    let bare = Cost::median(&bare);
    table::print(
        ["", "WALL", "CPU", "PEAK MEMORY"],
        &[cost.row("cosi-sidecar"), bare.row("bare client")],
    );
    let events = median(ours.iter().map(|run| run.events));
    println!(
        "\nThe sidecar took {:.2} times as long. It made {} requests and the bare client {}.",
        cost.wall.div_duration_f64(bare.wall),
        median(ours.iter().map(|run| run.requests)),
        2 + 2 * buckets.get() + 4 * accesses.get() + events,
    );
    let writes: usize = ours.iter().map(|run| run.writes_afterwards).sum();
    println!("In the {AFTERWARDS:?} after its last Event it wrote {writes} times.");
    ensure!(
        writes == 0,
        "the sidecar writes to objects that are settled"
    );
    Ok(())
}

impl Bench<'_> {
    /// Without a Lease, whose renewals would count as writes.
    async fn sidecar(&self, cluster: &ControlPlane) -> Result<Launch> {
        let command = cosi::controller(cluster, "cosi-sidecar", &self.sidecar).await?;
        Ok(command
            .args([
                "--leader-elect=false",
                "--driver-addr",
                &self.driver_address,
            ])
            .flag("--workers", self.options.workers.to_string())
            .patience(PATIENCE))
    }

    /// A cluster whose buckets are ready and whose accesses wait, with no controller running.
    async fn prepare(&self) -> Result<ControlPlane> {
        let (buckets, accesses) = (self.options.buckets.get(), self.options.accesses.get());
        let cluster = ControlPlane::start().await?;
        cosi::install(&cluster).await?;
        let class = json!({"driverName": "instant", "deletionPolicy": "Delete"});
        create(&cluster, "BucketClass", "bucketclasses", 1, |_| {
            class.clone()
        })
        .await?;
        let class = json!({"driverName": "instant", "authenticationType": "Key"});
        create(
            &cluster,
            "BucketAccessClass",
            "bucketaccessclasses",
            1,
            |_| class.clone(),
        )
        .await?;
        let claim = |_| json!({"spec": {"bucketClassName": "n0", "protocols": ["S3"]}});
        create(
            &cluster,
            "BucketClaim",
            "namespaces/default/bucketclaims",
            buckets,
            claim,
        )
        .await?;
        {
            let _controller = cosi::controller(&cluster, "cosi-controller", &self.controller)
                .await?
                .spawn()?;
            let sidecar = self.sidecar(&cluster).await?.spawn()?;
            sidecar.wait_for_nth_log("BucketReady", buckets).await?;
            eventually("the claims are ready", async || {
                ensure_all(&cluster, "bucketclaims", "bucketReady", buckets).await
            })
            .await?;
        }
        let access = |number: usize| {
            let claim = format!("n{}", number % buckets);
            json!({"spec": {"bucketClaimName": claim, "bucketAccessClassName": "n0", "credentialsSecretName": format!("n{number}"), "protocol": "S3"}})
        };
        create(
            &cluster,
            "BucketAccess",
            "namespaces/default/bucketaccesses",
            accesses,
            access,
        )
        .await?;
        Ok(cluster)
    }

    async fn measure_sidecar(&self) -> Result<SidecarRun> {
        let (cluster, port, accesses) = (
            self.prepare().await?,
            free_port()?,
            self.options.accesses.get(),
        );
        let command = self
            .sidecar(&cluster)
            .await?
            .arg(format!("--metrics-bind-address=127.0.0.1:{port}"));
        let started = Instant::now();
        let sidecar = command.spawn()?;
        sidecar.wait_for_nth_log("AccessGranted", accesses).await?;
        let cost = Cost::of(&sidecar, started.elapsed())?;
        let events = total(port, "flotilla_events_total", |labels| {
            labels.contains("recorded")
        })
        .await?;
        let requests = total(port, "rest_client_requests_total", |_| true).await?;
        ensure_all(&cluster, "bucketaccesses", "accessGranted", accesses).await?;

        eventually("every Event is sent", async || {
            let handled = total(port, "flotilla_events_total", |_| true).await?;
            ensure!(handled >= accesses, "{handled} are");
            Ok(())
        })
        .await?;
        let writes = async || {
            total(port, "rest_client_requests_total", |labels| {
                !labels.contains("GET")
            })
            .await
        };
        let before = writes().await?;
        tokio::time::sleep(AFTERWARDS).await;
        let writes_afterwards = writes().await? - before;
        Ok(SidecarRun {
            cost: Cost {
                peak_bytes: sidecar.peak_rss()?,
                ..cost
            },
            events,
            requests,
            writes_afterwards,
        })
    }

    async fn measure_bare_client(&self, events: usize) -> Result<Cost> {
        let cluster = self.prepare().await?;
        let command = cosi::command_as(&cluster, "cosi-sidecar", &self.peer).await?;
        let command = command.args([
            "bare-client",
            &self.options.workers.to_string(),
            &events.to_string(),
        ]);
        let (cost, _) = Cost::of_command(command, &[0]).await?;
        ensure_all(
            &cluster,
            "bucketaccesses",
            "accessGranted",
            self.options.accesses.get(),
        )
        .await?;
        Ok(cost)
    }
}

/// Creates objects named `n0`, `n1` and so on.
async fn create(
    cluster: &ControlPlane,
    kind: &str,
    collection: &str,
    count: usize,
    body: impl Fn(usize) -> Value,
) -> Result<()> {
    let client = cluster.client();
    let post = async |number| {
        let mut object = body(number);
        object["apiVersion"] = json!("objectstorage.k8s.io/v1alpha1");
        (object["kind"], object["metadata"]) = (json!(kind), json!({"name": format!("n{number}")}));
        let request = http::Request::post(format!("{API}/{collection}"))
            .header("content-type", "application/json");
        client
            .request_text(request.body(object.to_string().into_bytes())?)
            .await?;
        anyhow::Ok(())
    };
    stream::iter(0..count)
        .map(post)
        .buffer_unordered(8)
        .try_collect()
        .await
}

async fn ensure_all(cluster: &ControlPlane, plural: &str, flag: &str, count: usize) -> Result<()> {
    let list = cluster.get(&format!("{API}/{plural}")).await?;
    let done = list["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["status"][flag] == true)
        .count();
    ensure!(done == count, "{done} of {count} {plural} have {flag}");
    Ok(())
}

/// The sum of a counter's series whose labels are wanted.
async fn total(port: u16, metric: &str, wanted: impl Fn(&str) -> bool) -> Result<usize> {
    let (_, page) = http_get(port, "/metrics").await?;
    let series = page
        .lines()
        .filter_map(|line| line.strip_prefix(metric)?.rsplit_once(' '));
    Ok(series
        .filter(|(labels, _)| wanted(labels))
        .map(|(_, value)| value.parse::<usize>())
        .sum::<Result<_, _>>()?)
}
