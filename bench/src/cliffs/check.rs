//! Timing `check`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use testbed::Launch;
use xtask::cost::median;

/// A run is given up after this long, as one that grows exponentially would never end.
const PATIENCE: Duration = Duration::from_secs(60);

/// The median wall time of a `check` that has to be complete and to find so many violations.
pub async fn time_check(
    check: impl Fn() -> Launch,
    violations: usize,
    runs: usize,
) -> Result<Duration> {
    #[derive(Deserialize)]
    struct Report {
        violations: Vec<IgnoredAny>,
    }

    let mut times = Vec::new();
    for _ in 0..runs {
        let started = Instant::now();
        let process = check().arg("-o=json").quiet().spawn()?;
        // `Process::wait` looks too seldom for a run of some hundredths of a second.
        let status = loop {
            if let Some(status) = process.exit_status()? {
                break status;
            }
            ensure!(
                started.elapsed() < PATIENCE,
                "it still ran after {PATIENCE:?}"
            );
            tokio::time::sleep(Duration::from_millis(1)).await;
        };
        times.push(started.elapsed());
        ensure!(
            status.code() == Some(1),
            "a complete check with violations exits with 1, but this one gave {status}\n{}",
            process.tail()
        );
        let found = serde_json::from_str::<Report>(&process.stdout())?
            .violations
            .len();
        ensure!(
            found == violations,
            "it found {found} violations, not {violations}"
        );
    }
    Ok(median(times))
}
