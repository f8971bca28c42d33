//! Timing a start, and reading a process's memory.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use testbed::{PATIENCE, Process, Signal, free_port, http_get};

use super::controllers::Controllers;

const POLL: Duration = Duration::from_millis(5);
/// A standby is ready too, and a new leader is so for an instant before it starts to list.
const STEADY: Duration = Duration::from_millis(500);

/// Starts a controller `count` times, each after the last has released the Lease. Leaves one running.
pub async fn starts(
    controllers: &Controllers,
    name: &str,
    count: u32,
) -> Result<(Process, Vec<Duration>)> {
    // Untimed, because the first request for a new CRD's objects waits for the API server's cache.
    let (mut process, _) = start(controllers, name).await?;
    let mut times = Vec::new();
    for _ in 0..count {
        process.signal(Signal::SIGTERM)?;
        process.wait().await?;
        let (next, time) = start(controllers, name).await?;
        process = next;
        times.push(time);
    }
    Ok((process, times))
}

async fn start(controllers: &Controllers, name: &str) -> Result<(Process, Duration)> {
    let port = free_port()?;
    let command = controllers
        .command(name)
        .await?
        .arg(format!("--health-probe-bind-address=127.0.0.1:{port}"))
        .arg(format!("--metrics-bind-address=127.0.0.1:{}", free_port()?));
    let began = Instant::now();
    let process = command.spawn()?;
    let mut ready_since = None;
    loop {
        let ready = process.stderr().contains("became the leader")
            && matches!(http_get(port, "/readyz").await, Ok((200, _)));
        if ready {
            let since = *ready_since.get_or_insert_with(Instant::now);
            if since.elapsed() >= STEADY {
                return Ok((process, since - began));
            }
        } else {
            ready_since = None;
            process.ensure_running()?;
            ensure!(
                began.elapsed() < PATIENCE,
                "{name} is not ready\n{}",
                process.tail()
            );
        }
        tokio::time::sleep(POLL).await;
    }
}

/// In bytes.
pub struct Memory {
    pub resident: u64,
    pub anonymous: u64,
}

impl Memory {
    pub fn of(process: &Process) -> Result<Self> {
        process.ensure_running()?;
        // Unlike /proc/PID/status, this counts the pages and does not estimate them.
        let rollup = std::fs::read_to_string(format!("/proc/{}/smaps_rollup", process.id()))?;
        let bytes = |field: &str| {
            let line = rollup.lines().find_map(|line| line.strip_prefix(field));
            let kibibytes = line.and_then(|line| line.split_whitespace().next());
            let kibibytes = kibibytes.with_context(|| format!("smaps_rollup has no {field}"))?;
            anyhow::Ok(kibibytes.parse::<u64>()? << 10)
        };
        Ok(Self {
            resident: bytes("Rss:")?,
            anonymous: bytes("Anonymous:")?,
        })
    }
}
