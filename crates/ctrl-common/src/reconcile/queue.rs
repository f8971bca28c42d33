//! The cache of objects, and the order in which they are reconciled.
//!
//! kube's scheduler has no priorities, cannot cancel a timer and does not tell its length.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use prometheus::{Histogram, IntCounter, IntGauge, IntGaugeVec};
use tokio::time::Instant;

use super::{Failure, Object};
use crate::{Key, metrics::Metrics};

pub(super) struct Queue<T> {
    entries: HashMap<Key, Entry<T>>,
    /// By priority, then by arrival.
    ready: BTreeMap<(i64, u64), (Key, Instant)>,
    timers: BTreeSet<(Instant, Key)>,
    /// Apart from the entries, so that an object that is deleted and made again is not run twice at once.
    /// The value says whether it was woken meanwhile.
    running: HashMap<Key, bool>,
    arrivals: u64,
    gauges: Gauges,
}

struct Entry<T> {
    object: Arc<T>,
    place: Place,
    /// The last reconcile's failure, and how many of its kind came in a row.
    failed: Option<Box<(Failure, u32)>>,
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
                .with_label_values(&[self.controller, failed.0.kind()])
                .add(change);
        }
    }
}

impl<T: Object> Queue<T> {
    pub(super) fn new(controller: &'static str, metrics: &Metrics) -> Self {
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
            arrivals: 0,
            gauges,
        }
    }

    pub(super) fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.entries.get(key).map(|entry| entry.object.clone())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Key, &Arc<T>, Option<&Failure>)> {
        self.entries.iter().map(|(key, entry)| {
            (
                key,
                &entry.object,
                entry.failed.as_ref().map(|failed| &failed.0),
            )
        })
    }

    pub(super) fn failure(&self, key: &Key) -> Option<&(Failure, u32)> {
        self.entries.get(key)?.failed.as_deref()
    }

    pub(super) fn apply(&mut self, key: Key, object: T) {
        let object = Arc::new(object);
        match self.entries.get_mut(&key) {
            Some(entry) => entry.object = object,
            None => drop(self.entries.insert(
                key.clone(),
                Entry {
                    object,
                    place: Place::Idle,
                    failed: None,
                },
            )),
        }
        self.wake(&key);
    }

    pub(super) fn remove(&mut self, key: &Key) {
        self.unschedule(key);
        if let Some(entry) = self.entries.remove(key) {
            self.gauges.failing(&entry.failed, -1);
        }
    }

    pub(super) fn wake(&mut self, key: &Key) {
        if let Some(woken) = self.running.get_mut(key) {
            *woken = true;
            return;
        }
        let Some(entry) = self.entries.get(key) else {
            return;
        };
        let priority = entry.object.priority();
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

    /// The most urgent object. It is not handed out again before [`finish`](Self::finish).
    pub(super) fn start(&mut self) -> Option<(Key, Arc<T>)> {
        let (key, since) = self.ready.first_key_value()?.1.clone();
        self.unschedule(&key);
        self.gauges.waited.observe(since.elapsed().as_secs_f64());
        self.running.insert(key.clone(), false);
        let object = self
            .get(&key)
            .expect("an object leaves the queue before it leaves the cache");
        Some((key, object))
    }

    pub(super) fn finish(
        &mut self,
        key: &Key,
        failed: Option<(Failure, u32)>,
        again: Option<Instant>,
    ) {
        let woken = self.running.remove(key) == Some(true);
        let Some(entry) = self.entries.get_mut(key) else {
            return;
        };
        self.gauges.failing(&entry.failed, -1);
        entry.failed = failed.map(Box::new);
        self.gauges.failing(&entry.failed, 1);
        if woken {
            self.wake(key);
        } else if let Some(at) = again {
            entry.place = Place::Timer(at);
            self.timers.insert((at, key.clone()));
        }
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
