//! The reconcile loop: bounded concurrency, a deadline, backoff, Events and metrics.

mod failure;
mod queue;
#[cfg(test)]
mod tests;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};
use tracing::Instrument;

pub use self::failure::{Failure, Next};
use self::queue::Queue;
use crate::{Backoff, Change, Context, Key};

/// Covers a missed event on the thing that is awaited.
const WAIT: Duration = Duration::from_secs(300);
/// A conflict or two is routine and concerns no user.
const RETRIES_BEFORE_WARNING: u32 = 3;

/// What a [`Controller`] caches and reconciles: any Kubernetes resource, or a summary of one.
pub trait Object: Send + Sync + 'static {
    /// What Events about it refer to.
    fn reference(&self) -> ObjectReference;

    /// Of the objects that wait for a worker, the lowest goes first; equals go in order of arrival.
    fn priority(&self) -> i64 {
        0
    }
}

impl<K: kube::Resource<DynamicType = ()> + Send + Sync + 'static> Object for K {
    fn reference(&self) -> ObjectReference {
        self.object_ref(&())
    }
}

/// The limits of a [`Controller`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// How many objects are reconciled at once: 5.
    pub workers: usize,
    /// After this long a reconcile is dropped and retried: one minute.
    pub deadline: Duration,
    /// The pauses between one object's retries: from 100 ms to 5 minutes.
    pub backoff: Backoff,
    /// Whether failures become Events: yes. Off is for a reconciler that records its own.
    pub record_events: bool,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            workers: 5,
            deadline: Duration::from_secs(60),
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(300)),
            record_events: true,
        }
    }
}

/// Reconciles each object of its watches when it changes, never twice at once.
pub struct Controller<T> {
    context: Context,
    name: &'static str,
    limits: Limits,
    cache: Cache<T>,
    watches: Vec<BoxStream<'static, Change<T>>>,
}

/// A controller's objects, for looking them up and for waking them. It lags the controller's own writes.
pub struct Cache<T>(Arc<(Mutex<Queue<T>>, Notify)>);

impl<T> Clone for Cache<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Object> Cache<T> {
    /// The object as last seen.
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.0.0.lock().get(key)
    }

    /// Shows each object with its last reconcile's failure. `visit` must not use this cache.
    pub fn for_each(&self, mut visit: impl FnMut(&Key, &Arc<T>, Option<&Failure>)) {
        self.0
            .0
            .lock()
            .iter()
            .for_each(|(key, object, failure)| visit(key, object, failure));
    }

    /// Has these objects reconciled soon, cutting any timer or backoff short. Unknown keys are ignored.
    pub fn wake(&self, keys: impl IntoIterator<Item = Key>) {
        let keys: Vec<_> = keys.into_iter().collect();
        self.change(|queue| keys.iter().for_each(|key| queue.wake(key)));
    }

    fn change(&self, change: impl FnOnce(&mut Queue<T>)) {
        change(&mut self.0.0.lock());
        self.0.1.notify_one();
    }
}

impl<T: Object> Controller<T> {
    /// `name` is the `controller` label of its metrics and logs.
    pub fn new(context: &Context, name: &'static str, limits: Limits) -> Self {
        let cache = Cache(Arc::new((
            Mutex::new(Queue::new(name, &context.0.metrics)),
            Notify::new(),
        )));
        Self {
            context: context.clone(),
            name,
            limits,
            cache,
            watches: Vec::new(),
        }
    }

    /// Adds a source of objects, usually a [`watch`](crate::watch()). Sources must not overlap.
    pub fn watching(mut self, changes: impl Stream<Item = Change<T>> + Send + 'static) -> Self {
        self.watches.push(changes.boxed());
        self
    }

    /// The cache, which fills once the controller runs.
    pub fn cache(&self) -> Cache<T> {
        self.cache.clone()
    }

    /// Reconciles until shutdown, then lets running reconciles end. Dropping it aborts them.
    ///
    /// Nothing is reconciled, and `/readyz` fails, until every watch has listed its objects.
    pub async fn run<F, Outcome>(mut self, reconcile: F)
    where
        F: Fn(Arc<T>) -> Outcome + Send + Sync + 'static,
        Outcome: Future<Output = Result<Next, Failure>> + Send + 'static,
    {
        let (context, limits) = (self.context.clone(), self.limits);
        let metrics = &context.0.metrics;
        let label = &[self.name];
        metrics
            .max_workers
            .with_label_values(label)
            .set(limits.workers as i64);
        for counter in [&metrics.errors, &metrics.terminal_errors, &metrics.panics] {
            counter.with_label_values(label).reset();
        }
        for result in ["success", "requeue_after", "error"] {
            metrics
                .reconciles
                .with_label_values(&[self.name, result])
                .reset();
        }
        let active = metrics.active_workers.with_label_values(label);

        let mut feeds = JoinSet::new();
        let (listing, mut all_listed) = tokio::sync::mpsc::channel::<()>(1);
        for changes in std::mem::take(&mut self.watches) {
            feeds.spawn(feed(
                changes,
                self.cache(),
                context.clone(),
                self.name,
                listing.clone(),
            ));
        }
        drop(listing);
        context
            .shutdown()
            .run_until_cancelled(all_listed.recv())
            .await;

        let (this, reconcile) = (
            Arc::new(Runner {
                context: context.clone(),
                name: self.name,
                limits,
                cache: self.cache(),
            }),
            Arc::new(reconcile),
        );
        let (queue, changed) = &*self.cache.0;
        let mut workers = JoinSet::new();
        while !context.shutdown().is_cancelled() {
            let next_timer = queue.lock().wake_due(Instant::now());
            while workers.len() < limits.workers.max(1) {
                let Some((key, object)) = queue.lock().start() else {
                    break;
                };
                let span = tracing::error_span!("reconcile", controller = self.name, object = %key);
                let (this, reconcile) = (this.clone(), reconcile.clone());
                let work = async move {
                    this.work(&key, &object, async { reconcile(object.clone()).await })
                        .await
                };
                workers.spawn(work.instrument(span));
            }
            active.set(workers.len() as i64);
            tokio::select! {
                () = changed.notified() => {}
                Some(_) = workers.join_next() => {}
                // Without its watch the controller would look healthy and do nothing.
                Some(Err(error)) = feeds.join_next() => if error.is_panic() { std::panic::resume_unwind(error.into_panic()) },
                () = sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
                () = context.shutdown().cancelled() => {}
            }
        }
        while workers.join_next().await.is_some() {}
    }
}

/// Fills the cache from one watch, and drops `listing` when its first list is complete.
async fn feed<T: Object>(
    mut changes: BoxStream<'static, Change<T>>,
    cache: Cache<T>,
    context: Context,
    name: &'static str,
    listing: tokio::sync::mpsc::Sender<()>,
) {
    let mut unsynced = Some((
        listing,
        context
            .readiness()
            .hold(format!("{name} is listing its objects")),
    ));
    while let Some(change) = changes.next().await {
        match change {
            Change::Applied(key, object) => cache.change(|queue| queue.apply(key, object)),
            Change::Gone(key) => cache.change(|queue| queue.remove(&key)),
            Change::Synced => unsynced = None,
            Change::Failed { problem, .. } => {
                if let Some((_, not_ready)) = &mut unsynced {
                    *not_ready = context.readiness().hold(problem);
                }
            }
        }
    }
}

struct Runner<T> {
    context: Context,
    name: &'static str,
    limits: Limits,
    cache: Cache<T>,
}

impl<T: Object> Runner<T> {
    async fn work(
        &self,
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
        let outcome = match timeout(
            self.limits.deadline,
            AssertUnwindSafe(reconcile).catch_unwind(),
        )
        .await
        {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(_)) => {
                metrics.panics.with_label_values(label).inc();
                broken("the controller panicked; its log says where".to_owned())
            }
            Err(_) => broken(format!(
                "not finished after {}",
                crate::duration::format(self.limits.deadline)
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
