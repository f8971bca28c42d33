//! The reconcile loop: bounded concurrency, a deadline, backoff, Events and metrics.

mod failure;
mod queue;
mod runner;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream::BoxStream};
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::Instrument;

pub use self::failure::{Failure, Next};
use self::{queue::Queue, runner::Runner};
use crate::{Backoff, Change, Context, Group, Key, Term, continuity::RECOVERY};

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
///
/// Every replica caches every object, and reconciles those whose shard it holds.
pub struct Controller<T> {
    context: Context,
    name: &'static str,
    limits: Limits,
    cache: Cache<T>,
    watches: Vec<BoxStream<'static, Change<T>>>,
    group: fn(&Key, &T) -> Group,
    elsewhere: Box<Visit<T>>,
}

type Visit<T> = dyn Fn(&Key, &T) + Send + Sync;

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
            group: |key, _| Group::of(key),
            elsewhere: Box::new(|_, _| {}),
        }
    }

    /// Adds a source of objects, usually a [`watch`](crate::watch()). Sources must not overlap.
    pub fn watching(mut self, changes: impl Stream<Item = Change<T>> + Send + 'static) -> Self {
        self.watches.push(changes.boxed());
        self
    }

    /// Says which objects must share a shard. By default each goes by its own key.
    ///
    /// Replicas see a change at different times, so two may briefly work on an object whose group changes.
    pub fn grouped_by(mut self, group: fn(&Key, &T) -> Group) -> Self {
        self.group = group;
        self
    }

    /// Called in place of a reconcile for an object whose shard this replica does not hold, and for
    /// each object of a shard that it loses: the place to forget what is remembered of it.
    pub fn when_elsewhere(mut self, visit: impl Fn(&Key, &T) + Send + Sync + 'static) -> Self {
        self.elsewhere = Box::new(visit);
        self
    }

    /// The cache, which fills once the controller runs.
    pub fn cache(&self) -> Cache<T> {
        self.cache.clone()
    }

    /// Reconciles until shutdown, then lets running reconciles end. Dropping it aborts them.
    ///
    /// Nothing is reconciled, and `/readyz` fails, until every watch has listed its objects.
    /// Reconciles also wait while the process's watches list again after a restore of etcd.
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
        let mut holdings = context.shards().subscribe();
        let mut terms = holdings.borrow_and_update().clone();
        let mut recovery = RECOVERY.subscribe();
        while !context.shutdown().is_cancelled() {
            if *holdings.borrow_and_update() != terms {
                let before = std::mem::replace(&mut terms, holdings.borrow().clone());
                self.wake_moved(&before, &terms);
            }
            let next_timer = queue.lock().wake_due(Instant::now());
            let held_until = recovery.borrow_and_update().held_until();
            let next_timer = held_until.or(next_timer);
            while held_until.is_none() && workers.len() < limits.workers.max(1) {
                let Some((key, object)) = queue.lock().start() else {
                    break;
                };
                let shard = (self.group)(&key, &object).shard(terms.len());
                let Some(term) = terms[shard].clone() else {
                    (self.elsewhere)(&key, &object);
                    queue.lock().finish(&key, None, None);
                    continue;
                };
                let span = tracing::error_span!("reconcile", controller = self.name, object = %key);
                let (this, reconcile) = (this.clone(), reconcile.clone());
                let work = async move {
                    this.work(&term, &key, &object, async {
                        reconcile(object.clone()).await
                    })
                    .await
                };
                workers.spawn(work.instrument(span));
            }
            active.set(workers.len() as i64);
            tokio::select! {
                () = changed.notified() => {}
                _ = holdings.changed() => {}
                _ = recovery.changed() => {}
                Some(_) = workers.join_next() => {}
                // Without its watch the controller would look healthy and do nothing.
                Some(Err(error)) = feeds.join_next() => if error.is_panic() { std::panic::resume_unwind(error.into_panic()) },
                () = sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
                () = context.shutdown().cancelled() => {}
            }
        }
        while workers.join_next().await.is_some() {}
    }

    /// Wakes the objects of each shard that was won or lost.
    fn wake_moved(&self, before: &[Option<Term>], after: &[Option<Term>]) {
        let mut moved = Vec::new();
        self.cache.for_each(|key, object, _| {
            let shard = (self.group)(key, object).shard(after.len());
            moved.extend((before[shard] != after[shard]).then(|| key.clone()));
        });
        self.cache.wake(moved);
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
