//! Takes in lists and changes of objects.

use std::{
    mem::{replace, take},
    sync::Arc,
};

use flotilla_policy::{Gvk, Namespace, Packer, Projection, Settings};

use super::state::{Audit, Mode, Options};
use crate::{
    changes::Changes,
    header::Header,
    inventory::Part,
    object::Object,
    pool,
    table::{Roles, Stored, Table},
    update::{RawObject, Role, Update},
    workload::Workload,
};

/// An object, cut down to what the policies read.
struct Parsed {
    object: Object,
    roles: Roles,
    /// `None` if no policy sees it.
    content: Option<Result<Projection, Arc<str>>>,
    /// The content before it was packed, which spares unpacking it for its first evaluation.
    unpacked: Option<Projection>,
}

impl Audit {
    /// Takes in what has happened to a kind, and evaluates the objects that differ. A kind that the
    /// plan does not have is ignored.
    pub fn apply(&mut self, gvk: &Gvk, update: Update) -> Changes {
        let Some(table) = self.tables.get_mut(gvk) else {
            return Changes::default();
        };
        match update {
            Update::ListStarted => table.list = table.list.wrapping_add(1),
            Update::Listed(page) => self.ingest(gvk, &page),
            Update::Changed(raw) => self.ingest(gvk, &[raw]),
            Update::Deleted(raw) => {
                let header = Header::of(&raw.json).unwrap_or_default();
                let object = Object::key(&table.gvk, &header.namespace, &header.name);
                self.remove(&object);
                self.changes.removed += 1;
            }
            Update::ListFinished => {
                let unseen = table
                    .objects
                    .iter()
                    .filter(|(_, stored)| stored.list != table.list);
                for object in Vec::from_iter(unseen.map(|(object, _)| object.clone())) {
                    self.remove(&object);
                }
                self.change_listing(gvk, |table| {
                    // Inserting in order leaves each node half empty, and collecting fills them.
                    table.objects = take(&mut table.objects).into_iter().collect();
                    !replace(&mut table.is_listed, true)
                });
            }
            Update::Health(health) => self.change_listing(gvk, |table| {
                table.health = health;
                true
            }),
        }
        self.conclude()
    }

    /// `change` tells whether it has changed anything.
    fn change_listing(&mut self, gvk: &Gvk, change: impl FnOnce(&mut Table) -> bool) {
        self.count_unlisted(gvk, -1);
        self.changes.has_new_coverage |= self.tables.get_mut(gvk).is_some_and(change);
        self.count_unlisted(gvk, 1);
    }

    fn ingest(&mut self, gvk: &Gvk, page: &[RawObject]) {
        let (Some(plan), table) = (&self.plan, &self.tables[gvk]) else {
            return;
        };
        let (settings, options, packer) = (&plan.settings, self.options, &self.packer);
        let tables = &self.tables;
        let parse = |raw: &RawObject| {
            let mut parsed = parse(raw, table, settings, options, packer);
            parsed.roles.is_repeat = table.is_repeat(tables, &parsed.object);
            parsed
        };
        let parsed = pool::map(page, |batch| batch.iter().map(parse).collect());
        let changed = page.iter().zip(parsed);
        let (changed, unpacked): (Vec<_>, _) = changed
            .filter_map(|(raw, mut parsed): (_, Parsed)| {
                let unpacked = parsed.unpacked.take();
                Some((self.store(raw, parsed)?, unpacked))
            })
            .unzip();
        self.changes.evaluated += changed.len() as u64;
        self.changes.unseen += (page.len() - changed.len()) as u64;
        let is_needed_later = self.evaluate_now(gvk, &changed, unpacked);
        if let Some(table) = self.tables.get_mut(gvk)
            && self.options.mode == Mode::Once
            && !is_needed_later
        {
            for object in &changed {
                table.objects.remove(object);
            }
        }
    }

    /// Gives the object if a policy can see a difference.
    fn store(&mut self, raw: &RawObject, parsed: Parsed) -> Option<Arc<Object>> {
        let Parsed {
            mut object,
            roles,
            content,
            ..
        } = parsed;
        let is_distinct = raw.origin.is_some() || raw.role == Role::Subject;
        self.serial += u32::from(is_distinct);
        let copy = if is_distinct { self.serial } else { 0 };
        object.share(copy, |extras| self.interners.extras.intern(extras));
        let object = Arc::new(object);
        let table = self.tables.get_mut(&*object.gvk)?;
        if self.options.mode == Mode::Once && !table.see(&object) && !is_distinct {
            return None;
        }
        let known = table.objects.get_key_value(&object);
        let is_new = known.is_none_or(|(known, _)| known.uid() != object.uid());
        let has_later = !table.wants.later.is_empty();
        if known.is_some() && is_new {
            self.remove(&object);
        }

        let table = self.tables.get_mut(&*object.gvk)?;
        let old = (!is_new).then(|| table.objects.remove(&object)).flatten();
        let old_cause = table.unreadable.remove(&object);
        let (projection, cause) = match content {
            Some(Ok(projection)) => (Some(projection), None),
            content => (None, content.and_then(Result::err)),
        };
        let mut stored = Stored {
            projection,
            results: Arc::default(),
            roles,
            list: table.list,
        };
        let (mut is_changed, mut old_roles) = (true, Roles::default());
        if let Some(old) = old {
            is_changed =
                (old.roles, &old.projection, &old_cause) != (roles, &stored.projection, &cause);
            (stored.results, old_roles) = (old.results, old.roles);
            // The inventory shares the old one's memory.
            if !is_changed {
                stored.projection = old.projection;
            }
        }
        table.counts.add(old_roles, -1);
        table.counts.add(roles, 1);
        table
            .unreadable
            .extend(cause.map(|cause| (object.clone(), cause)));
        let projection = stored.projection.clone();
        table.objects.insert(object.clone(), stored);
        if is_changed {
            self.change_context(&object, [old_roles, roles], projection);
        }
        if is_new && has_later {
            self.follow_views(&object);
        }
        is_changed.then_some(object)
    }

    pub(super) fn remove(&mut self, object: &Object) {
        let Some(table) = self.tables.get_mut(&*object.gvk) else {
            return;
        };
        let Some((object, stored)) = table.objects.remove_entry(object) else {
            return;
        };
        table.unreadable.remove(&object);
        table.counts.add(stored.roles, -1);
        for slot in Vec::from_iter(table.wants.policies.keys().copied()) {
            self.forget_verdict(slot, &object);
        }
        self.recount(&object, &stored.results, &Arc::default());
        self.change_context(&object, [stored.roles, Roles::default()], None);
        self.follow_views(&object);
    }

    /// Brings the inventory and the Namespaces in line with an object, given its old and new roles.
    pub(super) fn change_context(
        &mut self,
        object: &Arc<Object>,
        [old, new]: [Roles; 2],
        projection: Option<Projection>,
    ) {
        for (part, was_in, is_in) in [
            (Part::Synced, old.synced, new.synced),
            (Part::LookedUp, old.looked_up, new.looked_up),
        ] {
            if was_in || is_in {
                self.inventory
                    .put(part, object, projection.clone().filter(|_| is_in));
                self.changes.has_new_coverage |= old.is_unreadable != new.is_unreadable;
            }
        }
        if !old.is_namespace && !new.is_namespace {
            return;
        }
        let known = projection.map(|projection| Namespace::Known(projection.to_json().into()));
        self.namespaces
            .set(object.name(), known.filter(|_| new.is_namespace));
        // Until the Namespaces are listed, the policies that read them wait.
        if !self.tables[&*object.gvk].is_listed {
            return;
        }
        for table in self.tables.values() {
            for (slot, _) in table
                .wants
                .policies
                .iter()
                .filter(|(_, it)| it.reads_namespace)
            {
                let Some(state) = self.policies.get_mut(slot) else {
                    continue;
                };
                let members = table.in_namespace(object.name());
                members.for_each(|(member, _)| state.backlog.push(member));
            }
        }
    }

    /// Has the later views of an object that has come or gone counted and evaluated again.
    fn follow_views(&mut self, object: &Object) {
        for gvk in self.tables[&*object.gvk].wants.later.clone() {
            if let Some(view) = self
                .tables
                .get(&gvk)
                .and_then(|table| table.view_of(object))
            {
                self.review_repeat(&view.clone());
            }
        }
    }

    pub(super) fn review_repeat(&mut self, object: &Arc<Object>) {
        let is_repeat = self.tables[&*object.gvk].is_repeat(&self.tables, object);
        let Some(table) = self.tables.get_mut(&*object.gvk) else {
            return;
        };
        if let Some(stored) = table.objects.get_mut(object) {
            table.counts.add(stored.roles, -1);
            stored.roles.is_repeat = is_repeat;
            table.counts.add(stored.roles, 1);
        }
        for slot in Vec::from_iter(table.wants.policies.keys().copied()) {
            self.enqueue(slot, object);
        }
    }
}

fn parse(
    raw: &RawObject,
    table: &Table,
    settings: &Settings,
    options: Options,
    packer: &Packer,
) -> Parsed {
    let (gvk, wants) = (&table.gvk, &table.wants);
    let mut header = Header::default();
    let decoded = (wants.reads).decode(&raw.json, gvk, |key, json| header.add(key, json));
    // Decoding may have stopped before the name, at something that skimming steps over.
    if decoded.is_err() {
        header = Header::of(&raw.json).unwrap_or(header);
    }
    let is_excluded = settings.excludes_from_audit(gvk, &header.namespace, &header.name);
    let is_unsynced = settings.excludes_from_sync(gvk, &header.namespace, &header.name);
    let is_subject =
        wants.is_audited && raw.role != Role::Context && !(options.synced_only && is_unsynced);
    let is_context = raw.role != Role::Subject;
    let mut roles = Roles {
        audited: is_subject && !is_excluded,
        excluded: is_subject && is_excluded,
        synced: is_context && wants.is_synced && !is_unsynced,
        looked_up: is_context && (wants.looked_up.iter()).any(|it| it.includes(&header.namespace)),
        is_namespace: is_context && !wants.namespace_readers.is_empty(),
        ..Roles::default()
    };
    let is_kept = options.mode == Mode::Continuous || roles.synced || roles.looked_up;
    let mut unpacked = None;
    let content =
        (roles.audited || roles.synced || roles.looked_up || roles.is_namespace).then(|| {
            match decoded {
                Ok(projection) if is_kept => Ok(packer.pack(unpacked.insert(projection))),
                decoded => decoded.map_err(|error| error.to_string().into()),
            }
        });
    roles.is_unreadable = matches!(content, Some(Err(_)));
    let owner = (options.mode == Mode::Once).then(|| Workload::of(gvk, &header));
    Parsed {
        object: Object::new(gvk, &header, raw.origin.clone(), owner.flatten()),
        roles,
        content,
        unpacked,
    }
}
