//! Runs a reconciler, and reports its problems on the object, as an Event and in a metric.

use std::{collections::HashMap, sync::Arc};

use ctrl_common::{Cache, Change, Controller, Failure, Group, Key, Limits, Next, Object};
use futures::{StreamExt, channel::mpsc};
use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::watcher;
use parking_lot::Mutex;

use super::{Cluster, Kind, LastError, Mirror, Problem};
use crate::Meta;

/// How a reconcile ends. `None` leaves the object and its last error alone: it is not ours.
pub type Outcome = Result<Option<Next>, Problem>;

/// The rules for one kind.
pub trait Reconciler<K: kube::Resource>: Send + Sync + 'static {
    /// Acts on an object, which it keeps up to date with what it writes.
    fn reconcile(&self, object: &mut K) -> impl Future<Output = Outcome> + Send;

    /// The reason of the Event for a problem that brings none.
    fn reason(object: &K) -> &'static str;

    /// Which objects must be in the hands of one replica.
    fn group(object: &K) -> Group {
        Group::of(&Key::of(object))
    }

    /// Called with an object before and after each change, once the mirror has it.
    fn changed(&self, key: &Key, before: Option<&K>, after: Option<&K>);
}

struct Seen<K>(Arc<K>);

impl<K: Kind> Object for Seen<K> {
    fn reference(&self) -> ObjectReference {
        self.0.object_ref(&())
    }
}

/// Keeps a reconcile's own writes, when the watch brings them back, from repeating it or from
/// cutting its backoff short. Nothing relies on it for safety.
#[derive(Default)]
struct Echo {
    /// The version that the last reconcile left, and how it ended.
    expected: Option<(u64, Result<Next, Failure>)>,
    woken: bool,
}

/// The objects of one kind that wait to be reconciled.
pub struct Queue<K> {
    /// Every object of the kind, ours or not.
    pub mirror: Mirror<K>,
    cluster: Cluster,
    controller: Mutex<Option<Controller<Seen<K>>>>,
    cache: Cache<Seen<K>>,
    echoes: Mutex<HashMap<Key, Echo>>,
}

impl<K: Kind> Queue<K> {
    /// `name` is the `controller` label of its metrics and logs.
    pub fn new(cluster: &Cluster, name: &'static str, mut limits: Limits) -> Arc<Self> {
        limits.record_events = false;
        let controller = Controller::new(&cluster.context, name, limits);
        Arc::new(Self {
            mirror: Mirror::default(),
            cluster: cluster.clone(),
            cache: controller.cache(),
            controller: Mutex::new(Some(controller)),
            echoes: Mutex::default(),
        })
    }

    /// Has these objects reconciled soon.
    pub fn wake(&self, keys: impl IntoIterator<Item = Key>) {
        let keys: Vec<_> = keys.into_iter().collect();
        for key in &keys {
            if let Some(echo) = self.echoes.lock().get_mut(key) {
                echo.woken = true;
            }
        }
        self.cache.wake(keys);
    }

    /// Has every object reconciled soon.
    pub fn wake_all(&self) {
        let mut keys = Vec::new();
        self.cache.for_each(|key, _, _| keys.push(key.clone()));
        self.wake(keys);
    }

    /// Watches and reconciles until shutdown. Only the first call does anything.
    pub async fn run<R: Reconciler<K>>(self: &Arc<Self>, reconciler: &Arc<R>) {
        let Some(controller) = self.controller.lock().take() else {
            return;
        };
        let (sender, changes) = mpsc::channel(16);
        let feed = self
            .mirror
            .changes(
                &self.cluster,
                watcher::Config::default(),
                |key, before, after| {
                    if after.is_none() {
                        self.echoes.lock().remove(key);
                    }
                    reconciler.changed(key, before, after);
                },
            )
            .inspect(|change| {
                // After a restore of etcd, the version that an echo waits for may never come.
                if matches!(change, Change::Synced) {
                    let echoes = std::mem::take(&mut *self.echoes.lock());
                    self.cache.wake(echoes.into_keys());
                }
            })
            .map(|change: Change<Arc<K>>| Ok(change.map(|_, object| Seen(object))))
            .forward(sender);
        let (this, reconciler) = (self.clone(), reconciler.clone());
        let forgetful = self.clone();
        let controller = controller
            .grouped_by(|_, seen| R::group(&seen.0))
            .when_elsewhere(move |key, _| drop(forgetful.echoes.lock().remove(key)));
        let work = controller.watching(changes).run(move |seen| {
            let (this, reconciler) = (this.clone(), reconciler.clone());
            async move { this.work(&*reconciler, &seen.0).await }
        });
        tokio::select! {
            () = work => {}
            Ok(()) = feed => {}
        }
    }

    /// `queued` may be behind the mirror. Each later version then brings the object here again.
    async fn work<R: Reconciler<K>>(&self, reconciler: &R, queued: &K) -> Result<Next, Failure> {
        let key = Key::of(queued);
        let seen = self.mirror.get(key.namespace(), key.name());
        let Some(seen) = seen.filter(|seen| R::group(seen) == R::group(queued)) else {
            return Ok(Next::OnChange);
        };
        if let Some(verdict) = self.echo(&key, queued) {
            return verdict;
        }
        let mut object = K::clone(&seen);
        let verdict = match reconciler.reconcile(&mut object).await {
            Ok(None) => Ok(Next::OnChange),
            Ok(Some(next)) if object.is_deleted() => Ok(next),
            Ok(Some(next)) => match self.cluster.update(&mut object, LastError::clear).await {
                Ok(()) => Ok(next),
                Err(problem) => problem.verdict(),
            },
            Err(problem) => {
                self.report(R::reason(&object), &mut object, &problem).await;
                problem.verdict()
            }
        };
        let mut echoes = self.echoes.lock();
        match version(&object).filter(|left| Some(*left) > version(queued)) {
            Some(left) if echoes.contains_key(&key) => {
                let echo = echoes.entry(key).or_default();
                echo.expected = Some((left, verdict.clone()));
                // A fresh read may have brought in an edit or a deletion that is not acted on yet.
                echo.woken |= object.meta().generation != seen.meta().generation;
            }
            _ => drop(echoes.remove(&key)),
        }
        verdict
    }

    /// The last verdict, if `seen` holds nothing that the last reconcile did not know.
    fn echo(&self, key: &Key, seen: &K) -> Option<Result<Next, Failure>> {
        let mut echoes = self.echoes.lock();
        let echo = echoes.entry(key.clone()).or_default();
        if let (Some((left, verdict)), Some(seen)) = (&echo.expected, version(seen)) {
            if seen < *left {
                return Some(verdict.clone());
            }
            if seen == *left && !echo.woken && *verdict != Ok(Next::OnChange) {
                return echoes.remove(key)?.expected.map(|(_, verdict)| verdict);
            }
        }
        *echo = Echo::default();
        None
    }

    async fn report(&self, usual_reason: &str, object: &mut K, problem: &Problem) {
        if problem.is_conflict {
            return;
        }
        let (reason, message) = (
            problem.reason.as_deref().unwrap_or(usual_reason),
            problem.message(),
        );
        self.cluster.failures.with_label_values(&[reason]).inc();
        // The controller logs only what it gets as an error.
        match problem.verdict() {
            Ok(_) => self.cluster.warn(object, reason, &message),
            Err(_) => self.cluster.event("Warning", object, reason, &message),
        }
        let recorded = self
            .cluster
            .update(object, |object| LastError::record(object, reason, &message))
            .await;
        if let Err(problem) = recorded {
            tracing::debug!("{}", problem.message());
        }
    }
}

fn version(object: &impl Kind) -> Option<u64> {
    object.meta().resource_version.as_ref()?.parse().ok()
}
