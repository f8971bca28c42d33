//! The delay of a trivial constraint's new violations, while a slow policy has minutes of work.

use std::collections::BTreeSet;
use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use serde_json::{Value, json};
use testbed::{ControlPlane, Process};
use xtask::audit::{Installation, Search, create_objects, first_audit, items, text};
use xtask::cost::Cost;
use xtask::table;

use super::churn::Violation;
use super::delay::{GRACE, NEVER, first_sightings, show, watch};
use crate::audit::scorecard::Scorecard;
use crate::policy::{Policy, bad_object, json_lines};

const TIME_PER_OBJECT: Duration = Duration::from_millis(1400);
const OBJECTS: usize = 200;
const VIOLATIONS: u32 = 10;
/// The pause is no multiple of the status interval or of an evaluation, so it meets all their phases.
const PAUSE: Duration = Duration::from_millis(1730);
const LONGEST: Duration = Duration::from_secs(3);

pub async fn measure(program: &Path, scorecard: &mut Scorecard) -> Result<()> {
    table::heading(&format!(
        "\nBeside a slow policy with {OBJECTS} objects to go through, default flags"
    ));
    let (slow, time_per_object) = calibrate(program).await?;
    println!("  The slow policy takes {time_per_object:.2?} of CPU an object.");
    let trivial = Policy::flag_bad(&[""], &["ConfigMap"]);

    let cluster = ControlPlane::start().await?;
    let installation = Installation::new(&cluster, program, None).await?;
    let templates = [slow.template.clone(), trivial.template.clone()];
    let constraints = [trivial.constraint.clone()];
    installation
        .install_policies(&templates, &constraints)
        .await?;
    create_objects(&cluster, &Vec::from_iter((0..OBJECTS).map(numbered))).await?;
    let (controller, _) = first_audit(installation.command(), Search::Whole).await?;
    installation
        .await_statuses(&controller, &constraints, None)
        .await?;

    let cpu_before = controller.cpu_time()?;
    let delays = delays(&cluster, &slow, &trivial).await?;
    controller.ensure_running()?;
    let cpu = controller.cpu_time()? - cpu_before;
    let shown = Vec::from_iter(delays.iter().copied().map(show));
    println!(
        "  From a new violation to its status: {}.",
        shown.join(", ")
    );
    println!("  Meanwhile the controller used {cpu:.1?} of CPU.");
    let longest = delays.into_iter().max().unwrap_or(NEVER);
    scorecard.add(
        "Change to status beside a slow policy, longest".to_owned(),
        show(longest),
        &format!("at most {}", show(LONGEST)),
        longest <= LONGEST,
    );

    ensure!(cpu >= 2 * time_per_object, "the slow policy hardly ran");
    ensure_unfinished(&cluster, &slow).await
}

/// Creates the slow constraint, and from that moment violations of the trivial one.
async fn delays(cluster: &ControlPlane, slow: &Policy, trivial: &Policy) -> Result<Vec<Duration>> {
    let violations = Vec::from_iter((0..VIOLATIONS).map(|number| Violation {
        constraint: text(&trivial.constraint["kind"]).to_owned(),
        object: format!("offender-{number}"),
    }));
    let versions = watch(cluster, &trivial.constraint).await?;
    cluster.apply(&slow.constraint).await?;
    let started = Instant::now();
    let due = |number: u32| started + PAUSE * number;

    let create = async {
        for (number, violation) in (0..).zip(&violations) {
            tokio::time::sleep_until(due(number).into()).await;
            // The slow policy has to evaluate each offender too.
            let mut offender = bad_object("v1", "ConfigMap", &violation.object);
            offender["data"] = numbered(OBJECTS + number as usize)["data"].take();
            create_objects(cluster, &[offender]).await?;
        }
        anyhow::Ok(())
    };
    let give_up = tokio::time::sleep_until((due(VIOLATIONS) + GRACE).into());
    let versions = pin!(versions.take_until(give_up));
    let awaited = BTreeSet::from_iter(&violations);
    let ((), seen) = tokio::try_join!(create, first_sightings(versions, &awaited))?;
    let delay = |(number, violation)| seen.get(violation).map_or(NEVER, |at| *at - due(number));
    Ok((0..).zip(&violations).map(delay).collect())
}

/// The delays prove nothing if the slow policy was done early, or was stopped.
async fn ensure_unfinished(cluster: &ControlPlane, slow: &Policy) -> Result<()> {
    let list = cluster
        .get(&cluster.collection_path(&slow.constraint).await?)
        .await?;
    let coverage = &list["items"][0]["status"]["coverage"];
    let is_behind = |gap: &Value| gap["reason"] == "PolicyBehind";
    ensure!(
        coverage["complete"] != true && items(&coverage["gaps"]).iter().all(is_behind),
        "the slow policy did not run throughout: its coverage is {coverage}"
    );
    Ok(())
}

/// A policy that takes about [`TIME_PER_OBJECT`] on this machine, and the time that it does take.
async fn calibrate(program: &Path) -> Result<(Policy, Duration)> {
    const TOLERANCE: f64 = 0.15;
    let (mut numbers, mut tried) = (40, Vec::new());
    while tried.len() < 12 {
        let policy = slow_policy(numbers);
        let check = Process::command(program)
            .args(["check", "-o=json", "-f=-", "--evaluation-timeout=1m"])
            .stdin(json_lines(
                policy.documents().into_iter().chain([numbered(0)]),
            ));
        let (cost, _) = Cost::of_command(check, &[0])
            .await
            .context("calibrating the slow policy")?;
        let factor = TIME_PER_OBJECT.div_duration_f64(cost.cpu);
        if (factor - 1.0).abs() <= TOLERANCE {
            return Ok((policy, cost.cpu));
        }
        tried.push(format!("{numbers} numbers took {:.2?}", cost.cpu));
        // A short run is mostly start-up, and says too little for a larger step.
        numbers = (numbers as f64 * factor.cbrt().min(2.0)).round() as usize;
    }
    bail!(
        "no size of the slow policy takes {TIME_PER_OBJECT:?}: {}",
        tried.join(", ")
    )
}

/// A policy that adds up every three of so many numbers. They start at the object's own, so no
/// memo helps.
fn slow_policy(numbers: usize) -> Policy {
    let rego = format!(
        r#"package slow
violation[{{"msg": "a sum is negative"}}] {{
  first := to_number(input.review.object.data.number)
  n := numbers.range(first, first + {numbers})
  n[_] + n[_] + n[_] < 0
}}"#
    );
    Policy::new("Slow", &rego, &[""], &["ConfigMap"])
}

fn numbered(number: usize) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"name": format!("number-{number}"), "namespace": "default"},
        "data": {"number": number.to_string()},
    })
}
