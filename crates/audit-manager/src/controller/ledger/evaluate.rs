//! Evaluates objects again, and books the difference.

use std::sync::Arc;

use policy_engine::{Gvk, Topic};

use super::{
    HashMap, Ledger,
    account::Account,
    identity::Identity,
    results::{Note, Results, Slot},
    table::{Content, Table},
};
use crate::{
    cluster::namespaces_resource,
    controller::standing::Offender,
    coverage::Work,
    evaluation::{Case, Court, Judge, Namespace, Ruling, needs, unreadable},
};

/// One object's turn.
struct Task<'a> {
    object: &'a Arc<Identity>,
    content: &'a Content,
    constraints: Arc<[usize]>,
    namespace: Namespace,
    is_repeat: bool,
}

/// Its results, not yet shared with any other's.
struct Draft {
    object: Arc<Identity>,
    is_repeat: bool,
    evaluated: Vec<Slot>,
    notes: Vec<Note>,
    topics: Vec<(Slot, Topic)>,
    work: Vec<(usize, Work)>,
}

impl Ledger {
    /// Replaces what the constraints of `slots` made of `objects`, which are of this kind.
    pub(super) fn evaluate(
        &mut self,
        gvk: &Gvk,
        objects: &[Arc<Identity>],
        slots: &[Slot],
        is_watched: bool,
    ) {
        let Some(table) = self.tables.get(gvk).filter(|_| !objects.is_empty()) else {
            return;
        };
        // One that waits keeps its results, unless it no longer matches this kind.
        let is_redone = |(index, account): (usize, &Account)| {
            slots.contains(&account.slot)
                && !(account.is_waiting && table.kind.constraints.contains(&index))
        };
        let is_redone: Vec<_> = self.accounts.iter().enumerate().map(is_redone).collect();
        let constraints = table
            .kind
            .constraints
            .iter()
            .copied()
            .filter(|index| is_redone[*index])
            .collect();
        let tasks = self.tasks(table, objects, constraints);
        let waste: Vec<_> = self
            .accounts
            .iter()
            .map(|account| account.waste.clone())
            .collect();
        let court = Court {
            policies: &self.loaded.policies,
            inventory: &self.inventory,
            waste: &waste,
        };
        let all_slots: Vec<_> = self.accounts.iter().map(|account| account.slot).collect();
        let drafts = self.crew.map(&tasks, |judge, batch| {
            draft(judge, &court, &all_slots, batch)
        });

        let is_told = self.herald.is_some() && (is_watched || self.has_audited);
        let mut found = Vec::new();
        for draft in drafts {
            found.extend(self.adopt(draft, &is_redone, is_told));
        }
        if let Some(herald) = self.herald.as_ref().filter(|_| !found.is_empty()) {
            let mut telling = herald.begin();
            for offender in &found {
                offender.for_each(&self.indexes, &mut |record| telling.tell(record));
            }
        }
    }

    fn tasks<'a>(
        &'a self,
        table: &'a Table,
        objects: &[Arc<Identity>],
        constraints: Arc<[usize]>,
    ) -> Vec<Task<'a>> {
        let (policies, kind) = (&self.loaded.policies, &table.kind);
        let reads_namespace = constraints
            .iter()
            .any(|index| needs::reads_namespace(policies, &kind.gvk, *index));
        let mut namespaces = HashMap::default();
        let task = |object: &Arc<Identity>| {
            let (object, entry) = table
                .entries
                .get_key_value(object)
                .filter(|(_, entry)| table.is_usable(entry))?;
            let mut constraints = if entry.roles.audited {
                constraints.clone()
            } else {
                Arc::default()
            };
            let mut is_repeat = false;
            for earlier in kind.earlier.iter().filter_map(|gvk| self.tables.get(gvk)) {
                if !object.uid().is_empty()
                    && earlier.find(&object.as_kind(&earlier.kind.gvk)).is_some()
                {
                    let is_left = |index: &usize| !earlier.kind.constraints.contains(index);
                    (constraints, is_repeat) =
                        (constraints.iter().copied().filter(is_left).collect(), true);
                }
            }
            let namespace = match object.namespace() {
                name if reads_namespace && !name.is_empty() => namespaces
                    .entry(name)
                    .or_insert_with(|| self.namespace(name))
                    .clone(),
                _ => Namespace::Absent,
            };
            Some(Task {
                object,
                content: &entry.content,
                constraints,
                namespace,
                is_repeat,
            })
        };
        objects.iter().filter_map(task).collect()
    }

    fn namespace(&self, name: &str) -> Namespace {
        let table = self.tables.get(&namespaces_resource().gvk);
        let entry = table.and_then(|table| {
            table
                .entries
                .get(&Identity::new(&table.kind.gvk, "", name, ""))
        });
        match entry.and_then(|entry| entry.projection()) {
            Some(projection) => Namespace::Known(Arc::new(projection.to_json())),
            None => Namespace::Unavailable(
                "cannot read its Namespace: the watch has not shown it".into(),
            ),
        }
    }

    /// Gives the violations that the object did not have before, if they are to be told.
    fn adopt(&mut self, draft: Draft, is_redone: &[bool], is_told: bool) -> Option<Offender> {
        let Draft {
            object,
            is_repeat,
            evaluated,
            notes,
            mut topics,
            work,
        } = draft;
        work.into_iter()
            .for_each(|(index, work)| self.accounts[index].work += work);
        let table = self.tables.get_mut(&object.gvk)?;
        let entry = table.entries.get_mut(&object)?;
        if entry.roles.is_repeat != is_repeat {
            table.counts.book(&object, entry, -1);
            entry.roles.is_repeat = is_repeat;
            table.counts.book(&object, entry, 1);
        }
        let is_replaced = |slot| {
            self.indexes
                .get(&slot)
                .is_none_or(|index| is_redone[*index])
        };
        topics.extend(entry.topics.iter().filter(|(slot, _)| !is_replaced(*slot)));
        let new = self
            .interners
            .revise(&entry.results, is_replaced, evaluated, notes);
        let old = std::mem::replace(&mut entry.results, new.clone());
        let old_topics = std::mem::replace(&mut entry.topics, topics.as_slice().into());
        let found = (is_told && old.notes != new.notes).then(|| {
            let notes = new
                .notes
                .iter()
                .filter(|note| !old.notes.contains(note))
                .cloned()
                .collect();
            let results = Arc::new(Results {
                notes,
                ..Results::default()
            });
            Offender {
                object: object.clone(),
                labels: entry.labels.clone(),
                version: entry.version,
                results,
            }
        });
        self.depend(&object, &old_topics, &topics);
        self.book(&object, &old, &new);
        found
    }

    /// Moves the constraints' totals from an object's `old` results to its `new` ones.
    pub(super) fn book(&mut self, object: &Arc<Identity>, old: &Results, new: &Results) {
        let (recount, renote) = (old.evaluated != new.evaluated, old.notes != new.notes);
        for (results, sign) in [(old, -1), (new, 1)] {
            for slot in results.evaluated.iter().filter(|_| recount) {
                if let Some(index) = self.indexes.get(slot) {
                    self.accounts[*index].evaluated += sign;
                }
            }
            for note in results.notes().filter(|_| renote) {
                if let Some(index) = self.indexes.get(&note.slot) {
                    self.accounts[*index].book(object, note, sign);
                }
            }
        }
        self.has_news |= renote;
        if let Some(changed) = self.changed_namespaces.as_mut().filter(|_| renote)
            && !changed.contains(object.namespace())
        {
            changed.insert(object.namespace().to_owned());
        }
    }
}

fn draft(judge: &mut Judge, court: &Court, slots: &[Slot], tasks: &[Task]) -> Vec<Draft> {
    let cases: Vec<_> = tasks
        .iter()
        .filter_map(|task| match task.content {
            Content::Read(projection) => Some(Case {
                gvk: &task.object.gvk,
                projection,
                namespace: &task.namespace,
                constraints: &task.constraints,
            }),
            _ => None,
        })
        .collect();
    let mut judged = judge.judge(court, &cases).into_iter();
    let draft = |task: &Task| {
        let rulings = match task.content {
            Content::Read(_) => judged.next().unwrap_or_default(),
            Content::Skipped => Vec::new(),
            Content::Unreadable(cause) => unreadable(&task.constraints, cause),
        };
        Draft::new(task, &rulings, slots)
    };
    tasks.iter().map(draft).collect()
}

impl Draft {
    fn new(task: &Task, rulings: &[Ruling], slots: &[Slot]) -> Self {
        let mut draft = Self {
            object: task.object.clone(),
            is_repeat: task.is_repeat,
            evaluated: Vec::with_capacity(rulings.len()),
            notes: Vec::new(),
            topics: Vec::new(),
            work: rulings
                .iter()
                .map(|ruling| (ruling.constraint, ruling.work))
                .collect(),
        };
        let name = task.object.name();
        for ruling in rulings {
            let slot = slots[ruling.constraint];
            match &ruling.miss {
                Some((reason, cause)) => draft.notes.push(Note::miss(slot, name, *reason, cause)),
                None => draft.evaluated.push(slot),
            }
            let violations = ruling.violations();
            draft.notes.extend(
                violations
                    .map(|(violation, action)| Note::violation(slot, name, violation, action)),
            );
            draft
                .topics
                .extend(ruling.topics.iter().map(|topic| (slot, *topic)));
        }
        draft
    }
}
