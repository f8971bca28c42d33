//! Sends status writes, and shows in the metrics and the readiness how that goes.

use ctrl_common::NotReady;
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

    /// Returns the writes that failed.
    pub async fn write(&mut self, writes: Vec<StatusWrite>) -> Vec<StatusWrite> {
        let Shared {
            api,
            metrics,
            context,
            ..
        } = self.shared;
        let attempt = async |mut write: StatusWrite| {
            let error = write.send(api).await.err()?;
            tracing::error!(target: "controller", process = "audit", "cannot write the status of {}: {error}", write.id);
            Some((write, error))
        };
        let attempts = stream::iter(writes)
            .map(attempt)
            .buffer_unordered(CONCURRENT_WRITES);
        let (failed, errors): (Vec<_>, Vec<_>) =
            attempts.filter_map(std::future::ready).unzip().await;
        metrics.status_writes_pending(failed.len());
        let refusal = errors.iter().find(|error| error.code() == Some(403));
        self.not_ready = refusal.map(|error| {
            context
                .readiness()
                .hold(format!("cannot write the constraints' status: {error}"))
        });
        failed
    }
}
