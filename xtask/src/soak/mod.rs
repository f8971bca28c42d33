//! `cargo xtask soak`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testbed::faults::Soak;

use crate::table;

#[derive(clap::Parser)]
pub struct Options {
    /// How long the API server is down
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    outage: u64,
    /// How long memory is watched; 0 leaves that out
    #[arg(long, value_name = "SECONDS", default_value_t = 1200)]
    duration: u64,
    /// How long each controller rests between two steps
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 1000)]
    pause: u64,
    /// Take the programs from this folder, and build none
    #[arg(long, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
}

pub async fn run(options: Options) -> Result<()> {
    let soak = Soak {
        outage: Duration::from_secs(options.outage),
        duration: Duration::from_secs(options.duration),
        pause: Duration::from_millis(options.pause),
    };
    let started = Instant::now();
    let report = |phase: &str| eprintln!("{:>5} s  {phase}", started.elapsed().as_secs());
    let seen = soak.run(options.binaries.as_deref(), report).await?;

    table::heading("From the API server's return to the end of a new step");
    let rows = seen.recoveries.iter().map(|(scenario, took)| {
        let [restart, outage, restore] = [0, 1, 2].map(|phase| format!("{:.1?}", took[phase]));
        let lives = seen
            .lives
            .get(scenario)
            .map_or("-".into(), usize::to_string);
        [scenario.clone(), restart, outage, restore, lives]
    });
    let header = ["SCENARIO", "RESTART", "OUTAGE", "RESTORE", "LIVES SINCE"];
    table::print(header, &Vec::from_iter(rows));
    println!(
        "No log, Event or status holds any of {} secrets.",
        seen.secrets
    );
    if seen.memory.is_empty() {
        return Ok(());
    }

    table::heading("Heap and stack");
    let rows = seen.memory.iter().map(|(program, trend)| {
        let verdict = if trend.is_flat() { "flat" } else { "GROWS" };
        [program.to_string(), trend.to_string(), verdict.to_owned()]
    });
    table::print(
        ["PROGRAM", "MEDIAN OF EACH QUARTER", ""],
        &Vec::from_iter(rows),
    );
    ensure!(
        seen.lives.values().all(|lives| *lives >= 4),
        "too little churn to judge memory by"
    );
    ensure!(
        seen.memory.values().all(|it| it.is_flat()),
        "memory is not flat"
    );
    Ok(())
}
