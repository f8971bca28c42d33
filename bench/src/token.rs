//! token-requestor fills many requests, beside a bare client that makes the same calls.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::{ControlPlane, Process, Signal, eventually, free_port, http_get};
use xtask::cost::{Cost, PATIENCE};
use xtask::{table, token};

const NAMESPACE: &str = "bench";
const BARE_CLIENT: &str = "bare-client";

#[derive(Parser)]
#[group(skip)]
pub struct Options {
    /// Secrets that ask for a token
    #[arg(long, default_value_t = 5000, value_parser = clap::value_parser!(u64).range(1..))]
    requests: u64,
    /// Secrets that do not
    #[arg(long, default_value_t = 20_000)]
    unrelated: u64,
    /// Requests that are worked on at once
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    workers: u16,
    /// Use debug builds, to try the benchmark itself
    #[arg(long)]
    debug: bool,
}

pub async fn run(options: &Options) -> Result<()> {
    let (program, bare_client) = build(options.debug)?;
    let Options {
        requests,
        unrelated,
        workers,
        ..
    } = *options;
    table::heading(&format!(
        "token-requestor: {requests} requests, {workers} workers"
    ));

    // A control plane each, so that neither finds a server that the other has warmed or filled.
    let (bare, bare_calls) = {
        let (cluster, kubeconfig) = prepare(requests).await?;
        let before = calls(&cluster).await?;
        let command = Process::command(bare_client)
            .arg(kubeconfig)
            .arg(workers.to_string());
        (
            Cost::of_command(command, &[0]).await?.0,
            calls_since(&cluster, &before).await?,
        )
    };

    let (cluster, kubeconfig) = prepare(requests).await?;
    let start = || Controller::start(&program, &kubeconfig, workers);
    let before = calls(&cluster).await?;
    let controller = start()?;
    controller
        .until(async || {
            Ok(controller
                .metric("token_requestor_tokens_issued_total")
                .await?
                >= requests)
        })
        .await?;
    let fill = controller.stop().await?;
    let our_calls = calls_since(&cluster, &before).await?;
    let (ours, theirs) = (writes(&our_calls), writes(&bare_calls));
    ensure!(
        ours == theirs && ours.values().sum::<u64>() == 3 * requests,
        "the writes differ: ours {ours:?}, the bare client's {theirs:?}"
    );

    // A restart reviews every token and would replace a bad one, so it also proves the fill.
    let restart = async || {
        let before = calls(&cluster).await?;
        let controller = start()?;
        controller
            .until(async || {
                Ok(controller
                    .metric("controller_runtime_reconcile_total")
                    .await?
                    >= requests
                    && controller.is_idle().await?)
            })
            .await?;
        let cost = controller.stop().await?;
        let made = calls_since(&cluster, &before).await?;
        let (reviewed, written) = (
            made.get("POST tokenreviews").copied().unwrap_or(0),
            writes(&made),
        );
        ensure!(reviewed == requests, "a restart reviewed {reviewed} tokens");
        ensure!(written.is_empty(), "a restart wrote: {written:?}");
        Ok(cost)
    };
    let restarted = restart().await?;
    create_secrets(&cluster, unrelated, |number| json!({"metadata": {"name": format!("unrelated-{number}")}, "stringData": {"key": "x".repeat(1024)}})).await?;
    let crowded = restart().await?;

    let row = |name: &str, cost: Cost| {
        let mut row = cost.row(name);
        row[3] = format!("{:.1} MiB", cost.peak_bytes as f64 / f64::from(1 << 20));
        row
    };
    println!();
    let rows = [
        row("bare client: fill", bare),
        row("controller: fill", fill),
        row("controller: restart", restarted),
        row(
            &format!("the same, with {unrelated} unrelated Secrets"),
            crowded,
        ),
    ];
    table::print(["", "WALL", "CPU", "PEAK MEMORY"], &rows);
    let reads = |calls: &Calls| {
        calls
            .iter()
            .filter(|(call, _)| call.starts_with("GET "))
            .map(|(_, count)| count)
            .sum::<u64>()
    };
    println!(
        "\nThe controller took {:.2} times as long as the bare client.",
        fill.wall.div_duration_f64(bare.wall)
    );
    println!(
        "Both made the same {} writes. They read {} and {} objects.",
        3 * requests,
        reads(&our_calls),
        reads(&bare_calls)
    );
    println!("Each restart reviewed {requests} tokens and wrote nothing.");
    Ok(())
}

/// The controller and the bare client, in the same profile.
fn build(debug: bool) -> Result<(PathBuf, PathBuf)> {
    if debug {
        return Ok((
            testbed::binary("token-requestor")?,
            testbed::example(BARE_CLIENT)?,
        ));
    }
    Ok((
        testbed::release_binary("token-requestor")?,
        testbed::release_example(BARE_CLIENT)?,
    ))
}

async fn prepare(requests: u64) -> Result<(ControlPlane, PathBuf)> {
    let cluster = ControlPlane::start().await?;
    let kubeconfig = token::install(&cluster).await?;
    cluster
        .post(
            "/api/v1/namespaces",
            &json!({"metadata": {"name": NAMESPACE}}),
        )
        .await?;
    let request = |number| {
        let name = format!("request-{number}");
        json!({"metadata": {
            "name": name,
            "labels": {"resources.gardener.cloud/purpose": "token-requestor"},
            "annotations": {
                "serviceaccount.resources.gardener.cloud/name": name,
                "serviceaccount.resources.gardener.cloud/namespace": NAMESPACE,
            },
        }})
    };
    create_secrets(&cluster, requests, request).await?;
    Ok((cluster, kubeconfig))
}

async fn create_secrets(
    cluster: &ControlPlane,
    count: u64,
    secret: impl Fn(u64) -> Value,
) -> Result<()> {
    let client = cluster.client();
    let create = async |number| {
        let request = http::Request::post(format!("/api/v1/namespaces/{NAMESPACE}/secrets"));
        client
            .request_text(request.body(serde_json::to_vec(&secret(number))?)?)
            .await?;
        Ok(())
    };
    stream::iter(0..count)
        .map(Ok)
        .try_for_each_concurrent(8, &create)
        .await
}

/// How many requests the API server has counted, by `VERB resource`.
type Calls = BTreeMap<String, u64>;

async fn calls(cluster: &ControlPlane) -> Result<Calls> {
    let page = cluster
        .client()
        .request_text(http::Request::get("/metrics").body(Vec::new())?)
        .await?;
    let mut calls = Calls::new();
    for line in page
        .lines()
        .filter(|line| line.starts_with("apiserver_request_total{"))
    {
        let label = |name: &str| line.split(&format!(",{name}=\"")).nth(1)?.split('"').next();
        let [verb, resource, subresource] =
            ["verb", "resource", "subresource"].map(|name| label(name).unwrap_or_default());
        if ["secrets", "serviceaccounts", "events", "tokenreviews"].contains(&resource) {
            *calls
                .entry(
                    format!("{verb} {resource} {subresource}")
                        .trim_end()
                        .to_owned(),
                )
                .or_default() += sample(line)?;
        }
    }
    Ok(calls)
}

async fn calls_since(cluster: &ControlPlane, before: &Calls) -> Result<Calls> {
    let mut calls = calls(cluster).await?;
    calls.retain(|call, count| {
        *count -= before.get(call).unwrap_or(&0);
        *count > 0
    });
    Ok(calls)
}

fn writes(calls: &Calls) -> Calls {
    let mut writes = calls.clone();
    writes.retain(|call, _| {
        !["GET ", "LIST ", "WATCH ", "POST tokenreviews"]
            .iter()
            .any(|read| call.starts_with(read))
    });
    writes
}

fn sample(line: &str) -> Result<u64> {
    let value = line
        .rsplit(' ')
        .next()
        .and_then(|value| value.parse::<f64>().ok());
    Ok(value.with_context(|| format!("not a sample: {line}"))? as u64)
}

struct Controller {
    process: Process,
    port: u16,
    started: Instant,
}

impl Controller {
    fn start(program: &Path, kubeconfig: &Path, workers: u16) -> Result<Self> {
        let (port, started) = (free_port()?, Instant::now());
        let command = token::command(program, kubeconfig)
            .flag("--metrics-bind-address", format!("127.0.0.1:{port}"));
        Ok(Self {
            process: command.flag("--workers", workers.to_string()).spawn()?,
            port,
            started,
        })
    }

    /// The sum of the samples that start with `prefix`.
    async fn metric(&self, prefix: &str) -> Result<u64> {
        let (_, page) = http_get(self.port, "/metrics").await?;
        page.lines()
            .filter(|line| line.starts_with(prefix))
            .map(sample)
            .sum()
    }

    async fn is_idle(&self) -> Result<bool> {
        Ok(self.metric("workqueue_depth").await?
            + self.metric("controller_runtime_active_workers").await?
            == 0)
    }

    async fn until(&self, done: impl AsyncFn() -> Result<bool>) -> Result<()> {
        self.process.wait_for_log("became the leader").await?;
        while !done().await? {
            ensure!(
                self.started.elapsed() < PATIENCE,
                "it does not finish\n{}",
                self.process.tail()
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    /// Its cost until now, and its peak memory until it has nothing left to do.
    async fn stop(self) -> Result<Cost> {
        let wall = self.started.elapsed();
        eventually("the controller is idle", async || {
            ensure!(self.is_idle().await?, "it is still working");
            Ok(())
        })
        .await?;
        let cost = Cost::of(&self.process, wall)?;
        self.process.signal(Signal::SIGTERM)?;
        ensure!(
            self.process.wait().await?.success(),
            "{}",
            self.process.tail()
        );
        Ok(cost)
    }
}
