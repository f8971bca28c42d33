//! The objects that one policy has yet to evaluate.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    sync::Arc,
};

use policy_engine::Gvk;

use crate::object::Object;

#[derive(Default)]
pub struct Backlog {
    /// The kinds of which it must have every object, each with the place to go on from.
    pub sweeps: BTreeMap<Arc<Gvk>, Bound<Arc<Object>>>,
    /// Single objects, oldest first.
    queue: VecDeque<Arc<Object>>,
    queued: BTreeSet<Arc<Object>>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.sweeps.is_empty() && self.queue.is_empty()
    }

    pub fn push(&mut self, object: &Arc<Object>) {
        if self.queued.insert(object.clone()) {
            self.queue.push_back(object.clone());
        }
    }

    /// The oldest single objects, as long as they are of one kind.
    pub fn take(&mut self, most: usize) -> Vec<Arc<Object>> {
        let is_alike = |object: &&Arc<Object>| object.gvk == self.queue[0].gvk;
        let count = self.queue.iter().take(most).take_while(is_alike).count();
        let taken = Vec::from_iter(self.queue.drain(..count));
        for object in &taken {
            self.queued.remove(object);
        }
        taken
    }
}
