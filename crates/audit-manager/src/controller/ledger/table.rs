//! The objects of one kind.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    sync::Arc,
    time::{Duration, Instant},
};

use policy_engine::{Gvk, Projection, Reads, Topic};

use super::{
    identity::Identity,
    results::{Results, Slot},
};
use crate::cluster::Health;

/// A kind, and what the policies want of it. Constraints are named by their index.
#[derive(Default)]
pub struct Kind {
    pub gvk: Arc<Gvk>,
    /// A new feed replaces every object, as what is kept no longer serves.
    pub feed: u64,
    pub reads: Reads,
    /// Those that may match it.
    pub constraints: Arc<[usize]>,
    /// Empty unless it is in the inventory.
    pub inventory_readers: Vec<usize>,
    /// Empty unless these are the Namespaces.
    pub namespace_readers: Vec<usize>,
    /// The kinds that may be the same objects in another API group, and come first.
    pub earlier: Vec<Arc<Gvk>>,
}

#[derive(PartialEq)]
pub enum Content {
    Read(Projection),
    /// No policy sees it.
    Skipped,
    Unreadable(Box<str>),
}

/// What an object counts as.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Roles {
    pub audited: bool,
    pub excluded: bool,
    pub synced: bool,
    /// An earlier kind has the same object.
    pub is_repeat: bool,
}

pub struct Entry {
    pub content: Content,
    pub roles: Roles,
    /// As JSON, for the log.
    pub labels: Arc<str>,
    /// Its resourceVersion, for Events. 0 if that is no number.
    pub version: u64,
    /// The latest list that showed it, or that its watch followed.
    pub list: u32,
    pub results: Arc<Results>,
    pub topics: Box<[(Slot, Topic)]>,
}

impl Entry {
    pub fn projection(&self) -> Option<&Projection> {
        match &self.content {
            Content::Read(projection) => Some(projection),
            _ => None,
        }
    }

    /// What the inventory has of it.
    pub fn synced(&self) -> Option<&Projection> {
        self.projection().filter(|_| self.roles.synced)
    }
}

#[derive(Default)]
pub struct Counts {
    pub audited: i64,
    pub excluded: i64,
    pub synced: i64,
    /// The objects that the inventory should have, but that cannot be parsed.
    pub unsyncable: BTreeSet<Arc<Identity>>,
}

impl Counts {
    /// `sign` is 1 to count an entry, and -1 to take that back.
    pub fn book(&mut self, object: &Arc<Identity>, entry: &Entry, sign: i64) {
        let Roles {
            audited,
            excluded,
            synced,
            is_repeat,
        } = entry.roles;
        let is_read = entry.projection().is_some();
        self.audited += sign * i64::from(audited && is_read && !is_repeat);
        self.excluded += sign * i64::from(excluded && !is_repeat);
        self.synced += sign * i64::from(synced && is_read);
        if synced && !is_read {
            if sign > 0 {
                self.unsyncable.insert(object.clone())
            } else {
                self.unsyncable.remove(object)
            };
        }
    }
}

pub struct Table {
    pub kind: Kind,
    pub entries: BTreeMap<Arc<Identity>, Entry>,
    pub counts: Counts,
    pub health: Health,
    /// The number of the latest list.
    pub list: u32,
    /// The first list of this feed. An entry from before it may lack fields.
    first_list: u32,
    started: Instant,
    /// How long this feed took to its first whole list. `None` until then.
    pub listed_in: Option<Duration>,
    /// Objects whose results rest on something that has changed, oldest first.
    stale: VecDeque<Arc<Identity>>,
    is_stale: BTreeSet<Arc<Identity>>,
}

impl Table {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            entries: BTreeMap::new(),
            counts: Counts::default(),
            health: Health::default(),
            list: 0,
            first_list: 0,
            started: Instant::now(),
            listed_in: None,
            stale: VecDeque::new(),
            is_stale: BTreeSet::new(),
        }
    }

    pub fn start_over(&mut self) {
        (self.first_list, self.started) = (self.list + 1, Instant::now());
        (self.health, self.listed_in) = (Health::default(), None);
    }

    pub fn finish_list(&mut self) {
        self.listed_in.get_or_insert(self.started.elapsed());
    }

    /// Whether its first list is still to come, with nothing wrong.
    pub fn is_pending(&self) -> bool {
        self.listed_in.is_none() && self.health.trouble().is_none()
    }

    pub fn is_usable(&self, entry: &Entry) -> bool {
        entry.list >= self.first_list
    }

    /// The entry of this very object, and of no namesake.
    pub fn find(&self, object: &Identity) -> Option<&Entry> {
        let (known, entry) = self.entries.get_key_value(object)?;
        (known.uid() == object.uid()).then_some(entry)
    }

    /// The entries behind `cursor`, or else all, of one namespace or of all.
    pub fn walk<'a>(
        &'a self,
        namespace: Option<&'a str>,
        cursor: Option<&Identity>,
    ) -> impl Iterator<Item = (&'a Arc<Identity>, &'a Entry)> + use<'a> {
        let first = Identity::new(&self.kind.gvk, namespace.unwrap_or_default(), "", "");
        let start = cursor.map_or(Bound::Included(&first), Bound::Excluded);
        self.entries
            .range::<Identity, _>((start, Bound::Unbounded))
            .take_while(move |(object, _)| {
                namespace.is_none_or(|namespace| object.namespace() == namespace)
            })
    }

    pub fn mark_stale(&mut self, object: Arc<Identity>) {
        if self.is_stale.insert(object.clone()) {
            self.stale.push_back(object);
        }
    }

    pub fn has_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    pub fn take_stale(&mut self, most: usize) -> Vec<Arc<Identity>> {
        let taken: Vec<_> = self.stale.drain(..most.min(self.stale.len())).collect();
        for object in &taken {
            self.is_stale.remove(object);
        }
        taken
    }
}
