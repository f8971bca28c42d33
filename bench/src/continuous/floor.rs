//! How the controller's first pass and `check --cluster` compare with sending their lists.

use anyhow::{Context, Result};
use xtask::cost::Cost;
use xtask::table;

use super::reference::Check;
use crate::audit::scorecard::Scorecard;
use crate::audit::stage::{FirstPass, Stage, compare_totals};

/// As a multiple of the floor's wall time.
const MOST_WALL: f64 = 2.0;
/// As a multiple of the CPU time that the API server needs for the floor.
const MOST_CPU: f64 = 0.75;

pub async fn measure(stage: &Stage<'_>, scorecard: &mut Scorecard) -> Result<FirstPass> {
    let shape = stage.cluster.shape;
    let (pass, floor) = stage.first_pass_and_floor().await?;
    table::heading(&format!("\ncheck --cluster -o json over {shape}"));
    let check = scorecard.attempt("check --cluster", check(stage, &pass).await);

    for (name, cost) in [("First pass", Some(pass.cost)), ("check --cluster", check)] {
        let Some(cost) = cost else { continue };
        scorecard.add_ratio(
            format!("{name}: wall / the floor, {shape}"),
            cost.wall.div_duration_f64(floor.wall),
            MOST_WALL,
        );
        scorecard.add_ratio(
            format!("{name}: CPU / the API server's, {shape}"),
            cost.cpu.div_duration_f64(floor.server_cpu),
            MOST_CPU,
        );
    }
    Ok(pass)
}

/// The median cost of runs that each find what `pass` found.
async fn check(stage: &Stage<'_>, pass: &FirstPass) -> Result<Cost> {
    let mut costs = Vec::new();
    for _ in 0..stage.workload.runs {
        let check = Check::run(stage).await?;
        compare_totals(&check.totals(1), &pass.totals).context("it differs from the controller")?;
        costs.push(check.cost);
    }
    let cost = Cost::median(&costs);
    table::print(["", "WALL", "CPU", "PEAK MEMORY"], &[cost.row("check")]);
    println!("  Each constraint's total equals the controller's.");
    Ok(cost)
}
