//! The reconcile loop: what wakes an object, bounded concurrency, a deadline, backoff and metrics.

mod queue;
mod runner;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tracing::Instrument;

pub use self::queue::WorkQueue;
use self::{queue::Work, runner::Runner};
use crate::{
    Backoff, Change, Context, Failure, Group, Key, Object, Owned, Store, Term, continuity::RECOVERY,
};

/// The rules for one kind.
pub trait Reconciler<T: Object>: Send + Sync + 'static {
    /// Brings the world in line with one object.
    ///
    /// `object` is a copy from the store. Keep it up to date with what is written to it, as
    /// [`Cluster::update`](crate::Cluster::update) does. The object is then not reconciled again
    /// before the store has the last write. After a success that write brings the object back for
    /// its next step. After a failure it does not, so it cuts no backoff short.
    fn reconcile(&self, object: &mut T) -> impl Future<Output = Result<Next, Failure>> + Send;

    /// Says which objects must share a shard. By default each goes by its own key.
    ///
    /// Replicas see a change at different times, so two may briefly work on an object whose group changes.
    fn group(key: &Key, _object: &T) -> Group {
        Group::of(key)
    }

    /// The place to drop what is remembered of an object. It is called in place of a reconcile
    /// when the object has gone, with `None`, and when another replica holds its shard.
    fn forget(&self, _key: &Key, _object: Option<&T>) {}
}

/// When a reconcile that succeeded runs again. A change to the object always runs it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Only when the object changes or something wakes it.
    OnChange,
    /// After this long. It replaces any earlier timer.
    After(Duration),
}

/// The limits of a [`Controller`].
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many objects are reconciled at once: 5.
    pub workers: usize,
    /// After this long a reconcile is dropped and retried: one minute.
    pub deadline: Duration,
    /// The pauses between one object's retries: from 100 ms to 5 minutes.
    pub backoff: Backoff,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            workers: 5,
            deadline: Duration::from_secs(60),
            backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(300)),
        }
    }
}

/// Reconciles each object of a store when it changes or is woken, never twice at once.
///
/// Every replica stores every object, and reconciles those whose shard it holds. Set up all stores
/// and controllers before the first controller runs, as that starts every watch.
pub struct Controller<T> {
    context: Context,
    name: &'static str,
    limits: Limits,
    objects: Store<T>,
    queue: WorkQueue,
}

impl<T: Object> Controller<T> {
    /// A controller of `objects`. `name` is the `controller` label of its metrics and logs.
    pub fn new(context: &Context, name: &'static str, limits: Limits, objects: &Store<T>) -> Self {
        let queue = WorkQueue::new(name, &context.0.metrics);
        let (for_changes, for_lists) = (queue.clone(), queue.clone());
        objects.on_change(move |change| {
            for_changes.change(|queue| match change.after {
                Some(object) => queue.apply(change.key, object.priority(), object.revision()),
                None => queue.remove(change.key),
            })
        });
        objects.on_list(move || for_lists.change(|queue| queue.forget_writes()));
        Self {
            context: context.clone(),
            name,
            limits,
            objects: objects.clone(),
            queue,
        }
    }

    /// On each change in `store`, wakes the objects that `concerns` names.
    pub fn watches<U: Send + Sync + 'static>(
        self,
        store: &Store<U>,
        concerns: impl Fn(&Change<U>) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        let queue = self.queue();
        store.on_change(move |change| queue.wake(concerns(change)));
        self
    }

    /// On each change in `store`, wakes the owners of the object that changed.
    pub fn owns<U: Owned + Send + Sync + 'static>(self, store: &Store<U>) -> Self {
        self.watches(store, |change| {
            // An owner is in the same namespace, or in none.
            let keys = |name| [Key::new(change.key.namespace(), name), Key::global(name)];
            Vec::from_iter(change.versions().flat_map(U::owners).flat_map(keys))
        })
    }

    /// The queue, to wake objects for causes that no store shows.
    pub fn queue(&self) -> WorkQueue {
        self.queue.clone()
    }

    /// Reconciles until shutdown, then lets running reconciles end. Dropping the future aborts them.
    ///
    /// Nothing is reconciled, and `/readyz` fails, until every store has listed its objects.
    /// Reconciles also wait while the process's watches list again after a restore of etcd.
    pub async fn run<R: Reconciler<T>>(self, reconciler: Arc<R>) {
        let Self {
            context,
            name,
            limits,
            objects,
            queue,
        } = self;
        let runner = Arc::new(Runner::new(&context, name, limits, &queue));
        let active = context.0.metrics.active_workers.with_label_values(&[name]);
        let mut watches = JoinSet::from_iter(context.0.watches.take());
        tokio::select! {
            _ = context.shutdown().run_until_cancelled(context.0.watches.listed()) => {}
            () = pass_on_panic(&mut watches) => {}
        }

        let mut workers = JoinSet::new();
        let mut holdings = context.shards().subscribe();
        let mut terms = holdings.borrow_and_update().clone();
        let mut recovery = RECOVERY.subscribe();
        while !context.shutdown().is_cancelled() {
            if *holdings.borrow_and_update() != terms {
                let before = std::mem::replace(&mut terms, holdings.borrow().clone());
                queue.wake(moved::<T, R>(&objects, &before, &terms));
            }
            let next_timer = queue.lock().wake_due(Instant::now());
            let held_until = recovery.borrow_and_update().held_until();
            let next_timer = held_until.or(next_timer);
            while held_until.is_none() && workers.len() < limits.workers.max(1) {
                let work = queue.lock().start();
                let key = match work {
                    Some(Work::Reconcile(key)) => key,
                    Some(Work::Forget(key)) => {
                        reconciler.forget(&key, None);
                        continue;
                    }
                    None => break,
                };
                let object = objects.get(&key);
                let term = |object| terms[R::group(&key, object).shard(terms.len())].clone();
                let (Some(term), Some(object)) = (object.as_deref().and_then(term), object.clone())
                else {
                    reconciler.forget(&key, object.as_deref());
                    queue.lock().finish(&key, Default::default());
                    continue;
                };
                let span = tracing::error_span!("reconcile", controller = name, object = %key);
                let (runner, reconciler) = (runner.clone(), reconciler.clone());
                let work = async move { runner.work(&*reconciler, &term, &key, &*object).await };
                workers.spawn(work.instrument(span));
            }
            active.set(workers.len() as i64);
            tokio::select! {
                () = queue.changed() => {}
                _ = holdings.changed() => {}
                _ = recovery.changed() => {}
                Some(_) = workers.join_next() => {}
                () = pass_on_panic(&mut watches) => {}
                () = sleep_until(next_timer.unwrap_or_else(Instant::now)), if next_timer.is_some() => {}
                () = context.shutdown().cancelled() => {}
            }
        }
        while workers.join_next().await.is_some() {}
    }
}

/// Never returns. Without one of its watches, the controller would look healthy and do nothing.
async fn pass_on_panic(watches: &mut JoinSet<()>) {
    while let Some(ended) = watches.join_next().await {
        if let Some(panic) = ended.err().and_then(|error| error.try_into_panic().ok()) {
            std::panic::resume_unwind(panic);
        }
    }
    std::future::pending().await
}

/// The objects of each shard that was won or lost.
fn moved<T: Object, R: Reconciler<T>>(
    objects: &Store<T>,
    before: &[Option<Term>],
    after: &[Option<Term>],
) -> impl Iterator<Item = Key> {
    let all = objects.filter(|_| true).into_iter();
    all.filter_map(|(key, object)| {
        let shard = R::group(&key, &object).shard(after.len());
        (before[shard] != after[shard]).then_some(key)
    })
}
