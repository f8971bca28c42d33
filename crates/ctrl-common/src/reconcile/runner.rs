//! One reconcile: its deadline, its fence, and what follows from how it ends.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, timeout};

use super::{Cache, Failure, Limits, Next, Object};
use crate::{Context, Key, Term};

/// A fence can close for a moment in a term that goes on, and nothing else would wake the object.
const AFTER_CUT_OFF: Duration = Duration::from_secs(1);
/// Covers a missed event on the thing that is awaited.
const WAIT: Duration = Duration::from_secs(300);
/// A conflict or two is routine and concerns no user.
const RETRIES_BEFORE_WARNING: u32 = 3;

pub(super) struct Runner<T> {
    pub context: Context,
    pub name: &'static str,
    pub limits: Limits,
    pub cache: Cache<T>,
}

impl<T: Object> Runner<T> {
    pub(super) async fn work(
        &self,
        term: &Term,
        key: &Key,
        object: &T,
        reconcile: impl Future<Output = Result<Next, Failure>>,
    ) {
        let (metrics, label) = (&self.context.0.metrics, &[self.name]);
        let began = Instant::now();
        let broken = |cause: String| {
            Err(Failure::Retry {
                step: "reconcile",
                cause,
            })
        };
        let guarded = AssertUnwindSafe(reconcile).catch_unwind();
        let Some(ended) = term.run(timeout(self.limits.deadline, guarded)).await else {
            let again = Instant::now() + AFTER_CUT_OFF;
            return self
                .cache
                .change(|queue| queue.finish(key, None, Some(again)));
        };
        let outcome = match ended {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => {
                metrics.panics.with_label_values(label).inc();
                broken("the controller panicked; its log says where".to_owned())
            }
            Err(_) => broken(format!(
                "not finished after {}",
                go_compat::duration::format(self.limits.deadline)
            )),
        };
        metrics
            .reconcile_time
            .with_label_values(label)
            .observe(began.elapsed().as_secs_f64());

        let (result, failed, delay) = match outcome {
            Ok(Next::OnChange) => ("success", None, None),
            Ok(Next::After(delay)) => ("requeue_after", None, Some(delay)),
            Err(failure) => {
                let in_a_row = self.report(key, object, &failure);
                let (result, delay) = match failure {
                    Failure::Retry { .. } => {
                        metrics
                            .queue_retries
                            .with_label_values(&[self.name, self.name])
                            .inc();
                        ("error", Some(self.limits.backoff.delay(in_a_row)))
                    }
                    Failure::Wait { .. } => ("requeue_after", Some(WAIT)),
                    Failure::Stall { .. } => {
                        metrics.terminal_errors.with_label_values(label).inc();
                        ("error", None)
                    }
                };
                (result, Some((failure, in_a_row)), delay)
            }
        };
        if result == "error" {
            metrics.errors.with_label_values(label).inc();
        }
        let again = delay.and_then(|delay| Instant::now().checked_add(delay));
        self.cache.change(|queue| queue.finish(key, failed, again));
        metrics
            .reconciles
            .with_label_values(&[self.name, result])
            .inc();
    }

    /// Tells the user of a failure, and returns how many of its kind have come in a row.
    fn report(&self, key: &Key, object: &T, failure: &Failure) -> u32 {
        let (in_a_row, is_repeat) = match self.cache.0.0.lock().failure(key) {
            Some((last, count)) if last.kind() == failure.kind() => {
                (count.saturating_add(1), last == failure)
            }
            _ => (1, false),
        };
        let (events, text) = (self.context.events(), failure.to_string());
        let warn = |reason| {
            if self.limits.record_events {
                events.warning(&object.reference(), reason, &text);
            }
        };
        match failure {
            Failure::Retry { .. } if in_a_row < RETRIES_BEFORE_WARNING => {
                tracing::debug!(attempt = in_a_row, "{text}")
            }
            Failure::Retry { .. } => {
                tracing::warn!(attempt = in_a_row, "{text}");
                warn("Retrying");
            }
            Failure::Wait { .. } => {
                if !is_repeat {
                    tracing::info!("{text}");
                }
                warn("Waiting");
            }
            Failure::Stall { reason, .. } => {
                if !is_repeat {
                    tracing::warn!(reason, "{text}");
                }
                warn(reason);
            }
        }
        in_a_row
    }
}
