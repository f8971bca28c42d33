//! Takes on a new plan, and works out the least that must be evaluated again.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::{replace, take},
    sync::Arc,
};

use flotilla_policy::{Gvk, Packer};

use super::state::{Audit, Mode};
use crate::{
    changes::Changes,
    message::Slot,
    object::Object,
    pace::PaceRecord,
    plan::{Kind, Plan},
    policy::PolicyState,
    pool,
    table::{Table, Use, Wants},
    update::Health,
};

impl Audit {
    /// Takes on a plan. Each of its kinds must then be listed, unless [`Plan::can_keep`] says otherwise.
    pub fn replan(&mut self, plan: Plan) -> Changes {
        let before = self.plan.take();
        for gvk in Vec::from_iter(self.tables.keys().cloned()) {
            if !plan.kinds.contains_key(&gvk) {
                self.void_jobs(&Vec::from_iter(
                    self.tables[&gvk].wants.policies.keys().copied(),
                ));
                for object in self.objects_of(&gvk) {
                    self.remove(&object);
                }
                self.tables.remove(&gvk);
            }
        }
        let slots = self.adopt_policies(&plan, before.is_some());
        let mut later: BTreeMap<&Gvk, Vec<Gvk>> = BTreeMap::new();
        for (gvk, kind) in &plan.kinds {
            (kind.earlier.iter()).for_each(|view| later.entry(view).or_default().push(gvk.clone()));
        }
        let mut old_wants = BTreeMap::new();
        for (gvk, kind) in &plan.kinds {
            let table = (self.tables.entry(gvk.clone())).or_insert_with(|| Table::new(gvk.clone()));
            let new = wants(kind, &slots, later.remove(gvk).unwrap_or_default());
            old_wants.insert(gvk, replace(&mut table.wants, new));
        }
        for (gvk, old) in &old_wants {
            let is_kept = before
                .as_ref()
                .is_some_and(|before| plan.can_keep(before, gvk));
            self.follow_wants(gvk, &old_wants, old, is_kept);
            self.count_unlisted(gvk, 1);
        }
        for (slot, state) in &mut self.policies {
            let tables = &self.tables;
            let is_used = |gvk: &Gvk| {
                tables
                    .get(gvk)
                    .is_some_and(|it| it.wants.policies.contains_key(slot))
            };
            state.backlog.sweeps.retain(|gvk, _| is_used(gvk));
            state.failed_context +=
                i32::from(plan.lacks_inventory && state.policy.reads_inventory());
        }
        self.plan = Some(plan);
        self.changes.has_new_coverage = true;
        self.conclude()
    }

    /// Gives each policy the state that it had, or a new one. Returns their slots, in the plan's order.
    fn adopt_policies(&mut self, plan: &Plan, is_running: bool) -> Vec<Slot> {
        let known = take(&mut self.policies).into_iter();
        let mut known = BTreeMap::from_iter(known.map(|it| (it.1.policy.id().clone(), it)));
        let mut slots = Vec::new();
        self.inventory.shared_topics.clear();
        for policy in &plan.policies {
            let (slot, mut state) = known.remove(policy.id()).unwrap_or_else(|| {
                self.serial += 1;
                let mut state = PolicyState::new(policy.clone(), self.options.listed_violations);
                // At the start there is nothing yet that a slow policy could hold up.
                if is_running {
                    state.record = PaceRecord::untried();
                }
                (self.serial, state)
            });
            state.policy = policy.clone();
            (
                state.pending_kinds,
                state.pending_context,
                state.failed_context,
            ) = (0, 0, 0);
            self.policies.insert(slot, state);
            if self.options.mode == Mode::Continuous {
                for topic in policy.shared_topics() {
                    let policies = self.inventory.shared_topics.entry(*topic);
                    policies.or_default().push(slot);
                }
            }
            slots.push(slot);
        }
        slots
    }

    /// Acts on the difference between what was wanted of a kind, and what is now.
    fn follow_wants(
        &mut self,
        gvk: &Gvk,
        all_old: &BTreeMap<&Gvk, Wants>,
        old: &Wants,
        is_kept: bool,
    ) {
        let table = &self.tables[gvk];
        let new = &table.wants;
        // Which policies skip an object depends on which match its earlier views.
        let has_new_views = new.earlier != old.earlier
            || (new.earlier.iter()).any(|view| {
                !all_old[view]
                    .policies
                    .keys()
                    .eq(self.tables[view].wants.policies.keys())
            });
        for (slot, now) in &new.policies {
            let version = old.policies.get(slot).map(|it| it.version);
            let Some(state) = self.policies.get_mut(slot) else {
                continue;
            };
            if version.is_some_and(|version| version != now.version) {
                state.reset();
            }
            if version != Some(now.version) || has_new_views || !is_kept {
                state.restart(&table.gvk);
                // A new list shows every object anyway.
                if !is_kept {
                    state.backlog.sweeps.remove(gvk);
                }
            }
        }
        let dropped = old
            .policies
            .keys()
            .filter(|slot| !new.policies.contains_key(slot));
        let (dropped, has_new_reads) = (
            BTreeSet::from_iter(dropped.copied()),
            old.reads != new.reads,
        );
        if !dropped.is_empty() {
            self.drop_results(gvk, &dropped);
        }
        if has_new_views {
            self.objects_of(gvk)
                .iter()
                .for_each(|object| self.review_repeat(object));
        }
        if has_new_reads {
            // They would keep what no policy reads any more.
            self.packer = Packer::default();
        }
        match self.tables.get_mut(gvk) {
            Some(table) if !is_kept => {
                (table.is_listed, table.health) = (false, Health::default());
                table.unreadable.clear();
                table
                    .objects
                    .values_mut()
                    .for_each(|stored| stored.projection = None);
            }
            _ if has_new_reads => self.narrow(gvk),
            _ => {}
        }
    }

    /// Sees to it that no job of these policies that is away still counts.
    fn void_jobs<'a>(&mut self, slots: impl IntoIterator<Item = &'a Slot>) {
        for slot in slots {
            self.policies
                .entry(*slot)
                .and_modify(|state| state.epoch += 1);
        }
    }

    fn drop_results(&mut self, gvk: &Gvk, slots: &BTreeSet<Slot>) {
        self.void_jobs(slots);
        for object in self.objects_of(gvk) {
            slots
                .iter()
                .for_each(|slot| self.forget_verdict(*slot, &object));
            let Some(stored) = self
                .tables
                .get_mut(gvk)
                .and_then(|it| it.objects.get_mut(&object))
            else {
                continue;
            };
            let is_dropped = |slot| slots.contains(&slot);
            let new = self.interners.revise(&stored.results, is_dropped, &[], &[]);
            let old = replace(&mut stored.results, new.clone());
            self.recount(&object, &old, &new);
        }
    }

    /// Drops the parts of a kind's objects that no policy reads any more.
    fn narrow(&mut self, gvk: &Gvk) {
        for objects in self.objects_of(gvk).chunks(4096) {
            let (table, packer) = (&self.tables[gvk], &self.packer);
            let narrow = |object: &Arc<_>| {
                let projection = table.objects[object].projection.as_ref()?;
                Some(packer.pack(&projection.narrow(&table.wants.reads)))
            };
            let narrowed = pool::map(objects, |batch| batch.iter().map(narrow).collect());
            for (object, projection) in objects.iter().zip(narrowed) {
                let Some(stored) = self
                    .tables
                    .get_mut(gvk)
                    .and_then(|it| it.objects.get_mut(object))
                else {
                    continue;
                };
                stored.projection.clone_from(&projection);
                let roles = stored.roles;
                self.change_context(object, [roles; 2], projection);
            }
        }
    }

    fn objects_of(&self, gvk: &Gvk) -> Vec<Arc<Object>> {
        self.tables[gvk].objects.keys().cloned().collect()
    }
}

fn wants(kind: &Kind, slots: &[Slot], later: Vec<Gvk>) -> Wants {
    let slots_of = |places: &[usize]| places.iter().map(|place| slots[*place]).collect();
    let uses = kind.policies.iter().map(|(place, needs)| {
        let usage = Use {
            version: needs.version,
            reads_namespace: needs.namespace.is_some(),
            is_volatile: needs.is_volatile,
        };
        (slots[*place], usage)
    });
    Wants {
        reads: kind.reads.clone(),
        is_audited: kind.is_audited,
        policies: uses.collect(),
        inventory_readers: slots_of(&kind.inventory_readers),
        is_synced: kind.is_synced,
        looked_up: kind.looked_up.clone(),
        namespace_readers: slots_of(&kind.namespace_readers),
        earlier: kind.earlier.clone(),
        later,
    }
}
