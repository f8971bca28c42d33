//! Grants many accesses with an instant driver, beside a bare client that makes the same API calls.

pub mod stage;

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::{ControlPlane, Launch, eventually, free_port, http_get};
use xtask::cost::Cost;
use xtask::cost::median;
use xtask::{cosi, table};

use self::stage::{Stage, create_accesses, ensure_all};

/// How long the sidecar is watched for writes once it is done.
const AFTERWARDS: Duration = Duration::from_secs(10);
/// The bare client lists the Buckets and the accesses.
const BARE_LISTS: usize = 2;
/// The bare client reads and creates the Secret, writes the access and its status, and reads the
/// Bucket and writes it twice.
const BARE_REQUESTS_PER_ACCESS: usize = 7;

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
    stage: Stage,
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
    let bench = Bench {
        options,
        stage: Stage::new(options.debug)?,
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
        BARE_LISTS + BARE_REQUESTS_PER_ACCESS * accesses.get() + events,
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
        let command = self.stage.sidecar(cluster, &self.stage.instant).await?;
        Ok(command
            .arg("--leader-elect=false")
            .flag("--workers", self.options.workers.to_string()))
    }

    /// A cluster whose buckets are ready and whose accesses wait, with no controller running.
    async fn prepare(&self) -> Result<ControlPlane> {
        let (buckets, accesses) = (self.options.buckets.get(), self.options.accesses.get());
        let cluster = self.stage.with_buckets(buckets).await?;
        create_accesses(&cluster, accesses, buckets).await?;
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
        let command = cosi::command_as(&cluster, "cosi-sidecar", &self.stage.peer).await?;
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

/// The sum of a metric's series whose labels are wanted.
pub async fn total(port: u16, metric: &str, wanted: impl Fn(&str) -> bool) -> Result<usize> {
    let (_, page) = http_get(port, "/metrics").await?;
    let series = page
        .lines()
        .filter_map(|line| line.strip_prefix(metric)?.rsplit_once(' '));
    Ok(series
        .filter(|(labels, _)| wanted(labels))
        .map(|(_, value)| value.parse::<usize>())
        .sum::<Result<_, _>>()?)
}
