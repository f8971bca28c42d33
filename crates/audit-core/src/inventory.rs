//! The inventory, and which verdicts rest on which part of it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use flotilla_policy::{Inventory, Projection, Topic};

use crate::{message::Slot, object::Object};

/// One policy's verdict on one object.
pub type Dependent = (Arc<Object>, Slot);

/// An object may be in either part of the inventory, or in both.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Synced,
    LookedUp,
}

#[derive(Default)]
pub struct TrackedInventory {
    inventory: Inventory,
    /// `None` only ever starts a range.
    dependents: BTreeSet<(Topic, Option<Dependent>)>,
    topics: BTreeMap<Slot, BTreeMap<Arc<Object>, Box<[Topic]>>>,
    /// The policies of which every verdict rests on a topic. One entry stands for all those verdicts.
    pub shared_topics: BTreeMap<Topic, Vec<Slot>>,
    /// How many jobs are reading it. Changes wait for them, so that none goes unnoticed.
    readers: usize,
    postponed: BTreeMap<(Part, Arc<Object>), Option<Projection>>,
    outdated: Vec<Dependent>,
    outdated_policies: BTreeSet<Slot>,
}

impl TrackedInventory {
    /// Adds, replaces or removes an object.
    pub fn put(&mut self, part: Part, object: &Arc<Object>, projection: Option<Projection>) {
        if self.readers > 0 {
            self.postponed.insert((part, object.clone()), projection);
            return;
        }
        let topics = match part {
            Part::Synced => self.inventory.put(&object.reference(), projection),
            Part::LookedUp => self
                .inventory
                .put_looked_up(&object.reference(), projection),
        };
        for topic in topics {
            let policies = self.shared_topics.get(&topic).into_iter().flatten();
            self.outdated_policies.extend(policies);
            let edges = self.dependents.range((topic, None)..);
            let edges = edges.take_while(|(other, _)| *other == topic);
            for dependent in Vec::from_iter(edges.filter_map(|(_, dependent)| dependent.clone())) {
                // Its next evaluation enters it again, and until then further changes cost nothing.
                self.forget(&dependent.0, dependent.1);
                self.outdated.push(dependent);
            }
        }
    }

    /// Whether a change is waiting for a job to end.
    pub fn has_postponed(&self) -> bool {
        !self.postponed.is_empty()
    }

    /// The inventory for a job, which must [give it back](Self::give_back).
    pub fn lend(&mut self) -> Inventory {
        self.readers += 1;
        self.inventory.clone()
    }

    pub fn give_back(&mut self) {
        self.readers -= 1;
        if self.readers == 0 {
            for ((part, object), projection) in std::mem::take(&mut self.postponed) {
                self.put(part, &object, projection);
            }
        }
    }

    /// Notes the topics that a new verdict rests on.
    pub fn depend(&mut self, object: &Arc<Object>, slot: Slot, topics: Vec<Topic>) {
        let edges = topics
            .iter()
            .map(|topic| (*topic, Some((object.clone(), slot))));
        self.dependents.extend(edges);
        self.topics
            .entry(slot)
            .or_default()
            .insert(object.clone(), topics.into());
    }

    /// Whether any verdict of this policy rests on a topic.
    pub fn has_dependents(&self, slot: Slot) -> bool {
        self.topics.get(&slot).is_some_and(|it| !it.is_empty())
    }

    pub fn forget(&mut self, object: &Arc<Object>, slot: Slot) {
        let topics = self
            .topics
            .get_mut(&slot)
            .and_then(|topics| topics.remove(object));
        for topic in topics.unwrap_or_default() {
            self.dependents
                .remove(&(topic, Some((object.clone(), slot))));
        }
    }

    /// The verdicts that changes have made out of date since the last call.
    pub fn take_outdated(&mut self) -> Vec<Dependent> {
        std::mem::take(&mut self.outdated)
    }

    /// Likewise the policies of which all verdicts are out of date.
    pub fn take_outdated_policies(&mut self) -> BTreeSet<Slot> {
        std::mem::take(&mut self.outdated_policies)
    }
}
