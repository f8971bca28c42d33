//! Makes the writes that a namespace's plan lists.

use ctrl_common::{Context, Failure, Key, Next};
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
    core::PartialObjectMeta,
};
use serde_json::Value;

use super::{plan::Plan, unchecked};
use crate::{api::ScheduledScan, text::quotable};

const FIELD_MANAGER: &str = "flotilla-discovery";

/// A write that fails holds up no other, except that no schedule is added while one could not go.
pub async fn act(context: &Context, namespace: &str, plan: Plan) -> Result<Next, Failure> {
    let (cluster, mut outcome) = (context.cluster(), Ok(()));
    for (object, reason, note) in &plan.warnings {
        context.events().warning(object, reason, note);
    }
    for schedule in &plan.to_delete {
        let deleted = cluster.delete(&**schedule).await;
        if deleted.is_ok() {
            tracing::info!(schedule = schedule.name_any(), "deleted a schedule");
        }
        outcome = outcome.and(deleted);
    }
    let has_room = outcome.is_ok();
    for schedule in &plan.to_apply {
        if has_room || !is_new(schedule) {
            outcome = outcome.and(apply(context, namespace, schedule).await);
        }
    }
    for schedule in &plan.to_release {
        outcome = outcome.and(unchecked::apply(context, schedule, None).await.map(drop));
    }
    for stop in &plan.to_stop {
        outcome = outcome.and(stop.act(cluster).await);
    }
    outcome.map(|()| plan.wake.map_or(Next::OnChange, Next::After))
}

fn is_new(schedule: &Value) -> bool {
    schedule["metadata"]["uid"].is_null()
}

/// Server-side apply removes what has left the template, and keeps what others have added.
async fn apply(context: &Context, namespace: &str, schedule: &Value) -> Result<(), Failure> {
    let name = schedule["metadata"]["name"].as_str().unwrap_or_default();
    let step = format!("write ScheduledScan {name}");
    if is_new(schedule) {
        let key = Key::new(namespace, name);
        let holder = context
            .cluster()
            .get::<PartialObjectMeta<ScheduledScan>>(&key);
        if holder.await?.is_some() {
            let cause = "one that is not discovery's has that name";
            return Err(Failure::retry(step, cause));
        }
    }
    let api = Api::<ScheduledScan>::namespaced(context.client().clone(), namespace);
    let params = PatchParams::apply(FIELD_MANAGER).force();
    let applied = api.patch(name, &params, &Patch::Apply(schedule)).await;
    applied.map_err(|error| Failure::during(step)(error).map_text(quotable))?;
    let verb = if is_new(schedule) {
        "created"
    } else {
        "updated"
    };
    tracing::info!(schedule = name, "{verb} a schedule");
    Ok(())
}
