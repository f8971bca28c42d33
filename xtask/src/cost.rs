//! What a piece of work cost, and how that compares.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testbed::{Launch, Process};

/// Slow peers on large clusters take this long at most.
pub const PATIENCE: Duration = Duration::from_secs(4 * 3600);

/// The time and the memory that a process took.
#[derive(Clone, Copy)]
pub struct Cost {
    /// The time that passed.
    pub wall: Duration,
    /// The CPU time of all its threads.
    pub cpu: Duration,
    /// Its largest resident memory.
    pub peak_bytes: u64,
}

impl Cost {
    /// What a process has used so far.
    pub fn of(process: &Process, wall: Duration) -> Result<Self> {
        Ok(Self {
            wall,
            cpu: process.cpu_time()?,
            peak_bytes: process.peak_rss()?,
        })
    }

    /// Runs a command to its end, and returns its cost and its standard output.
    pub async fn of_command(command: Launch, exit_codes: &[i32]) -> Result<(Self, String)> {
        let started = Instant::now();
        let process = command.patience(PATIENCE).quiet().spawn()?;
        let status = process.wait().await?;
        let cost = Self::of(&process, started.elapsed());
        let output = process.stdout();
        let expected = status.code().is_some_and(|code| exit_codes.contains(&code));
        ensure!(
            expected && !output.is_empty(),
            "it failed ({status})\n{}",
            process.tail()
        );
        Ok((cost?, output))
    }

    /// The median of each figure, over at least one run.
    pub fn median(runs: &[Self]) -> Self {
        Self {
            wall: median(runs.iter().map(|run| run.wall)),
            cpu: median(runs.iter().map(|run| run.cpu)),
            peak_bytes: median(runs.iter().map(|run| run.peak_bytes)),
        }
    }

    /// The figures as a row of a table.
    pub fn row(&self, name: &str) -> [String; 4] {
        [
            name.to_owned(),
            format!("{:.2} s", self.wall.as_secs_f64()),
            format!("{:.2} s", self.cpu.as_secs_f64()),
            format!("{} MiB", self.peak_bytes >> 20),
        ]
    }

    /// How many times `ours` each of these figures is.
    pub fn ratio_row(&self, ours: &Self) -> [String; 4] {
        [
            "theirs / ours".to_owned(),
            format!("{:.1}x", self.wall.div_duration_f64(ours.wall)),
            format!("{:.1}x", self.cpu.div_duration_f64(ours.cpu)),
            format!("{:.1}x", self.peak_bytes as f64 / ours.peak_bytes as f64),
        ]
    }
}

/// The middle one of at least one value.
pub fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> T {
    let mut values = Vec::from_iter(values);
    values.sort();
    values.swap_remove(values.len() / 2)
}
