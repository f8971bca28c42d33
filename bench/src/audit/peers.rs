//! Our cost beside that of OPA, gator and Gatekeeper, if they find the same.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::programs;
use xtask::audit::{Findings, library};
use xtask::cost::Cost;
use xtask::table;

use super::stage::Stage;
use super::{Measured, files, gatekeeper, lists, opa};

pub async fn against_opa(stage: &Stage<'_>) -> Result<()> {
    table::heading("\nAgainst OPA: Rego only, with start-up (OPA reads a file, on one thread)");
    let (workload, cluster) = (stage.workload, &stage.cluster.control_plane);
    let stripped: Vec<_> = workload
        .templates
        .iter()
        .filter_map(library::without_cel)
        .collect();
    set_targets(stage, &stripped).await?;
    let outcome =
        async { anyhow::Ok((stage.first_pass().await?, our_findings(stage).await?)) }.await;
    set_targets(stage, &workload.templates).await?;
    let (pass, findings) = outcome?;

    let mut policies = Vec::new();
    for (template, constraint) in workload.templates.iter().zip(&workload.constraints) {
        if let Some(source) = library::rego_source(template) {
            // As stored, so with the defaults of its parameters.
            policies.push((
                source,
                cluster.get(&stage.path_of(constraint).await?).await?,
            ));
        }
    }
    let has_rego = |kind: &str| {
        policies
            .iter()
            .any(|(_, constraint)| constraint["kind"] == kind)
    };
    let ours = Measured {
        cost: pass.with_startup,
        findings: findings
            .iter()
            .filter(|[kind, ..]| has_rego(kind))
            .cloned()
            .collect(),
    };
    let theirs = opa::measure(&policies, &lists::stored_objects(cluster).await?).await?;
    compare(&ours, &theirs, "OPA")
}

pub async fn against_gator(stage: &Stage<'_>) -> Result<()> {
    table::heading("\nAgainst gator: `audit-manager check` and `gator test` on the same file");
    let Some(gator) = programs::on_path("gator") else {
        println!("  Not measured: gator is not on PATH.");
        return Ok(());
    };
    let workload = stage.workload;
    let objects = lists::stored_objects(&stage.cluster.control_plane).await?;
    let input = files::Input::new(
        workload
            .templates
            .iter()
            .chain(&workload.constraints)
            .chain(&objects),
    )?;
    let ours = input
        .check(&workload.program, workload.runs)
        .await
        .context("audit-manager check")?;
    compare(
        &ours,
        &input.gator_test(&gator).await.context("gator test")?,
        "gator",
    )
}

/// Returns how many times as long as `our_cost` its audit takes.
pub async fn against_gatekeeper(stage: &Stage<'_>, program: &Path, our_cost: Cost) -> Result<f64> {
    let ours = Measured {
        cost: our_cost,
        findings: our_findings(stage).await?,
    };
    let theirs = gatekeeper::measure(program, &stage.cluster.control_plane).await?;
    compare(&ours, &theirs, "Gatekeeper")?;
    Ok(theirs.cost.wall.div_duration_f64(ours.cost.wall))
}

async fn our_findings(stage: &Stage<'_>) -> Result<Findings> {
    let installation = &stage.installation;
    let (_, findings) = installation
        .findings(installation.one_audit(), &stage.workload.constraints)
        .await?;
    Ok(findings)
}

async fn set_targets(stage: &Stage<'_>, templates: &[Value]) -> Result<()> {
    for template in templates {
        let patch = json!({"spec": {"targets": template["spec"]["targets"]}});
        let path = stage.path_of(template).await?;
        stage.cluster.control_plane.patch(&path, &patch).await?;
    }
    Ok(())
}

/// Prints both sides' figures, and their ratio only if they found the same.
pub(super) fn compare(ours: &Measured, theirs: &Measured, who: &str) -> Result<()> {
    let agreement = ours.findings.agree_with(&theirs.findings, who);
    let mut rows = vec![ours.cost.row("audit-manager"), theirs.cost.row(who)];
    rows.extend(agreement.is_ok().then(|| theirs.cost.ratio_row(&ours.cost)));
    table::print(["", "WALL", "CPU", "PEAK MEMORY"], &rows);
    println!(
        "  Both found the same {} violations in the model's objects.",
        agreement?
    );
    Ok(())
}
