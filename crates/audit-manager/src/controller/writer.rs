//! Sends status writes, and shows in the metrics and the readiness how that goes.

use ctrl_common::NotReady;
use flotilla_policy::PolicyId;
use futures::{StreamExt, stream};

use super::{shared::Shared, status::StatusWrite};

const CONCURRENT_WRITES: usize = 8;

pub struct StatusWriter<'a> {
    shared: &'a Shared,
    /// Held while RBAC refuses the writes.
    not_ready: Option<NotReady>,
}

impl<'a> StatusWriter<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        Self {
            shared,
            not_ready: None,
        }
    }

    /// Returns the constraints whose write failed.
    pub async fn write(&mut self, writes: Vec<StatusWrite>) -> Vec<PolicyId> {
        let shared = self.shared;
        let attempt = async |mut write: StatusWrite| {
            let error = write.send(&shared.api).await.err()?;
            tracing::error!(target: "controller", process = "audit", "cannot write the status of {}: {error}", write.id);
            Some((write.id, error))
        };
        let attempts = stream::iter(writes)
            .map(attempt)
            .buffer_unordered(CONCURRENT_WRITES);
        let (failed, errors): (Vec<_>, Vec<_>) =
            attempts.filter_map(std::future::ready).unzip().await;
        shared.metrics.status_writes_pending(failed.len());
        let refusal = errors.iter().find(|error| error.code() == Some(403));
        let reason = refusal.map(|error| format!("cannot write the constraints' status: {error}"));
        self.not_ready = reason.map(|reason| shared.context.readiness().hold(reason));
        failed
    }
}
