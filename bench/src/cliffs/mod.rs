//! Inputs on which an audit's time could grow faster than their size, at one size and at ten times it.

mod check;
mod cluster;
mod inputs;

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use testbed::{Process, Scratch};
use xtask::table;

use self::check::time_check;
use self::inputs::Input;
use super::audit::scorecard::Scorecard;
use super::audit::stage;

const GROWTH: usize = 10;
const MOST_GROWTH: f64 = 12.0;
/// The CRDs in the smaller cluster.
const CRDS: usize = 30;

#[derive(Parser)]
pub struct Options {
    /// Measure only these
    #[arg(long, value_name = "CASES", value_delimiter = ',')]
    only: Vec<Case>,
    /// How often to measure each size
    #[arg(long, value_name = "N", default_value = "3")]
    runs: NonZeroUsize,
    /// Use the debug build, to try out the benchmark itself
    #[arg(long)]
    debug: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    /// One owned Pod with many violations
    Violations,
    /// An inventory policy on documents that alternate between many namespaces
    Namespaces,
    /// Many kinds in a file
    Kinds,
    /// Folders whose symbolic links part and meet again
    Symlinks,
    /// Many kinds on a real API server
    ClusterKinds,
}

/// Writes an input of some size into a folder.
type WriteInput = fn(&Scratch, usize) -> Result<Input>;

/// Each case on files: what its size counts, its smaller size, and its input.
const ON_FILES: [(Case, &str, usize, WriteInput); 4] = [
    (
        Case::Violations,
        "violations of one Pod",
        4000,
        inputs::owned_pod,
    ),
    (
        Case::Namespaces,
        "alternating namespaces",
        50,
        inputs::alternating_namespaces,
    ),
    (Case::Kinds, "kinds in a file", 2000, inputs::many_kinds),
    // Linux follows at most 40 links in one path.
    (
        Case::Symlinks,
        "levels of symlinks",
        3,
        inputs::meeting_symlinks,
    ),
];

pub async fn run(options: &Options) -> Result<()> {
    let (program, runs) = (stage::program(options.debug)?, options.runs.get());
    let wants = |case| options.only.is_empty() || options.only.contains(&case);
    table::heading(&format!(
        "cliffs: wall times, medians of {runs} runs{}",
        if options.debug { ", DEBUG BUILD" } else { "" },
    ));
    let start_up = time_files(&program, inputs::owned_pod, 1, runs).await?;
    println!(
        "  A check of one small object takes {start_up:.1?}, and each time on files includes that."
    );

    let mut scorecard = Scorecard::default();
    for (case, unit, size, write) in ON_FILES {
        if wants(case) {
            let time = async |size| time_files(&program, write, size, runs).await;
            let times = async { Ok([time(size).await?, time(GROWTH * size).await?]) };
            if let Some(times) = scorecard.attempt(unit, times.await) {
                report(unit, size, times, &mut scorecard);
            }
        }
    }
    if wants(Case::ClusterKinds) {
        let time = async |kinds| cluster::measure(&program, kinds, runs).await;
        let outcome = async { Ok([time(CRDS).await?, time(GROWTH * CRDS).await?]) };
        if let Some([small, large]) = scorecard.attempt("kinds in a cluster", outcome.await) {
            for (unit, times) in [
                ("kinds, check --cluster", [small.check, large.check]),
                (
                    "kinds, the first pass",
                    [small.first_pass, large.first_pass],
                ),
            ] {
                report(unit, CRDS, times, &mut scorecard);
            }
        }
    }
    scorecard.finish()
}

fn report(unit: &str, size: usize, [small, large]: [Duration; 2], scorecard: &mut Scorecard) {
    let larger = GROWTH * size;
    println!("  {size} and {larger} {unit}: {small:.1?} and {large:.1?}.");
    scorecard.add_ratio(
        format!("Time for {larger} / {size} {unit}"),
        large.div_duration_f64(small),
        MOST_GROWTH,
    );
}

async fn time_files(
    program: &Path,
    write: WriteInput,
    size: usize,
    runs: usize,
) -> Result<Duration> {
    let folder = Scratch::new()?;
    let Input { path, violations } = write(&folder, size)?;
    let check = || {
        Process::command(program)
            .arg("check")
            .flag("--filename", &path)
    };
    time_check(check, violations, runs)
        .await
        .with_context(|| format!("at the size {size}"))
}
