//! Takes in what the feeds deliver.

use std::{collections::BTreeSet, sync::Arc};

use policy_engine::{Gvk, Projection, Topic};

use super::{
    Ledger,
    identity::Identity,
    sweep::{Purpose, Sweep},
    table::{Content, Entry, Kind, Roles},
};
use crate::{
    cluster::{Change, Header, Update},
    evaluation::needs,
};

/// An object as a feed showed it.
struct Sighting {
    object: Arc<Identity>,
    /// `None` if it was deleted.
    content: Option<Content>,
    roles: Roles,
    labels: String,
    version: u64,
}

impl Ledger {
    pub(super) fn receive(&mut self, feed: u64, update: Update) {
        let Some(gvk) = self.kinds_by_feed.get(&feed).cloned() else {
            return;
        };
        let Some(table) = self.tables.get_mut(&gvk) else {
            return;
        };
        match update {
            Update::ListStarted => table.list += 1,
            Update::Listed(page) => self.ingest(&gvk, &page, false),
            Update::Changed(change) => self.ingest(&gvk, &[change], true),
            Update::ListFinished => {
                let unseen = table
                    .entries
                    .iter()
                    .filter(|(_, entry)| entry.list != table.list);
                let vanished: Vec<_> = unseen.map(|(object, _)| object.clone()).collect();
                let is_first = table.listed_in.is_none();
                table.finish_list();
                vanished.iter().for_each(|object| self.remove(object));
                if is_first {
                    self.review_waiting();
                    (self.has_news, self.has_garbage) = (true, true);
                }
            }
            Update::Health(health) => (table.health, self.has_news) = (health, true),
        }
    }

    fn ingest(&mut self, gvk: &Arc<Gvk>, changes: &[Change], is_watched: bool) {
        let kind = &self.tables[gvk].kind;
        let reader = self.reader(kind);
        let sightings = self
            .crew
            .map(changes, |_, batch| batch.iter().map(&reader).collect());
        drop(reader);
        let mut changed = Vec::new();
        for sighting in sightings {
            let object = sighting.object.clone();
            let outcome = if sighting.content.is_none() {
                self.remove(&object);
                "removed"
            } else if self.store(sighting) {
                changed.push(object);
                "evaluated"
            } else {
                "unseen"
            };
            if let Some(changes) = self.changes.as_ref().filter(|_| is_watched) {
                changes.with_label_values(&[outcome]).inc();
            }
        }
        let slots: Vec<_> = self.accounts.iter().map(|account| account.slot).collect();
        self.evaluate(gvk, &changed, &slots, is_watched);
    }

    /// Cuts an object down to what the policies can read.
    fn reader<'a>(&'a self, kind: &'a Kind) -> impl Fn(&Change) -> Sighting + Sync + use<'a> {
        let (settings, twins, synced_only) = (
            &self.loaded.policies.settings,
            &self.twins,
            self.synced_only,
        );
        move |change| {
            let (header, problem) = match Header::of(&change.json) {
                Ok(header) => (header, None),
                Err(error) => (Header::default(), Some(error)),
            };
            let name = header.reference(&kind.gvk);
            let (excluded, unsynced) = (
                settings.excludes_from_audit(&name),
                settings.excludes_from_sync(&name),
            );
            let is_matched = !(kind.constraints.is_empty() || synced_only && unsynced);
            let roles = Roles {
                audited: is_matched && !excluded,
                excluded: is_matched && excluded,
                synced: !kind.inventory_readers.is_empty() && !unsynced,
                is_repeat: false,
            };
            let content = || {
                if !roles.audited && !roles.synced && kind.namespace_readers.is_empty() {
                    return Content::Skipped;
                }
                match problem.map_or_else(
                    || Projection::decode(&change.json, &kind.gvk, &kind.reads),
                    Err,
                ) {
                    Ok(projection) => Content::Read(needs::share(twins, projection)),
                    Err(error) => Content::Unreadable(error.to_string().into()),
                }
            };
            Sighting {
                object: Arc::new(Identity::new(
                    &kind.gvk,
                    &header.namespace,
                    &header.name,
                    &header.uid,
                )),
                content: (!change.is_deletion).then(content),
                roles,
                labels: header.labels().to_owned(),
                version: header.resource_version.parse().unwrap_or(0),
            }
        }
    }

    /// Tells whether a policy can see a difference.
    fn store(
        &mut self,
        Sighting {
            object,
            content,
            roles,
            labels,
            version,
        }: Sighting,
    ) -> bool {
        let known = self.tables[&object.gvk]
            .entries
            .get_key_value(&object)
            .map(|(known, _)| known.clone());
        let object = match known {
            Some(known) if known.uid() == object.uid() => known,
            known => {
                known.inspect(|namesake| self.remove(namesake));
                self.mark_repeats(&object);
                object
            }
        };
        let (Some(table), Some(content)) = (self.tables.get_mut(&object.gvk), content) else {
            return false;
        };
        let mut entry = Entry {
            content,
            roles,
            labels: self.interners.labels.intern(labels.as_str()),
            version,
            list: table.list,
            results: Arc::default(),
            topics: Box::default(),
        };
        let (mut is_changed, mut was_synced) = (true, false);
        if let Some(old) = table.entries.get(&object) {
            table.counts.book(&object, old, -1);
            is_changed = !table.is_usable(old) || old.content != entry.content;
            was_synced = old.synced().is_some();
            (entry.results, entry.topics) = (old.results.clone(), old.topics.clone());
            entry.roles.is_repeat = old.roles.is_repeat;
            // The inventory shares the old one's memory.
            if let Some(same) = old.projection().filter(|_| !is_changed) {
                entry.content = Content::Read(same.clone());
            }
        }
        table.counts.book(&object, &entry, 1);
        let synced = entry.synced().cloned();
        table.entries.insert(object.clone(), entry);
        if is_changed {
            if was_synced || synced.is_some() {
                self.sync(&object, synced);
            }
            self.follow_namespace(&object);
        }
        is_changed
    }

    pub(super) fn remove(&mut self, object: &Identity) {
        let Some(table) = self.tables.get_mut(&object.gvk) else {
            return;
        };
        let Some((object, entry)) = table.entries.remove_entry(object) else {
            return;
        };
        table.counts.book(&object, &entry, -1);
        self.book(&object, &entry.results, &super::Results::default());
        self.depend(&object, &entry.topics, &[]);
        if entry.synced().is_some() {
            self.sync(&object, None);
        }
        self.follow_namespace(&object);
        self.mark_repeats(&object);
    }

    /// Changes the inventory, and marks the objects whose results rest on that part of it.
    pub(super) fn sync(&mut self, object: &Identity, projection: Option<Projection>) {
        for topic in self.inventory.put(&object.reference(), projection) {
            let dependents = self
                .dependents
                .range((topic, None)..)
                .take_while(|(other, _)| *other == topic);
            // Their next evaluation enters them again, and until then further changes cost nothing.
            for edge in dependents.cloned().collect::<Vec<_>>() {
                self.dependents.remove(&edge);
                if let Some(dependent) = edge.1
                    && let Some(table) = self.tables.get_mut(&dependent.gvk)
                {
                    table.mark_stale(dependent);
                }
            }
        }
    }

    pub(super) fn depend(
        &mut self,
        object: &Arc<Identity>,
        old: &[(super::Slot, Topic)],
        new: &[(super::Slot, Topic)],
    ) {
        for (_, topic) in old {
            self.dependents.remove(&(*topic, Some(object.clone())));
        }
        self.dependents
            .extend(new.iter().map(|(_, topic)| (*topic, Some(object.clone()))));
    }

    /// If `object` is a Namespace, has what is in it evaluated again by the constraints that read it.
    fn follow_namespace(&mut self, object: &Identity) {
        let namespaces = &self.tables[&object.gvk];
        if namespaces.listed_in.is_none() || namespaces.kind.namespace_readers.is_empty() {
            return;
        }
        let readers: BTreeSet<_> = namespaces.kind.namespace_readers.iter().collect();
        for (gvk, table) in &self.tables {
            let slots = self.slots_where(&table.kind, |index| readers.contains(&index));
            if !slots.is_empty() && table.walk(Some(object.name()), None).next().is_some() {
                let sweep = Sweep::new(gvk, slots, Purpose::Namespace(object.name().to_owned()));
                self.sweeps.retain(|queued| !sweep.replaces(queued));
                self.sweeps.push_back(sweep);
            }
        }
    }

    /// Which API group shows an object to a constraint depends on which groups have it.
    fn mark_repeats(&mut self, object: &Identity) {
        for table in self
            .tables
            .values_mut()
            .filter(|table| !table.kind.earlier.is_empty())
        {
            if table.kind.earlier.contains(&object.gvk) {
                table.mark_stale(Arc::new(object.as_kind(&table.kind.gvk)));
            }
        }
    }
}
