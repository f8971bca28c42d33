//! Peak memory on a cluster too large to load, through the first pass and a round of changes.

use anyhow::Result;
use xtask::table;

use super::churn::{self, Churn};
use super::reference::await_agreement;
use super::replay::Replay;
use crate::audit::model::Shape;
use crate::audit::scorecard::Scorecard;
use crate::audit::stage::{Stage, most_evaluated};

const MOST_MEBIBYTES: u64 = 256;
/// In the real cluster. Each reaches the controller once for every copy.
const CHANGES: usize = 200;
const CHANGES_PER_SECOND: u32 = 10;

pub async fn measure(stage: &Stage<'_>, copies: usize, scorecard: &mut Scorecard) -> Result<()> {
    let real = stage.cluster.shape;
    let shape = Shape {
        pods: real.pods * copies,
        ..real
    };
    table::heading(&format!("\nMemory: {shape}, REPLAYED"));
    println!(
        "  A real API server holds {real}. Its lists and watches are sent {copies} times over, under new names."
    );
    let replay = Replay::start(&stage.installation.kubeconfig, copies).await?;
    let launch = stage
        .installation
        .command()
        .env("KUBECONFIG", &replay.kubeconfig);
    let (controller, audit) = stage.start(launch).await?;
    let objects = most_evaluated(&stage.statuses(&controller).await?);
    println!(
        "  The first pass over {objects} objects took {:.1} s and {:.1} s of CPU.",
        audit.cost.wall.as_secs_f64(),
        audit.cost_with_startup.cpu.as_secs_f64()
    );
    let report = async |moment: &str| {
        let violations = await_agreement(stage, &controller, copies).await;
        println!(
            "  {moment}: a peak of {} MiB.",
            controller.peak_rss()? >> 20
        );
        println!(
            "    {} violations, each constraint's total as expected.",
            violations?
        );
        anyhow::Ok(())
    };
    report("After it").await?;

    let changes: Vec<_> = Churn::new(real, &stage.workload.constraints)?
        .take(CHANGES)
        .collect();
    churn::play(&stage.cluster.control_plane, &changes, CHANGES_PER_SECOND).await?;
    report(&format!("After {} changes", CHANGES * copies)).await?;

    let peak = controller.peak_rss()?;
    scorecard.add(
        format!("Peak memory, {shape} (replayed)"),
        format!("{} MiB", peak >> 20),
        &format!("at most {MOST_MEBIBYTES} MiB"),
        peak <= MOST_MEBIBYTES << 20,
    );
    Ok(())
}
