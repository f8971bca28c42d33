//! What the controller costs while nothing changes.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use testbed::Process;
use xtask::audit::text;
use xtask::table;

use crate::audit::scorecard::Scorecard;
use crate::audit::stage::Stage;

const MOST_PERCENT: f64 = 1.0;

pub async fn measure(
    stage: &Stage<'_>,
    controller: &Process,
    period: Duration,
    scorecard: &mut Scorecard,
) -> Result<()> {
    let shape = stage.cluster.shape;
    table::heading(&format!("\nAt rest for {period:?}: {shape}, default flags"));
    let before = stage.statuses(controller).await?;
    let (start, cpu_before) = (SystemTime::now(), controller.cpu_time()?);
    tokio::time::sleep(period).await;
    let (end, cpu) = (SystemTime::now(), controller.cpu_time()? - cpu_before);
    let after = stage.statuses(controller).await?;

    let log = &stage.cluster.requests;
    ensure!(
        !log.during(UNIX_EPOCH..start)?.is_empty(),
        "the API server does not log the controller's lists"
    );
    let requests = log.during(start..end)?;
    let (lists, resumed): (Vec<_>, Vec<_>) = requests
        .iter()
        .partition(|request| request.reads_whole_collection());
    println!(
        "  {:.2} s of CPU. The API server logged {} lists, and {} watches that resumed.",
        cpu.as_secs_f64(),
        lists.len(),
        resumed.len()
    );
    for request in lists.iter().take(5) {
        println!("    {} {}", request.verb, request.path());
    }
    let percent = 100.0 * cpu.div_duration_f64(period);
    scorecard.add(
        format!("CPU at rest, {shape}"),
        format!("{percent:.2}% of a core"),
        &format!("under {MOST_PERCENT}%"),
        percent < MOST_PERCENT,
    );
    scorecard.add(
        "Lists at rest".to_owned(),
        lists.len().to_string(),
        "none",
        lists.is_empty(),
    );

    for (before, after) in before.iter().zip(&after) {
        let [old, new] =
            [before, after].map(|constraint| text(&constraint["status"]["auditTimestamp"]));
        ensure!(
            new > old,
            "the auditTimestamp of {} stayed at {old}",
            after["kind"]
        );
    }
    Ok(())
}
