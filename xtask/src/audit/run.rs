//! One audit by a controller that writes Gatekeeper's log lines: ours, or Gatekeeper.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde_json::Value;
use testbed::{Launch, Process};

use super::{Findings, text};
use crate::cost::Cost;

const STARTED: &str = "\"audit_started\"";
const FINISHED: &str = "\"audit_finished\"";

/// An audit that has finished.
pub struct Audit {
    /// The `audit_id` of its log lines.
    pub id: String,
    /// When it logged `audit_started` and `audit_finished`.
    pub period: Range<SystemTime>,
    /// The cost of that period. The memory is the peak of the whole process.
    pub cost: Cost,
    /// The same from the start of the process, so with loading and compiling the policies.
    pub cost_with_startup: Cost,
}

impl Audit {
    /// The violations that it logged.
    pub fn findings(&self, controller: &Process) -> Findings {
        let fields = [
            "constraint_kind",
            "resource_kind",
            "resource_namespace",
            "resource_name",
            "msg",
        ];
        controller
            .json_logs()
            .iter()
            .filter(|line| line["event_type"] == "violation_audited" && line["audit_id"] == self.id)
            .map(|line| fields.map(|field| text(&line[field]).to_owned()))
            .collect()
    }
}

/// Where in a log to look for the end of an audit.
pub enum Search {
    /// All of the log.
    Whole,
    /// Searching a log that grows fast would take CPU time from the audit.
    End,
}

/// Starts a controller and waits for the end of its first audit.
pub async fn first_audit(launch: Launch, search: Search) -> Result<(Process, Audit)> {
    let spawned = SystemTime::now();
    let controller = launch.spawn()?;
    let started = parse(&controller.wait_for_log(STARTED).await?)?;
    let cpu_before = controller.cpu_time()?;
    let id = text(&started["audit_id"]).to_owned();
    let finished = parse(&match search {
        Search::Whole => controller.wait_for_log(FINISHED).await?,
        Search::End => finish_at_end_of_log(&controller, &id).await?,
    })?;

    let period = timestamp(&started)?..timestamp(&finished)?;
    let cost_with_startup = Cost::of(&controller, period.end.duration_since(spawned)?)?;
    let cost = Cost {
        wall: period.end.duration_since(period.start)?,
        cpu: cost_with_startup.cpu - cpu_before,
        ..cost_with_startup
    };
    Ok((
        controller,
        Audit {
            id,
            period,
            cost,
            cost_with_startup,
        },
    ))
}

/// Watches the last lines. If the log falls silent, the line may have slipped by: then it reads all.
async fn finish_at_end_of_log(controller: &Process, id: &str) -> Result<String> {
    const SILENCE: Duration = Duration::from_secs(30);
    let (mut tail, mut changed) = (String::new(), Instant::now());
    while changed.elapsed() < SILENCE {
        controller.ensure_running()?;
        tokio::time::sleep(Duration::from_millis(100)).await;
        let previous = std::mem::replace(&mut tail, controller.tail());
        if tail != previous {
            changed = Instant::now();
        }
        let is_finish =
            |line: &&str| line.contains(FINISHED) && line.contains(id) && line.ends_with('}');
        if let Some(line) = tail.lines().find(is_finish) {
            return Ok(line.to_owned());
        }
    }
    controller.wait_for_log(FINISHED).await
}

fn parse(line: &str) -> Result<Value> {
    serde_json::from_str(line).with_context(|| format!("a log line is not JSON: {line}"))
}

fn timestamp(line: &Value) -> Result<SystemTime> {
    let seconds = line["ts"]
        .as_f64()
        .with_context(|| format!("a log line has no ts: {line}"))?;
    Ok(UNIX_EPOCH + Duration::try_from_secs_f64(seconds)?)
}
