//! audit-manager finds what breaks the example policies.

use std::path::Path;
use std::{env, fs, process};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use testbed::{ControlPlane, Process, read_manifests, workspace_root};

use crate::audit::{Installation, items, text};
use crate::table;

const EXAMPLES: &str = "examples/audit";

pub async fn show(cluster: &ControlPlane, program: &Path) -> Result<Process> {
    let examples = workspace_root().join(EXAMPLES);
    let workloads = read_manifests(examples.join("workloads"))?;
    let constraints = read_manifests(examples.join("policies/constraints"))?;
    table::heading(&format!(
        "audit-manager: {} policies and {} objects from {EXAMPLES}",
        constraints.len(),
        workloads.len()
    ));

    let installation = Installation::new(cluster, program, None).await?;
    cluster.apply_all(&workloads).await?;
    cluster
        .apply_path(examples.join("policies/sync.yaml"))
        .await?;
    let controller = installation.command().arg("--audit-interval=2").spawn()?;
    let templates = read_manifests(examples.join("policies/templates"))?;
    installation
        .create_policies(&controller, &templates, &constraints)
        .await?;
    let audited = installation
        .await_statuses(&controller, &constraints, None)
        .await?;

    let rows: Vec<_> = audited.iter().flat_map(violations).collect();
    ensure!(
        !rows.is_empty(),
        "the audit found nothing\n{}",
        controller.tail()
    );
    println!();
    table::print(["CONSTRAINT", "ACTION", "OBJECT", "MESSAGE"], &rows);
    println!(
        "\n{} violations, read from the constraints' status. Coverage is complete.",
        rows.len()
    );
    Ok(controller)
}

/// Writes the HTML report into the build folder, where it outlives the demo.
pub async fn write_report(cluster: &ControlPlane, program: &Path) -> Result<()> {
    println!();
    table::heading("audit-manager check --cluster -o html");
    let output = Process::command(program)
        .args(["check", "--cluster", "-o", "html"])
        .env("KUBECONFIG", cluster.kubeconfig())
        .quiet()
        .output()
        .await?;
    // The examples break policies that deny.
    ensure!(
        output.status.code() == Some(1),
        "check ended with {}\n{}",
        output.status,
        output.stderr
    );
    let path = env::current_exe()?.with_file_name("audit-report.html");
    // Another demo may be writing it too.
    let draft = path.with_extension(process::id().to_string());
    fs::write(&draft, output.stdout)
        .and_then(|()| fs::rename(&draft, &path))
        .with_context(|| format!("cannot write {}", path.display()))?;
    println!("\nOpen the report in a browser: {}", path.display());
    Ok(())
}

fn violations(constraint: &Value) -> impl Iterator<Item = [String; 4]> {
    items(&constraint["status"]["violations"])
        .iter()
        .rev()
        .map(|violation| {
            let (kind, name) = (text(&violation["kind"]), text(&violation["name"]));
            [
                text(&constraint["metadata"]["name"]).to_owned(),
                text(&violation["enforcementAction"]).to_owned(),
                match violation["namespace"].as_str() {
                    Some(namespace) => format!("{kind} {namespace}/{name}"),
                    None => format!("{kind} {name}"),
                },
                text(&violation["message"]).to_owned(),
            ]
        })
}
