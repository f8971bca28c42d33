//! Many kinds on a real API server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::{ControlPlane, Process};
use xtask::audit::{Installation, Search, create_objects, first_audit};
use xtask::cost::median;

use super::check::time_check;
use super::inputs::{OBJECTS_PER_KIND, group_and_kind, objects_of_kind};
use crate::policy::Policy;

pub struct Times {
    pub check: Duration,
    /// From the start of the controller, so with discovery.
    pub first_pass: Duration,
}

/// The median wall times in a new cluster with so many CRDs.
pub async fn measure(program: &Path, kinds: usize, runs: usize) -> Result<Times> {
    let cluster = ControlPlane::start().await?;
    let installation = Installation::new(&cluster, program, None).await?;
    // The built-in kinds are left out, as their number does not grow.
    let mut groups = Vec::from_iter((0..kinds).map(|number| group_and_kind(number).0));
    groups.dedup();
    let policy = Policy::flag_bad(&Vec::from_iter(groups.iter().map(String::as_str)), &["*"]);
    let constraints = [policy.constraint];
    installation
        .install_policies(&[policy.template], &constraints)
        .await?;
    create_objects(&cluster, &Vec::from_iter((0..kinds).map(definition))).await?;
    // Unlike a plain create, applying waits until the kind is served.
    stream::iter((0..kinds).map(objects_of_kind))
        .map(Ok)
        .try_for_each_concurrent(16, async |objects| cluster.apply_all(&objects).await)
        .await?;

    let violations = kinds * OBJECTS_PER_KIND;
    let check = || {
        Process::command(program)
            .env("KUBECONFIG", &installation.kubeconfig)
            .args(["check", "--cluster"])
    };
    // The first run only warms up the API server, which is still busy with the new CRDs.
    time_check(check, violations, 1).await?;
    let check = time_check(check, violations, runs).await?;

    let mut passes = Vec::new();
    for _ in 0..runs {
        let (controller, audit) = first_audit(installation.one_audit(), Search::Whole).await?;
        let stored = installation
            .await_statuses(&controller, &constraints, Some(&audit.id))
            .await?;
        let found = &stored[0]["status"]["totalViolations"];
        ensure!(
            *found == violations,
            "the controller found {found} violations, not {violations}"
        );
        passes.push(audit.cost_with_startup.wall);
    }
    Ok(Times {
        check,
        first_pass: median(passes),
    })
}

fn definition(number: usize) -> Value {
    let (group, kind) = group_and_kind(number);
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        },
    })
}
