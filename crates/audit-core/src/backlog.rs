//! The objects that one policy has yet to evaluate.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    sync::Arc,
};

use flotilla_policy::Gvk;

use crate::object::Object;

#[derive(Default)]
pub struct Backlog {
    /// The kinds of which it must have every object, each with the place to go on from.
    pub sweeps: BTreeMap<Arc<Gvk>, Bound<Arc<Object>>>,
    /// Single objects, oldest first, each with the interval in which it came.
    queue: VecDeque<(Arc<Object>, u32)>,
    queued: BTreeSet<Arc<Object>>,
    /// The number of the current interval, and of the one in which the sweeps began.
    interval: u32,
    sweeping_since: u32,
    /// The interval in which the oldest object came that a job has taken.
    taken_since: Option<u32>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.sweeps.is_empty() && self.queue.is_empty()
    }

    pub fn start_interval(&mut self) {
        self.interval += 1;
    }

    /// Whether some work has waited through a whole interval.
    pub fn is_overdue(&self) -> bool {
        let sweeps = (!self.sweeps.is_empty()).then_some(self.sweeping_since);
        let oldest = [
            sweeps,
            self.queue.front().map(|(_, since)| *since),
            self.taken_since,
        ];
        oldest
            .into_iter()
            .flatten()
            .any(|since| since + 1 < self.interval)
    }

    /// Where a sweep of this kind goes on from. If there is none, it starts one.
    pub fn sweep(&mut self, gvk: &Arc<Gvk>) -> &mut Bound<Arc<Object>> {
        if self.sweeps.is_empty() {
            self.sweeping_since = self.interval;
        }
        self.sweeps.entry(gvk.clone()).or_insert(Bound::Unbounded)
    }

    pub fn push(&mut self, object: &Arc<Object>) {
        if self.queued.insert(object.clone()) {
            self.queue.push_back((object.clone(), self.interval));
        }
    }

    /// The oldest single objects, as long as they are of one kind.
    pub fn take(&mut self, most: usize) -> Vec<Arc<Object>> {
        self.taken_since = self.queue.front().map(|(_, since)| *since);
        let is_alike = |(object, _): &&(Arc<Object>, u32)| object.gvk == self.queue[0].0.gvk;
        let count = self.queue.iter().take(most).take_while(is_alike).count();
        let taken = Vec::from_iter(self.queue.drain(..count).map(|(object, _)| object));
        for object in &taken {
            self.queued.remove(object);
        }
        taken
    }

    /// Ends the job that [took](Self::take) objects. Those that it left keep their place.
    pub fn put_back<'a>(&mut self, left: impl DoubleEndedIterator<Item = &'a Arc<Object>>) {
        let since = self.taken_since.take().unwrap_or(self.interval);
        for object in left.rev() {
            if self.queued.insert(object.clone()) {
                self.queue.push_front((object.clone(), since));
            }
        }
    }
}
