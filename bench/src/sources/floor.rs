//! Pod Security and a library of admission policies, against the time of sending the audit's lists.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use xtask::audit::{Installation, Search, first_audit};
use xtask::cost::Cost;
use xtask::table;

use super::Bench;
use crate::audit::lists::Floor;
use crate::audit::scorecard::Scorecard;

/// As a multiple of the floor's wall time.
const MOST_WALL: f64 = 2.0;
const POD_SECURITY: &str = "--pod-security=restricted";

#[derive(Deserialize)]
struct Report {
    violations: Vec<Violation>,
}

#[derive(Deserialize)]
struct Violation {
    constraint: Constraint,
}

#[derive(Deserialize)]
struct Constraint {
    kind: String,
}

pub async fn measure(bench: &Bench<'_>, pods: usize, scorecard: &mut Scorecard) -> Result<()> {
    let policies = bench.policies("vap/controls", "ValidatingAdmissionPolicy")?;
    let cluster = bench.settings.cluster(pods).await?;
    let (shape, api) = (cluster.shape, &cluster.control_plane);
    table::heading(&format!(
        "\nPod Security and {} admission policies on {shape}",
        policies.len()
    ));
    let installation = Installation::new(api, &bench.program, None).await?;
    api.apply_path(bench.corpus.join("vap/configuration"))
        .await?;
    for (_, policy) in &policies {
        let name = &policy["metadata"]["name"];
        let binding = json!({
            "apiVersion": policy["apiVersion"], "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": name},
            "spec": {
                "policyName": name, "validationActions": ["Audit"],
                "paramRef": {"name": "basic-control-configuration", "parameterNotFoundAction": "Deny"},
            },
        });
        api.apply_all(&[policy.clone(), binding]).await?;
    }

    let started = SystemTime::now();
    let (check, report) = bench
        .check(|| bench.check_command(&installation).arg(POD_SECURITY))
        .await?;
    let requests = cluster.requests.during(started..SystemTime::now())?;
    let mut totals = BTreeMap::<_, usize>::new();
    for violation in serde_json::from_str::<Report>(&report)?.violations {
        *totals.entry(violation.constraint.kind).or_default() += 1;
    }
    ensure!(
        totals.len() == 2,
        "both kinds of policy must find something, but there is {totals:?}"
    );
    let mut passes = Vec::new();
    for _ in 0..bench.settings.runs.get() {
        let (_, audit) =
            first_audit(installation.one_audit().arg(POD_SECURITY), Search::End).await?;
        passes.push(audit.cost_with_startup);
    }
    let pass = Cost::median(&passes);
    let floor = Floor::measure(api, &requests, bench.settings.runs.get()).await?;

    let costs = [
        ("check --cluster", check),
        ("First pass, with start-up", pass),
    ];
    table::print(
        ["", "WALL", "CPU", "PEAK MEMORY"],
        &costs.map(|(name, cost)| cost.row(name)),
    );
    println!("  Violations: {totals:?}.\n  {floor}");
    for (name, cost) in costs {
        let ratio = cost.wall.div_duration_f64(floor.wall);
        scorecard.add_ratio(
            format!("{name}: wall / the floor, {shape}"),
            ratio,
            MOST_WALL,
        );
    }
    Ok(())
}
