//! Grants accesses through a slow driver, with one replica and with three.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use testbed::{Process, eventually, eventually_within, free_port};
use xtask::cost::{PATIENCE, median};
use xtask::table;

use super::cosi::stage::{Driver, Stage, create_accesses, ensure_all};
use super::cosi::total;

const CALL: &str = "200ms";
const SHARDS: usize = 6;
const REPLICAS: usize = 3;
const WANTED: f64 = 2.5;

#[derive(Parser)]
pub struct Options {
    /// The number of BucketAccesses, each to a bucket of its own
    #[arg(long, value_name = "N", default_value = "600")]
    accesses: NonZeroUsize,
    /// How many accesses each replica works on at once
    #[arg(long, value_name = "N", default_value = "2")]
    workers: NonZeroUsize,
    /// How often each side is measured, each time on a new control plane
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZeroUsize,
    /// Use the debug build, to try out the benchmark itself
    #[arg(long)]
    debug: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    /// From the creation of the first access to the grant of the last.
    wall: Duration,
    /// By replica.
    grants: Vec<usize>,
}

pub async fn run(options: Options) -> Result<()> {
    let stage = Stage::new(options.debug)?;
    let driver = Driver::start(&stage.peer, CALL)?;
    let Options {
        accesses,
        workers,
        runs,
        ..
    } = options;
    table::heading(&format!(
        "cosi-sidecar --shards {SHARDS} --workers {workers}: {accesses} accesses, {CALL} a call, median of {runs}"
    ));
    let (mut alone, mut shared) = (Vec::new(), Vec::new());
    for _ in 0..runs.get() {
        alone.push(measure(&options, &stage, &driver, 1).await?);
        shared.push(measure(&options, &stage, &driver, REPLICAS).await?);
    }
    let (alone, shared) = (median(alone), median(shared));
    let row = |run: &Run| {
        [
            run.grants.len().to_string(),
            format!("{:.1?}", run.wall),
            format!("{:?}", run.grants),
        ]
    };
    table::print(["REPLICAS", "WALL", "GRANTS"], &[row(&alone), row(&shared)]);
    let speedup = alone.wall.div_duration_f64(shared.wall);
    println!("\n{REPLICAS} replicas were {speedup:.2} times as fast as one.");
    ensure!(speedup >= WANTED, "they should be {WANTED} times as fast");
    Ok(())
}

async fn measure(options: &Options, stage: &Stage, driver: &Driver, count: usize) -> Result<Run> {
    let accesses = options.accesses.get();
    let (cluster, mut replicas) = (stage.with_buckets(accesses).await?, Vec::new());
    for _ in 0..count {
        let (command, port) = (stage.sidecar(&cluster, driver).await?, free_port()?);
        let process = command
            .flag("--shards", SHARDS.to_string())
            .flag("--workers", options.workers.to_string())
            .flag("--metrics-bind-address", format!("127.0.0.1:{port}"))
            .spawn()?;
        replicas.push((process, port));
    }
    eventually("the shards are shared out", async || {
        for (_, port) in &replicas {
            let held = total(*port, "flotilla_shards_held", |_| true).await?;
            ensure!(held == SHARDS / count, "a replica holds {held}");
        }
        Ok(())
    })
    .await?;

    let started = Instant::now();
    create_accesses(&cluster, accesses, accesses).await?;
    let grants = eventually_within(PATIENCE, "every access is granted", async || {
        let granted = |(process, _): &(Process, _)| process.logs().matches("AccessGranted").count();
        let grants = Vec::from_iter(replicas.iter().map(granted));
        ensure!(grants.iter().sum::<usize>() >= accesses, "{grants:?} are");
        Ok(grants)
    })
    .await?;
    let wall = started.elapsed();
    ensure_all(&cluster, "bucketaccesses", "accessGranted", accesses).await?;
    Ok(Run { wall, grants })
}
