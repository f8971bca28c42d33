//! The time from a change until its violation is in the constraint's status.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{AsyncBufReadExt, Stream, StreamExt, TryStreamExt, stream};
use serde_json::Value;
use testbed::{ControlPlane, Process};
use tokio::sync::Notify;
use xtask::audit::{items, text};
use xtask::table;

use super::churn::{self, Change, Churn, Violation};
use super::reference::await_agreement;
use crate::audit::scorecard::Scorecard;
use crate::audit::stage::Stage;

const CHANGES_PER_SECOND: u32 = 50;
const LONGEST_P99: Duration = Duration::from_secs(2);
/// How long after the last change a violation may still show up.
pub const GRACE: Duration = Duration::from_secs(30);
/// The delay of a violation that no status listed.
pub const NEVER: Duration = Duration::MAX;

pub async fn measure(
    stage: &Stage<'_>,
    controller: &Process,
    seconds: usize,
    scorecard: &mut Scorecard,
) -> Result<()> {
    let shape = stage.cluster.shape;
    table::heading(&format!(
        "\nDelay: {shape}, {CHANGES_PER_SECOND} changes a second for {seconds} s, default flags"
    ));
    let churn = Churn::new(shape, &stage.workload.constraints)?;
    let changes: Vec<_> = churn.take(seconds * CHANGES_PER_SECOND as usize).collect();
    let awaited: BTreeSet<_> = changes
        .iter()
        .filter_map(|change| change.violation.as_ref())
        .collect();
    let mut watches = Vec::new();
    for constraint in &stage.workload.constraints {
        if awaited
            .iter()
            .any(|violation| constraint["kind"] == violation.constraint)
        {
            watches.push(Box::pin(
                watch(&stage.cluster.control_plane, constraint).await?,
            ));
        }
    }
    ensure!(
        !watches.is_empty(),
        "none of the changes is a new violation"
    );

    let (started, cpu_before) = (Instant::now(), controller.cpu_time()?);
    let played = Notify::new();
    let play = async {
        let sent = churn::play(&stage.cluster.control_plane, &changes, CHANGES_PER_SECOND).await?;
        played.notify_one();
        anyhow::Ok((sent, started.elapsed(), controller.cpu_time()? - cpu_before))
    };
    let give_up = async {
        played.notified().await;
        tokio::time::sleep(GRACE).await;
    };
    let versions = pin!(stream::select_all(watches).take_until(give_up));
    let sightings = first_sightings(versions, &awaited);
    let ((sent, wall, cpu), seen) = tokio::try_join!(play, sightings)?;

    let p99 = print_delays(&changes, &sent, &seen);
    let rate = changes.len() as f64 / wall.as_secs_f64();
    println!(
        "  The API server took {rate:.1} changes a second. The controller used {:.0}% of a core, and at most {} MiB.",
        100.0 * cpu.div_duration_f64(wall),
        controller.peak_rss()? >> 20
    );
    scorecard.add(
        format!("Change to status, p99, {shape}"),
        show(p99),
        &format!("at most {}", show(LONGEST_P99)),
        p99 <= LONGEST_P99,
    );
    let violations = await_agreement(stage, controller, 1).await?;
    println!(
        "  Afterwards each constraint's total equals a fresh audit's: {violations} violations."
    );
    Ok(())
}

/// Each version of a constraint from now on.
pub async fn watch(
    cluster: &ControlPlane,
    constraint: &Value,
) -> Result<impl Stream<Item = Result<Value>> + use<>> {
    // Without a version the server waits for its cache to catch up, and may give up on that.
    let path = cluster.collection_path(constraint).await?;
    let uri = format!("{path}?watch=true&resourceVersion=0");
    let events = cluster
        .client()
        .request_stream(http::Request::get(uri).body(Vec::new())?)
        .await?;
    let object = |line: String| async move {
        let mut event: Value = serde_json::from_str(&line)?;
        ensure!(event["type"] != "ERROR", "a watch failed: {line}");
        Ok(event["object"].take())
    };
    Ok(events.lines().err_into().and_then(object))
}

pub async fn first_sightings<'a>(
    mut constraints: impl Stream<Item = Result<Value>> + Unpin,
    awaited: &BTreeSet<&'a Violation>,
) -> Result<BTreeMap<&'a Violation, Instant>> {
    let mut seen = BTreeMap::new();
    while seen.len() < awaited.len() {
        let Some(constraint) = constraints.try_next().await? else {
            break;
        };
        let now = Instant::now();
        for listed in items(&constraint["status"]["violations"]) {
            let violation = Violation {
                constraint: text(&constraint["kind"]).to_owned(),
                object: text(&listed["name"]).to_owned(),
            };
            if let Some(violation) = awaited.get(&violation) {
                seen.entry(*violation).or_insert(now);
            }
        }
    }
    Ok(seen)
}

/// Returns the 99th percentile of them all.
fn print_delays(
    changes: &[Change],
    sent: &[Instant],
    seen: &BTreeMap<&Violation, Instant>,
) -> Duration {
    let mut by_constraint = BTreeMap::<&str, Vec<Duration>>::new();
    for (change, sent) in changes.iter().zip(sent) {
        if let Some(violation) = &change.violation {
            let delay = seen.get(violation).map_or(NEVER, |seen| *seen - *sent);
            by_constraint
                .entry(&violation.constraint)
                .or_default()
                .push(delay);
        }
    }
    let all: Vec<_> = by_constraint.values().flatten().copied().collect();
    let row = |(name, delays): (&&str, &Vec<Duration>)| {
        let [median, p99, longest] = [50, 99, 100].map(|percent| show(percentile(delays, percent)));
        [
            (*name).to_owned(),
            delays.len().to_string(),
            median,
            p99,
            longest,
        ]
    };
    let rows: Vec<_> = by_constraint
        .iter()
        .chain([(&"all", &all)])
        .map(row)
        .collect();
    table::print(
        ["NEW VIOLATIONS OF", "COUNT", "MEDIAN", "P99", "LONGEST"],
        &rows,
    );
    percentile(&all, 99)
}

/// By nearest rank, of at least one value.
fn percentile(delays: &[Duration], percent: usize) -> Duration {
    let mut sorted = delays.to_vec();
    sorted.sort();
    sorted[(sorted.len() * percent).div_ceil(100) - 1]
}

pub fn show(delay: Duration) -> String {
    match delay {
        NEVER => "never listed".to_owned(),
        _ => format!("{:.2} s", delay.as_secs_f64()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        for (count, percent, expected) in [
            (300, 99, 297),
            (300, 100, 300),
            (50, 99, 50),
            (3, 50, 2),
            (1, 50, 1),
        ] {
            let delays: Vec<_> = (1..=count).rev().map(Duration::from_secs).collect();
            assert_eq!(
                percentile(&delays, percent).as_secs(),
                expected,
                "p{percent} of {count}"
            );
        }
    }
}
