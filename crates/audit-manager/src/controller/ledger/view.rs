//! What the ledger has to report.

use std::{collections::BTreeSet, mem::take, sync::Arc};

use super::{
    Ledger,
    identity::Identity,
    sweep::Purpose,
    table::{Content, Entry, Table},
};
use crate::{
    cluster::Health,
    controller::{
        snapshot::Loaded,
        standing::{Offender, Standing},
        tally::Count,
    },
    coverage::{Coverage, Gap, Reason, Warning},
    evaluation::Misses,
    text::cut_message,
};

/// The totals at one moment. Making one costs the same however many objects there are.
pub struct View {
    pub loaded: Loaded,
    /// Its `work` is that since the view before.
    pub coverage: Coverage,
    /// By constraint.
    pub counts: Vec<Count>,
    /// The constraints that have not had all their objects yet.
    pub unsettled: BTreeSet<usize>,
}

impl Ledger {
    pub fn view(&mut self) -> View {
        let mut coverage = self.coverage();
        for (id, account) in self.loaded.policies.ids.iter().zip(&mut self.accounts) {
            coverage.work.insert(id.clone(), take(&mut account.work));
        }
        let counts = (0..self.accounts.len())
            .map(|index| self.count(index))
            .collect();
        View {
            loaded: self.loaded.clone(),
            coverage,
            counts,
            unsettled: self.unsettled(),
        }
    }

    /// The view of an audit, with every violation if that is wanted. `None` unless all is settled.
    pub fn audit(&mut self, with_violations: bool) -> Option<(View, Option<Standing>)> {
        if !self.is_settled() {
            return None;
        }
        (self.has_audited, self.changed_namespaces) = (true, None);
        Some((self.view(), with_violations.then(|| self.standing(None))))
    }

    /// The violations of the namespaces where any has come or gone since the last call, or after an
    /// audit all. `None` if there is no such namespace, or unless all is settled.
    pub fn changed_standing(&mut self) -> Option<Standing> {
        if !self.is_settled() {
            return None;
        }
        match self.changed_namespaces.replace(BTreeSet::new()) {
            Some(changed) if changed.is_empty() => None,
            changed => Some(self.standing(changed)),
        }
    }

    fn standing(&self, namespaces: Option<BTreeSet<String>>) -> Standing {
        let scopes = match &namespaces {
            Some(namespaces) => namespaces.iter().map(|name| Some(name.as_str())).collect(),
            None => vec![None],
        };
        let entries = self
            .tables
            .values()
            .flat_map(|table| scopes.iter().flat_map(|scope| table.walk(*scope, None)));
        let offender = |(object, entry): (&Arc<Identity>, &Entry)| Offender {
            object: object.clone(),
            labels: entry.labels.clone(),
            version: entry.version,
            results: entry.results.clone(),
        };
        let offenders = entries
            .filter(|(_, entry)| !entry.results.notes.is_empty())
            .map(offender)
            .collect();
        Standing::new(
            &self.loaded,
            self.coverage(),
            namespaces,
            offenders,
            self.indexes.clone(),
        )
    }

    fn unsettled(&self) -> BTreeSet<usize> {
        let mut unsettled = BTreeSet::new();
        for Table { kind, .. } in self.tables.values().filter(|table| table.is_pending()) {
            unsettled.extend(
                kind.constraints
                    .iter()
                    .chain(&kind.inventory_readers)
                    .chain(&kind.namespace_readers),
            );
        }
        for sweep in self
            .sweeps
            .iter()
            .filter(|sweep| sweep.purpose == Purpose::Policy)
        {
            unsettled.extend(sweep.slots.iter().filter_map(|slot| self.indexes.get(slot)));
        }
        unsettled
    }

    fn count(&mut self, index: usize) -> Count {
        let (account, tables) = (&mut self.accounts[index], &self.tables);
        let slot = account.slot;
        let offenders = (tables
            .values()
            .filter(|table| table.kind.constraints.contains(&index)))
        .flat_map(|table| &table.entries)
        .filter(|(_, entry)| entry.results.violations_of(slot).next().is_some());
        let mut listed = Vec::new();
        for object in account
            .offenders
            .wanted(offenders.map(|(object, _)| object))
        {
            let entry = tables
                .get(&object.gvk)
                .and_then(|table| table.entries.get(object));
            for note in entry
                .into_iter()
                .flat_map(|entry| entry.results.violations_of(slot))
            {
                let message = cut_message(&note.message.about(object.name())).into_owned();
                listed.push((object.reference(), message, note.action.clone()));
            }
        }
        listed.sort();
        listed.truncate(self.listed_violations);
        listed.reverse();
        Count {
            total: account.violations as u64,
            listed,
            overridden: account
                .overridden
                .iter()
                .map(|(action, count)| (action.clone(), *count as u64))
                .collect(),
        }
    }

    fn coverage(&self) -> Coverage {
        let (mut coverage, policies) = (self.coverage.clone(), &self.loaded.policies);
        self.tables
            .values()
            .for_each(|table| self.cover(table, &mut coverage));
        for (id, account) in policies.ids.iter().zip(&self.accounts) {
            coverage
                .evaluated
                .insert(id.clone(), account.evaluated as u64);
            let mut misses = Misses::default();
            for (reason, objects) in &account.misses {
                let Some(object) = objects.first() else {
                    continue;
                };
                let entry = self
                    .tables
                    .get(&object.gvk)
                    .and_then(|table| table.entries.get(object));
                let mut notes = entry.into_iter().flat_map(|entry| entry.results.notes());
                let note = notes.find(|note| note.slot == account.slot && note.miss.is_some());
                let cause = note
                    .map(|note| note.message.about(object.name()))
                    .unwrap_or_default();
                misses.add(
                    *reason,
                    objects.len() as u64,
                    format!("{}: {cause}", object.reference()),
                );
            }
            coverage
                .gaps
                .extend(misses.into_gaps(id, account.waste.is_too_much(policies)));
        }
        coverage.gaps.sort();
        coverage.warnings.sort();
        coverage
    }

    fn cover(&self, table: &Table, coverage: &mut Coverage) {
        let (Table { kind, counts, .. }, policies) = (table, &self.loaded.policies);
        let gvk = &*kind.gvk;
        let mut add_gap = |reason, message: &str, constraints: &[usize]| {
            if !constraints.is_empty() {
                coverage
                    .gaps
                    .push(Gap::new(reason, gvk, message).affecting(policies.ids_of(constraints)));
            }
        };
        if let Some(trouble) = table.health.trouble() {
            add_gap(
                trouble.reason,
                &trouble.message,
                &[&kind.constraints, &*kind.namespace_readers].concat(),
            );
            add_gap(
                Reason::InventoryUnavailable,
                &trouble.message,
                &kind.inventory_readers,
            );
        }
        if let Some(object) = counts.unsyncable.first()
            && let Some(Entry {
                content: Content::Unreadable(cause),
                ..
            }) = table.entries.get(object)
        {
            let message = format!("data.inventory lacks {}: {cause}", object.reference());
            add_gap(Reason::ObjectUnreadable, &message, &kind.inventory_readers);
        }
        if let Health::Polling(Some(refusal)) = &table.health {
            let message =
                format!("{gvk} is listed each interval, as it cannot be watched: {refusal}");
            coverage.warnings.push(Warning::general(message));
        }
        if counts.audited > 0 {
            coverage.objects.insert(gvk.clone(), counts.audited as u64);
        }
        coverage.excluded += counts.excluded as u64;
        if !kind.inventory_readers.is_empty() {
            let listed_in = table.listed_in.filter(|_| table.health.trouble().is_none());
            coverage
                .synced
                .insert(gvk.clone(), listed_in.map(|_| counts.synced as u64));
            coverage.sync_seconds = coverage
                .sync_seconds
                .max(listed_in.unwrap_or_default().as_secs_f64());
        }
    }
}
