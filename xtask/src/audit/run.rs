//! One audit by a controller that writes Gatekeeper's log lines: ours, or Gatekeeper.

use std::ops::Range;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use serde_json::Value;
use testbed::{Launch, Process};

use super::{Findings, text};
use crate::bench::Cost;

pub struct Audit {
    pub id: String,
    pub findings: Findings,
    /// When it logged `audit_started` and `audit_finished`.
    pub period: Range<SystemTime>,
    /// The cost of that period. The memory is the peak of the whole process.
    pub cost: Cost,
    /// The same from the start of the process, so with loading and compiling the policies.
    pub cost_with_startup: Cost,
}

/// Starts a controller and waits for the end of its first audit.
pub async fn first_audit(launch: Launch) -> Result<(Process, Audit)> {
    let spawned = Instant::now();
    let controller = launch.spawn()?;
    let started = event(&controller, "audit_started").await?;
    let cpu_before = controller.cpu_time()?;
    let finished = event(&controller, "audit_finished").await?;
    let cost_with_startup = Cost::of(&controller, spawned.elapsed())?;

    let period = timestamp(&started)?..timestamp(&finished)?;
    let cost = Cost {
        wall: period.end.duration_since(period.start)?,
        cpu: cost_with_startup.cpu - cpu_before,
        ..cost_with_startup
    };
    let id = text(&started["audit_id"]).to_owned();
    let fields = [
        "constraint_kind",
        "resource_kind",
        "resource_namespace",
        "resource_name",
        "msg",
    ];
    let findings = controller
        .json_logs()
        .iter()
        .filter(|line| line["event_type"] == "violation_audited" && line["audit_id"] == id)
        .map(|line| fields.map(|field| text(&line[field]).to_owned()))
        .collect();
    Ok((
        controller,
        Audit {
            id,
            findings,
            period,
            cost,
            cost_with_startup,
        },
    ))
}

async fn event(controller: &Process, event_type: &str) -> Result<Value> {
    let line = controller
        .wait_for_log(&format!("\"{event_type}\""))
        .await?;
    serde_json::from_str(&line).with_context(|| format!("a log line is not JSON: {line}"))
}

fn timestamp(line: &Value) -> Result<SystemTime> {
    let seconds = line["ts"]
        .as_f64()
        .with_context(|| format!("a log line has no ts: {line}"))?;
    Ok(UNIX_EPOCH + Duration::try_from_secs_f64(seconds)?)
}
