//! Keeps each AcceptedFinding's status. Nothing is decided by it: it only informs users.

use std::sync::Arc;

use ctrl_common::{Context, Controller, Failure, Limits, Next, Reconciler, Store};
use jiff::Timestamp;
use kube::Resource;
use serde_json::json;

use super::Acceptance;
use crate::{
    api::{AcceptedFinding, AcceptedFindingStatus},
    watches::LONGEST_SLEEP,
};

const EXPIRED: &str = "Expired";

/// Sets the controller up at once. The future runs it.
pub fn write_statuses(
    context: &Context,
    limits: Limits,
    store: &Store<AcceptedFinding>,
) -> impl Future<Output = ()> + use<> {
    let controller = Controller::new(context, "acceptedfinding", limits, store);
    controller.run(Arc::new(Statuses(context.clone())))
}

struct Statuses(Context);

impl Reconciler<AcceptedFinding> for Statuses {
    async fn reconcile(&self, object: &mut AcceptedFinding) -> Result<Next, Failure> {
        let (status, next) = plan(object, Timestamp::now());
        if object.status.as_ref() != Some(&status) {
            let cluster = self.0.cluster();
            *object = cluster
                .patch_status(&object.metadata, json!(status))
                .await?;
            let (events, reference) = (self.0.events(), object.object_ref(&()));
            if let Some(problem) = &status.message {
                events.warning(&reference, "Invalid", problem);
            } else if status.state.as_deref() == Some(EXPIRED) {
                events.warning(&reference, EXPIRED, "its findings count again");
            }
        }
        Ok(next)
    }
}

pub fn plan(object: &AcceptedFinding, now: Timestamp) -> (AcceptedFindingStatus, Next) {
    let (state, message, expires) = match Acceptance::read(object) {
        Err(problem) => ("Invalid", Some(problem), None),
        Ok(acceptance) if acceptance.is_active(now) => ("Active", None, acceptance.expires),
        Ok(_) => (EXPIRED, None, None),
    };
    let status = AcceptedFindingStatus {
        observed_generation: object.metadata.generation,
        state: Some(state.into()),
        message,
    };
    let left = expires.map(|expires| now.duration_until(expires).unsigned_abs());
    let next = left.map_or(Next::OnChange, |left| Next::After(left.min(LONGEST_SLEEP)));
    (status, next)
}
