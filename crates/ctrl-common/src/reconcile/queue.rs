//! The order in which objects are reconciled.
//!
//! kube's scheduler has no priorities, cannot cancel a timer and does not tell its length.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use prometheus::{Histogram, IntCounter, IntGauge, IntGaugeVec};
use tokio::{sync::Notify, time::Instant};

use crate::{Failure, FailureKind, Key, metrics::Metrics};

/// How long an object waits for the store to show our own write. A broken watch must not stop its timers.
const ECHO: Duration = Duration::from_secs(30);

/// The objects that a [`Controller`](super::Controller) works on. Clones share them.
#[derive(Clone)]
pub struct WorkQueue(Arc<(Mutex<Queue>, Notify)>);

impl WorkQueue {
    pub(super) fn new(controller: &'static str, metrics: &Metrics) -> Self {
        let queue = Mutex::new(Queue::new(controller, metrics));
        Self(Arc::new((queue, Notify::new())))
    }

    /// Has these objects reconciled soon, and cuts their timers short. Unknown keys are ignored.
    pub fn wake(&self, keys: impl IntoIterator<Item = Key>) {
        let keys = Vec::from_iter(keys);
        if !keys.is_empty() {
            self.change(|queue| keys.iter().for_each(|key| queue.wake(key)));
        }
    }

    /// Has every object reconciled soon.
    pub fn wake_all(&self) {
        let keys = Vec::from_iter(self.lock().entries.keys().cloned());
        self.wake(keys);
    }

    /// How the object's last reconcile failed, if it did.
    pub fn failure(&self, key: &Key) -> Option<FailureKind> {
        Some(self.lock().failure(key)?.0.kind())
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.0.lock()
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut self.lock());
        self.0.1.notify_one();
    }

    pub(super) async fn changed(&self) {
        self.0.1.notified().await;
    }
}

pub(super) enum Work {
    Reconcile(Key),
    /// The object has gone, and no reconcile of it is running.
    Forget(Key),
}

/// How a reconcile ended.
#[derive(Default)]
pub(super) struct Ending {
    /// The failure, and how many of its kind came in a row.
    pub failed: Option<(Failure, u32)>,
    pub again: Option<Instant>,
    pub written: Option<Written>,
}

/// The version of its object that a reconcile left, if that is newer than the one that it got.
pub(super) struct Written {
    pub revision: u64,
    /// Whether the object is reconciled once the store has that version.
    pub runs_again: bool,
}

pub(super) struct Queue {
    entries: HashMap<Key, Entry>,
    /// By priority, then by arrival.
    ready: BTreeMap<(i64, u64), (Key, Instant)>,
    timers: BTreeSet<(Instant, Key)>,
    /// Kept separately from `entries`, so that an object that is deleted and made again is not run twice at once.
    running: HashMap<Key, DuringRun>,
    gone: Vec<Key>,
    arrivals: u64,
    gauges: Gauges,
}

struct Entry {
    priority: i64,
    /// The version in the store.
    revision: Option<u64>,
    place: Place,
    failed: Option<Box<(Failure, u32)>>,
    /// A write of ours that the store has not shown yet, and until when the object waits for that.
    echo: Option<Box<(Written, Instant)>>,
}

/// What has happened to an object while it is reconciled.
#[derive(Default)]
struct DuringRun {
    is_woken: bool,
    has_changed: bool,
    was_removed: bool,
    was_listed: bool,
}

#[derive(Clone, Copy)]
enum Place {
    Idle,
    Ready((i64, u64)),
    Timer(Instant),
}

struct Gauges {
    controller: &'static str,
    depth: IntGauge,
    adds: IntCounter,
    waited: Histogram,
    failing: IntGaugeVec,
}

impl Gauges {
    fn failing(&self, failed: &Option<Box<(Failure, u32)>>, change: i64) {
        if let Some(failed) = failed {
            self.failing
                .with_label_values(&[self.controller, failed.0.kind().label()])
                .add(change);
        }
    }
}

impl Queue {
    fn new(controller: &'static str, metrics: &Metrics) -> Self {
        let labels = &[controller, controller];
        for kind in ["retry", "wait", "stall"] {
            metrics
                .failing
                .with_label_values(&[controller, kind])
                .set(0);
        }
        let gauges = Gauges {
            controller,
            depth: metrics.queue_depth.with_label_values(labels),
            adds: metrics.queue_adds.with_label_values(labels),
            waited: metrics.queue_time.with_label_values(labels),
            failing: metrics.failing.clone(),
        };
        Self {
            entries: HashMap::new(),
            ready: BTreeMap::new(),
            timers: BTreeSet::new(),
            running: HashMap::new(),
            gone: Vec::new(),
            arrivals: 0,
            gauges,
        }
    }

    pub(super) fn failure(&self, key: &Key) -> Option<&(Failure, u32)> {
        self.entries.get(key)?.failed.as_deref()
    }

    /// Notes the version of an object that the store now has.
    pub(super) fn apply(&mut self, key: &Key, priority: i64, revision: Option<u64>) {
        let entry = self.entries.entry(key.clone()).or_insert(Entry {
            priority,
            revision,
            place: Place::Idle,
            failed: None,
            echo: None,
        });
        (entry.priority, entry.revision) = (priority, revision);
        if let Some(during) = self.running.get_mut(key) {
            during.has_changed = true;
            return;
        }
        let has_arrived = |echo: &mut Box<(Written, _)>| revision >= Some(echo.0.revision);
        let is_news = match entry.echo.take_if(has_arrived) {
            Some(echo) => echo.0.runs_again || revision > Some(echo.0.revision),
            // A version that is older than our write is no news.
            None => entry.echo.is_none(),
        };
        if is_news {
            self.wake(key);
        }
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.unschedule(key);
        if let Some(entry) = self.entries.remove(key) {
            self.gauges.failing(&entry.failed, -1);
        }
        match self.running.get_mut(key) {
            Some(during) => during.was_removed = true,
            None => self.gone.push(key.clone()),
        }
    }

    /// Stops waiting for our writes. A list can follow a restore of etcd, which has undone them.
    pub(super) fn forget_writes(&mut self) {
        for during in self.running.values_mut() {
            during.was_listed = true;
        }
        let mut waiting = Vec::new();
        for (key, entry) in &mut self.entries {
            waiting.extend(entry.echo.take().map(|_| key.clone()));
        }
        waiting.iter().for_each(|key| self.wake(key));
    }

    fn wake(&mut self, key: &Key) {
        if let Some(during) = self.running.get_mut(key) {
            during.is_woken = true;
            return;
        }
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        entry.echo.take_if(|echo| echo.1 <= Instant::now());
        if let Some((written, until)) = entry.echo.as_deref_mut() {
            written.runs_again = true;
            let until = *until;
            return self.set_timer(key, until);
        }
        let priority = entry.priority;
        if matches!(entry.place, Place::Ready((queued, _)) if queued == priority) {
            return;
        }
        self.arrivals += 1;
        let position = (priority, self.arrivals);
        self.move_to(key, Place::Ready(position));
        self.ready.insert(position, (key.clone(), Instant::now()));
        self.gauges.adds.inc();
        self.gauges.depth.set(self.ready.len() as i64);
    }

    /// Wakes the objects whose time has come, and says when the next one's will.
    pub(super) fn wake_due(&mut self, now: Instant) -> Option<Instant> {
        loop {
            let (at, key) = self.timers.first()?.clone();
            if at > now {
                return Some(at);
            }
            self.wake(&key);
        }
    }

    /// The most urgent work. An object is not handed out again before [`finish`](Self::finish).
    pub(super) fn start(&mut self) -> Option<Work> {
        if let Some(key) = self.gone.pop() {
            return Some(Work::Forget(key));
        }
        let (key, since) = self.ready.first_key_value()?.1.clone();
        self.unschedule(&key);
        self.gauges.waited.observe(since.elapsed().as_secs_f64());
        self.running.insert(key.clone(), DuringRun::default());
        Some(Work::Reconcile(key))
    }

    pub(super) fn finish(&mut self, key: &Key, ending: Ending) {
        let during = self.running.remove(key).unwrap_or_default();
        self.gone.extend(during.was_removed.then(|| key.clone()));
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        self.gauges.failing(&entry.failed, -1);
        entry.failed = ending.failed.map(Box::new);
        self.gauges.failing(&entry.failed, 1);
        let is_news = match ending.written {
            Some(_) if during.was_listed || during.was_removed => true,
            Some(written) if entry.revision < Some(written.revision) => {
                entry.echo = Some(Box::new((written, Instant::now() + ECHO)));
                false
            }
            Some(written) => written.runs_again || entry.revision > Some(written.revision),
            None => during.has_changed,
        };
        if is_news || during.is_woken {
            self.wake(key);
        } else if let Some(at) = ending.again {
            self.set_timer(key, at);
        }
    }

    fn set_timer(&mut self, key: &Key, at: Instant) {
        self.move_to(key, Place::Timer(at));
        self.timers.insert((at, key.clone()));
    }

    fn unschedule(&mut self, key: &Key) {
        self.move_to(key, Place::Idle);
        self.gauges.depth.set(self.ready.len() as i64);
    }

    fn move_to(&mut self, key: &Key, place: Place) {
        match self
            .entries
            .get_mut(key)
            .map(|entry| std::mem::replace(&mut entry.place, place))
        {
            Some(Place::Ready(position)) => drop(self.ready.remove(&position)),
            Some(Place::Timer(at)) => drop(self.timers.remove(&(at, key.clone()))),
            Some(Place::Idle) | None => {}
        }
    }
}
