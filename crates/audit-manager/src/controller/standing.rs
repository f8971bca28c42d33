//! Every violation that stands at one moment, for the log and the outlets.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use policy_engine::{Gvk, ObjectRef};

use super::{
    ledger::{HashMap, Identity, Interners, Note, Results, Slot},
    snapshot::Loaded,
};
use crate::{
    cluster::Header,
    coverage::Coverage,
    evaluation::RawObject,
    policies::{Documents, Policies},
};

/// One violation.
pub struct Record<'a> {
    pub constraint: usize,
    pub object: &'a ObjectRef,
    pub uid: &'a str,
    pub resource_version: &'a str,
    /// As JSON.
    pub labels: &'a str,
    /// Uncut.
    pub message: &'a str,
    /// As JSON.
    pub details: &'a str,
    /// The enforcement action that an ExpansionTemplate sets in place of the constraint's.
    pub action: Option<&'a str>,
}

/// An object with violations, or one that a constraint missed.
pub struct Offender {
    pub object: Arc<Identity>,
    pub labels: Arc<str>,
    /// 0 if it is unknown.
    pub version: u64,
    pub results: Arc<Results>,
}

impl Offender {
    pub fn for_each(&self, indexes: &HashMap<Slot, usize>, visit: &mut impl FnMut(&Record)) {
        let object = self.object.reference();
        let version = if self.version == 0 {
            String::new()
        } else {
            self.version.to_string()
        };
        for note in self.results.notes().filter(|note| note.miss.is_none()) {
            let Some(constraint) = indexes.get(&note.slot) else {
                continue;
            };
            visit(&Record {
                constraint: *constraint,
                object: &object,
                uid: self.object.uid(),
                resource_version: &version,
                labels: &self.labels,
                message: &note.message.about(&object.name),
                details: &note.details.about(&object.name),
                action: note.action.as_deref(),
            });
        }
    }
}

/// It shares its memory with the ledger.
pub struct Standing {
    pub policies: Arc<Policies>,
    pub documents: Arc<Documents>,
    /// Of the whole cluster.
    pub coverage: Coverage,
    /// The namespaces that it is about, with `""` for what is in none. `None` for all.
    pub namespaces: Option<BTreeSet<String>>,
    offenders: Vec<Offender>,
    indexes: HashMap<Slot, usize>,
}

impl Standing {
    pub(super) fn new(
        loaded: &Loaded,
        coverage: Coverage,
        namespaces: Option<BTreeSet<String>>,
        offenders: Vec<Offender>,
        indexes: HashMap<Slot, usize>,
    ) -> Self {
        let Loaded {
            policies,
            documents,
        } = loaded.clone();
        Self {
            policies,
            documents,
            coverage,
            namespaces,
            offenders,
            indexes,
        }
    }

    /// In the order of the objects.
    pub fn for_each(&self, mut visit: impl FnMut(&Record)) {
        self.offenders
            .iter()
            .for_each(|offender| offender.for_each(&self.indexes, &mut visit));
    }

    /// Each constraint and object that came to no result.
    pub fn for_each_miss(&self, mut visit: impl FnMut(usize, &ObjectRef)) {
        for offender in &self.offenders {
            let misses = offender.results.notes().filter(|note| note.miss.is_some());
            for constraint in misses.filter_map(|note| self.indexes.get(&note.slot)) {
                visit(*constraint, &offender.object.reference());
            }
        }
    }
}

/// Makes a [`Standing`] of a periodic audit, in which a constraint's slot is its index.
#[derive(Default)]
pub struct Gathering {
    kinds: HashMap<Gvk, Arc<Gvk>>,
    interners: Interners,
    offenders: BTreeMap<Arc<Identity>, Offender>,
}

impl Gathering {
    pub fn add(
        &mut self,
        RawObject {
            name, uid, json, ..
        }: &RawObject,
        note: Note,
    ) {
        let gvk = self
            .kinds
            .entry(name.gvk.clone())
            .or_insert_with(|| name.gvk.clone().into());
        let object = Arc::new(Identity::new(gvk, &name.namespace, &name.name, uid));
        let offender = self
            .offenders
            .entry(object.clone())
            .or_insert_with(|| Offender {
                object,
                labels: self
                    .interners
                    .labels
                    .intern(Header::of(json).unwrap_or_default().labels()),
                version: 0,
                results: Arc::default(),
            });
        offender.results =
            self.interners
                .revise(&offender.results, |_| false, Vec::new(), vec![note]);
    }

    pub(super) fn finish(self, loaded: &Loaded, coverage: Coverage) -> Standing {
        let indexes = (0..loaded.policies.ids.len())
            .map(|index| (index as Slot, index))
            .collect();
        Standing::new(
            loaded,
            coverage,
            None,
            self.offenders.into_values().collect(),
            indexes,
        )
    }
}
