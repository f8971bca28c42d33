//! `cargo xtask faults`.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testbed::StoreKind;
use testbed::faults::{Campaign, Outcome, Point, Scenario, Stage};

use crate::table;

#[derive(clap::Parser)]
#[command(after_help = "Examples:
  cargo xtask faults --scenario token :kill
  cargo xtask faults --store minio --driver-only
  cargo xtask faults --verbose cosi-sidecar:grant:DriverGrantBucketAccess:1:lose-reply")]
pub struct Options {
    /// Only the points whose names contain all of these. A whole name replays that point
    filters: Vec<String>,
    /// Only the scenarios whose names start with this; repeatable
    #[arg(long, value_name = "NAME")]
    scenario: Vec<String>,
    /// The store: seaweedfs, minio or garage. With the last two, only COSI's scenarios run
    #[arg(long, value_name = "NAME", default_value = "seaweedfs")]
    store: StoreKind,
    /// Only the points at a call to the COSI driver, or at a call of the driver to its store
    #[arg(long)]
    driver_only: bool,
    /// Only this many points of each step
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// Picks the sample, and which points share a run
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many runs overlap
    #[arg(long, default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// How long a step may take
    #[arg(long, value_name = "SECONDS", default_value_t = 90)]
    patience: u64,
    /// Take the programs from this folder, and build none
    #[arg(long, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
    /// Print the names of the points, and inject nothing
    #[arg(long)]
    list: bool,
    /// Print the writes of each step, and the state that a clean run leaves
    #[arg(long, short)]
    verbose: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let mut scenarios = Scenario::all()?;
    let is_named = |filter: &String, name: &str| filter.starts_with(&format!("{name}:"));
    let names = Vec::from_iter(scenarios.iter().map(|it| it.name.clone()));
    let mut filters = options.filters.iter();
    let only = filters.find_map(|filter| names.iter().find(|name| is_named(filter, name)));
    scenarios.retain(|it| {
        let wanted = &options.scenario;
        (wanted.is_empty() || wanted.iter().any(|start| it.name.starts_with(start)))
            && only.is_none_or(|name| *name == it.name)
            && (it.has_driver() || (options.store == StoreKind::SeaweedFs && !options.driver_only))
    });
    ensure!(
        !scenarios.is_empty(),
        "the scenarios are {}",
        names.join(", ")
    );

    let stage = Stage::start(&scenarios, options.binaries.as_deref(), options.store).await?;
    let campaign = Campaign {
        filters: options.filters,
        driver_only: options.driver_only,
        sample: options.sample,
        seed: options.seed,
        jobs: options.jobs.into(),
        patience: Duration::from_secs(options.patience),
        verbose: options.verbose,
    };
    if options.list {
        for point in campaign.list(&stage, &scenarios).await? {
            println!("{point}");
        }
        return Ok(());
    }
    let (started, decided) = (Instant::now(), Cell::new(0));
    let outcome = campaign.run(&stage, &scenarios, |point, failure| {
        decided.set(decided.get() + 1);
        if let Some(failure) = failure {
            println!("FAILED {point}\n{failure}");
        } else if decided.get() % 100 == 0 {
            eprintln!("{} points in {:.0?}", decided.get(), started.elapsed());
        }
    });
    let outcome = outcome.await?;
    summarise(&outcome);
    let (failed, all) = (outcome.failed.len(), decided.get());
    ensure!(all > 0, "no point has such a name; --list prints the names");
    ensure!(failed == 0, "{failed} of {all} points failed");
    println!(
        "All {all} points passed in {:.0?}. No log, Event or status holds any of {} secrets.",
        started.elapsed(),
        outcome.secrets
    );
    Ok(())
}

fn summarise(outcome: &Outcome) {
    for (point, _) in &outcome.failed {
        println!("failed: {point}");
    }
    let rows = outcome.points.iter().map(|(program, points)| {
        let is_its = |point: &Point| point.program() == *program;
        let passed = outcome.passed.iter().filter(|it| is_its(it)).count();
        let failed = outcome.failed.iter().filter(|it| is_its(&it.0)).count();
        let counts = [*points, passed, failed, points - passed - failed];
        let [points, passed, failed, untried] = counts.map(|count| count.to_string());
        [program.to_string(), points, passed, failed, untried]
    });
    let header = ["PROGRAM", "POINTS", "PASSED", "FAILED", "NOT TRIED"];
    table::print(header, &Vec::from_iter(rows));
}
