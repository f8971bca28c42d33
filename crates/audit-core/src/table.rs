//! The objects of one kind.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    hash::{BuildHasher, RandomState},
    ops::Bound,
    sync::Arc,
};

use flotilla_policy::{Gvk, Projection, Reach, Reads};

use crate::{groups, message::Slot, object::Object, results::Results, update::Health};

/// What the plan wants of a kind.
#[derive(Default)]
pub struct Wants {
    pub reads: Reads,
    pub is_audited: bool,
    /// The policies that may match it.
    pub policies: BTreeMap<Slot, Use>,
    pub inventory_readers: Vec<Slot>,
    pub is_synced: bool,
    pub looked_up: BTreeSet<Reach>,
    pub namespace_readers: Vec<Slot>,
    /// The other views of its objects, which come before it and after it.
    pub earlier: Vec<Gvk>,
    pub later: Vec<Gvk>,
}

/// How one policy uses a kind.
#[derive(Clone, Copy)]
pub struct Use {
    pub version: u64,
    pub reads_namespace: bool,
    pub is_volatile: bool,
}

/// What an object counts as.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Roles {
    pub audited: bool,
    pub excluded: bool,
    pub synced: bool,
    /// Admission policies look it up.
    pub looked_up: bool,
    /// Policies read it as other objects' Namespace.
    pub is_namespace: bool,
    /// An earlier view has the same object.
    pub is_repeat: bool,
    pub is_unreadable: bool,
}

pub struct Stored {
    /// `None` if no policy sees it, if it cannot be parsed, or if it must be listed again.
    pub projection: Option<Projection>,
    pub results: Arc<Results>,
    pub roles: Roles,
    /// The latest list that showed it, or that its watch followed.
    pub list: u16,
}

#[derive(Default)]
pub struct Counts {
    pub audited: i64,
    pub excluded: i64,
    pub synced: i64,
}

impl Counts {
    /// A `sign` of 1 counts an object, and -1 takes that back.
    pub fn add(&mut self, roles: Roles, sign: i64) {
        self.audited += sign * i64::from(roles.audited && !roles.is_unreadable && !roles.is_repeat);
        self.excluded += sign * i64::from(roles.excluded && !roles.is_repeat);
        self.synced += sign * i64::from(roles.synced && !roles.is_unreadable);
    }
}

#[derive(Default)]
pub struct Table {
    pub gvk: Arc<Gvk>,
    pub wants: Wants,
    pub objects: BTreeMap<Arc<Object>, Stored>,
    /// Why some objects cannot be parsed.
    pub unreadable: BTreeMap<Arc<Object>, Arc<str>>,
    pub counts: Counts,
    pub health: Health,
    /// The number of the latest list.
    pub list: u16,
    /// Whether a list has been finished since the plan last wanted more of the objects.
    pub is_listed: bool,
    /// In an audit that runs once, hashes of the objects that have come, of which few are kept.
    seen: HashSet<[u64; 2], foldhash::fast::RandomState>,
    hasher: RandomState,
}

impl Table {
    pub fn new(gvk: Gvk) -> Self {
        Self {
            gvk: Arc::new(gvk),
            ..Self::default()
        }
    }

    /// Whether its first list is still to come, with nothing wrong.
    pub fn is_pending(&self) -> bool {
        !self.is_listed && self.health.trouble().is_none()
    }

    /// Notes an object that may not be kept. Tells whether it is new.
    pub fn see(&mut self, object: &Object) -> bool {
        self.seen.insert(self.hash(object))
    }

    fn hash(&self, object: &Object) -> [u64; 2] {
        let identity = (object.namespace(), object.name(), object.uid());
        [0u8, 1].map(|half| self.hasher.hash_one((half, identity)))
    }

    /// The kinds that show one of its objects before it does.
    pub fn earlier_views<'a>(
        &self,
        all: &'a BTreeMap<Gvk, Self>,
        object: &Object,
    ) -> impl Iterator<Item = &'a Self> {
        let earlier = self.wants.earlier.iter().filter_map(|gvk| all.get(gvk));
        earlier.filter(|table| table.has_view_of(object))
    }

    /// See [`Roles::is_repeat`].
    pub fn is_repeat(&self, all: &BTreeMap<Gvk, Self>, object: &Object) -> bool {
        self.earlier_views(all, object).next().is_some()
    }

    /// Whether this kind shows the object too, which is of another kind.
    fn has_view_of(&self, object: &Object) -> bool {
        groups::identity(object).is_some()
            && (self.seen.contains(&self.hash(object)) || self.view_of(object).is_some())
    }

    /// The object as this kind shows it, if it is kept.
    pub fn view_of(&self, object: &Object) -> Option<&Arc<Object>> {
        let key = Object::key(&self.gvk, object.namespace(), object.name());
        let (known, _) = self.objects.get_key_value(&key)?;
        (groups::identity(known)? == groups::identity(object)?).then_some(known)
    }

    pub fn from(
        &self,
        start: Bound<&Arc<Object>>,
    ) -> impl Iterator<Item = (&Arc<Object>, &Stored)> {
        self.objects
            .range::<Arc<Object>, _>((start, Bound::Unbounded))
    }

    pub fn in_namespace<'a>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a Arc<Object>, &'a Stored)> {
        let objects = self.objects.range(Object::key(&self.gvk, namespace, "")..);
        objects.take_while(move |(object, _)| object.namespace() == namespace)
    }
}
