//! What the statuses should say, by a fresh one-shot audit of the real cluster.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use testbed::{Process, eventually_within};
use xtask::audit::is_of_model;
use xtask::cost::Cost;

use crate::audit::stage::{Stage, Totals, compare_totals, totals};

/// How long a controller may still be busy with changes when the one-shot audit is over.
const CATCHING_UP: Duration = Duration::from_secs(120);

#[derive(Deserialize)]
struct Report {
    violations: Vec<Violation>,
}

#[derive(Deserialize)]
struct Violation {
    constraint: Constraint,
    object: Object,
}

#[derive(Deserialize)]
struct Constraint {
    kind: String,
}

#[derive(Deserialize)]
struct Object {
    namespace: String,
    name: String,
}

/// One run of `check --cluster -o json`.
pub struct Check {
    pub cost: Cost,
    report: Report,
}

impl Check {
    /// The report goes to a file, which is read only after the run has been timed.
    pub async fn run(stage: &Stage<'_>) -> Result<Self> {
        let check = Process::command(&stage.workload.program)
            .env("KUBECONFIG", &stage.installation.kubeconfig)
            .args(["check", "--cluster", "-o", "json"]);
        let (cost, report) = Cost::of_command(check, &[0, 1])
            .await
            .context("check --cluster")?;
        Ok(Self {
            cost,
            report: serde_json::from_str(&report)?,
        })
    }

    /// What it found, with the model's objects counted `copies` times.
    pub fn totals(&self, copies: usize) -> Totals {
        let mut totals = Totals::new();
        for Violation { constraint, object } in &self.report.violations {
            let is_copied = is_of_model(&object.namespace, &object.name);
            *totals.entry(constraint.kind.clone()).or_default() +=
                if is_copied { copies as u64 } else { 1 };
        }
        totals
    }
}

/// Waits until each constraint's total is what `check --cluster` finds, with the model's objects
/// counted `copies` times. Returns the sum.
pub async fn await_agreement(
    stage: &Stage<'_>,
    controller: &Process,
    copies: usize,
) -> Result<u64> {
    let expected = Check::run(stage).await?.totals(copies);
    eventually_within(
        CATCHING_UP,
        "the statuses agree with a fresh audit",
        async || compare_totals(&totals(&stage.statuses(controller).await?), &expected),
    )
    .await?;
    Ok(expected.values().sum())
}
