//! Makes the writes that a ScheduledScan's plan lists.

use std::sync::Arc;

use ctrl_common::{Cluster, Context, Failure, Meta, Next};
use kube::{
    Api, Resource, ResourceExt,
    api::{DynamicObject, Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::{
    observe::untyped,
    plan::{Plan, Run},
};
use crate::{
    api::{Scan, ScheduledScan, annotation},
    text::quotable,
};

pub async fn act(
    context: &Context,
    schedule: &mut ScheduledScan,
    plan: Plan,
) -> Result<Next, Failure> {
    let (cluster, events) = (context.cluster(), context.events());
    let (scans, reference) = (untyped::<Scan>(context, schedule), schedule.object_ref(&()));
    if let Some(findings) = plan.findings {
        let status = json!({"findings": findings});
        *schedule = cluster.patch_status(&schedule.metadata, status).await?;
    }
    // A failure to tidy up does not hold up a run.
    let unmarked = unmark(&scans, &plan.to_unmark).await;
    let tidied = unmarked.and(delete(cluster, &plan.to_prune).await);
    if let Some(name) = plan.blocked_by {
        let note = format!("the run waits for Scan {name} to finish");
        events.normal(&reference, "ConcurrencyPolicyBlocks", &note);
    }
    for scan in plan.to_replace {
        let name = scan.name_any();
        delete(cluster, &[scan]).await.inspect_err(|failure| {
            let note = format!("cannot delete Scan {name}: {}", failure.cause());
            events.warning(&reference, "JobDeletionFailed", &note);
        })?;
        let note = format!("deleted the unfinished Scan {name}");
        events.normal(&reference, "JobReplaced", &note);
    }
    let started = match plan.run {
        Some(Run::New(scan, second)) => Some(create(&scans, *scan, second).await?),
        Some(Run::Existing(name)) => Some(name),
        None => None,
    };
    if let Some(status) = plan.status {
        *schedule = cluster.patch_status(&schedule.metadata, status).await?;
    }
    if let Some(name) = started {
        tracing::info!(scan = name, "started a run");
        if plan.is_retrigger {
            let note = format!("the scan type has changed: created Scan {name}");
            events.normal(&reference, "Retriggered", &note);
        }
    }
    plan.failure.map_or(tidied, Err)?;
    Ok(plan.wake.map_or(Next::OnChange, Next::After))
}

/// The patch names no version, as each Scan's own reconciles are writing to it too.
async fn unmark(api: &Api<DynamicObject>, scans: &[Arc<Scan>]) -> Result<(), Failure> {
    for scan in scans {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation::FOLLOWS: null}}}));
        let (name, params) = (scan.name_any(), PatchParams::default());
        match api.patch(&name, &params, &patch).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            reply => drop(reply.map_err(Failure::during("update the new Scan"))?),
        }
    }
    Ok(())
}

/// Deletes each Scan in whatever version it has, but no other Scan of its name.
async fn delete(cluster: &Cluster, scans: &[Arc<Scan>]) -> Result<(), Failure> {
    for mut scan in scans.iter().map(|scan| Scan::clone(scan)) {
        scan.metadata.resource_version = None;
        cluster.delete(&scan).await?;
    }
    Ok(())
}

/// Creates the Scan, or finds the one that an earlier try has created. Returns its name.
async fn create(
    api: &Api<DynamicObject>,
    mut scan: DynamicObject,
    second: i64,
) -> Result<String, Failure> {
    const STEP: &str = "create the Scan";
    let stem = scan.name_any();
    // A schedule that was set back can come upon the name of an older run.
    for name in (second..).take(1000).map(|it| format!("{stem}-{it}")) {
        scan.metadata.name = Some(name.clone());
        match api.create(&PostParams::default(), &scan).await {
            Ok(_) => return Ok(name),
            Err(kube::Error::Api(status)) if status.is_already_exists() => {
                let holder = api.get(&name).await.map_err(Failure::during(STEP))?;
                if holder.annotation(annotation::FOLLOWS) == scan.annotation(annotation::FOLLOWS) {
                    return Ok(name);
                }
            }
            Err(error) => return Err(Failure::during(STEP)(error).map_text(quotable)),
        }
    }
    let cause = "its name and the next thousand are taken";
    Err(Failure::retry(STEP, cause))
}
