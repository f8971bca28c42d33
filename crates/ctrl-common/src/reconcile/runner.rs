//! One reconcile: its deadline, its fence, and what follows from how it ends.

use std::{panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use go_compat::duration;
use tokio::time::{Instant, timeout};

use super::{
    Limits, Next, Reconciler, WorkQueue,
    queue::{Ending, Written},
};
use crate::{Context, Failure, FailureKind, Key, Object, Term};

/// A late renewal of the Lease cancels a reconcile although the shard stays ours. Nothing else would wake the object.
const AFTER_CUT_OFF: Duration = Duration::from_secs(1);
/// Covers a missed event on the thing that is awaited.
const WAIT: Duration = Duration::from_secs(300);
/// A failed call or two is routine and concerns no user.
const RETRIES_BEFORE_WARNING: u32 = 3;
/// Objects that share another object lose several races in a row without any fault.
const CONFLICTS_BEFORE_WARNING: u32 = 8;

pub(super) struct Runner {
    context: Context,
    name: &'static str,
    limits: Limits,
    queue: WorkQueue,
}

impl Runner {
    /// Also gives the metrics their first series, so that a rate can be taken from the start.
    pub(super) fn new(
        context: &Context,
        name: &'static str,
        limits: Limits,
        queue: &WorkQueue,
    ) -> Self {
        let metrics = &context.0.metrics;
        let max_workers = metrics.max_workers.with_label_values(&[name]);
        max_workers.set(limits.workers as i64);
        for counter in [&metrics.errors, &metrics.terminal_errors, &metrics.panics] {
            counter.with_label_values(&[name]).reset();
        }
        for result in ["success", "requeue_after", "error"] {
            let reconciles = metrics.reconciles.with_label_values(&[name, result]);
            reconciles.reset();
        }
        Self {
            context: context.clone(),
            name,
            limits,
            queue: queue.clone(),
        }
    }

    pub(super) async fn work<T: Object, R: Reconciler<T>>(
        &self,
        reconciler: &R,
        term: &Term,
        key: &Key,
        stored: &T,
    ) {
        let (metrics, label) = (&self.context.0.metrics, &[self.name]);
        let (began, mut object) = (Instant::now(), stored.clone());
        let guarded = AssertUnwindSafe(reconciler.reconcile(&mut object)).catch_unwind();
        let Some(ended) = term.run(timeout(self.limits.deadline, guarded)).await else {
            let ending = Ending {
                again: Some(Instant::now() + AFTER_CUT_OFF),
                ..Ending::default()
            };
            return self.queue.change(|queue| queue.finish(key, ending));
        };
        let outcome = match ended {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => {
                metrics.panics.with_label_values(label).inc();
                let cause = "the controller panicked; its log says where";
                Err(Failure::retry("reconcile", cause))
            }
            Err(_) => {
                let limit = duration::format(self.limits.deadline);
                let cause = format!("not finished after {limit}");
                Err(Failure::retry("reconcile", cause))
            }
        };
        let time = metrics.reconcile_time.with_label_values(label);
        time.observe(began.elapsed().as_secs_f64());

        let revision = object.revision().filter(|it| Some(*it) > stored.revision());
        let written = revision.map(|revision| Written {
            revision,
            // A fresh read may have brought in an edit or a deletion that was not acted on.
            runs_again: outcome.is_ok()
                || object.generation() != stored.generation()
                || R::group(key, &object) != R::group(key, stored),
        });
        let (result, failed, delay) = match outcome {
            Ok(Next::OnChange) => ("success", None, None),
            Ok(Next::After(delay)) => ("requeue_after", None, Some(delay)),
            Err(failure) => {
                let in_a_row = self.report(key, stored, &failure);
                let (result, delay) = match failure.kind() {
                    FailureKind::Retry => {
                        let retries = &metrics.queue_retries;
                        retries.with_label_values(&[self.name, self.name]).inc();
                        ("error", Some(self.limits.backoff.delay(in_a_row)))
                    }
                    FailureKind::Wait => ("requeue_after", Some(WAIT)),
                    FailureKind::Stall => {
                        metrics.terminal_errors.with_label_values(label).inc();
                        ("error", None)
                    }
                };
                let delay = failure.again.or(delay);
                (result, Some((failure, in_a_row)), delay)
            }
        };
        if result == "error" {
            metrics.errors.with_label_values(label).inc();
        }
        let ending = Ending {
            failed,
            again: delay.and_then(|delay| Instant::now().checked_add(delay)),
            written,
        };
        self.queue.change(|queue| queue.finish(key, ending));
        let reconciles = metrics.reconciles.with_label_values(&[self.name, result]);
        reconciles.inc();
    }

    /// Tells the user of a failure, and returns how many of its kind have come in a row.
    fn report(&self, key: &Key, object: &impl Object, failure: &Failure) -> u32 {
        let (in_a_row, is_repeat) = match self.queue.lock().failure(key) {
            Some((last, count)) if last.kind() == failure.kind() => {
                (count.saturating_add(1), last == failure)
            }
            _ => (1, false),
        };
        let reason = failure.reason().unwrap_or(match failure.kind() {
            FailureKind::Retry => "Retrying",
            FailureKind::Wait => "Waiting",
            FailureKind::Stall => "Invalid",
        });
        let routine_below = match failure.reason() {
            _ if failure.is_conflict() => CONFLICTS_BEFORE_WARNING,
            None => RETRIES_BEFORE_WARNING,
            Some(_) => 0,
        };
        let text = failure.summary();
        match failure.kind() {
            FailureKind::Retry if in_a_row < routine_below => {
                tracing::debug!(attempt = in_a_row, "{text}");
                return in_a_row;
            }
            FailureKind::Retry => tracing::warn!(attempt = in_a_row, "{text}"),
            _ if is_repeat => {}
            FailureKind::Wait if failure.again.is_none() => tracing::info!("{text}"),
            FailureKind::Wait | FailureKind::Stall => tracing::warn!(reason, "{text}"),
        }
        let events = self.context.events();
        events.warning(&object.reference(), reason, &text);
        in_a_row
    }
}
