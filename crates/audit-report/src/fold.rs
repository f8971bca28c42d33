//! Folds the violations that a workload, its replicas and its renderings have in common into one row.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use audit_core::{Object, Violation};
use flotilla_policy::{Enforcement, PolicyId};

use crate::{
    cells::{line, shared_place},
    comparison::State,
    identity::Identity,
    numbering::Numbering,
    text::count,
};

/// The kind, the namespace and the name of the object's workload, or else its own.
pub fn workload(object: &Object) -> [&str; 3] {
    match object.owner() {
        Some(owner) => [&owner.kind, object.namespace(), &owner.name],
        None => [&object.gvk.kind, object.namespace(), object.name()],
    }
}

/// `3 violations in 2 workloads`.
pub fn extent<'a>(violations: impl IntoIterator<Item = &'a Violation>) -> String {
    let (violations, workloads) = counts(violations);
    let workloads = count(workloads, "workload");
    format!("{} in {workloads}", count(violations, "violation"))
}

/// How many violations there are, and how many workloads have them.
pub fn counts<'a>(violations: impl IntoIterator<Item = &'a Violation>) -> (usize, usize) {
    let mut total = 0;
    let violations = violations.into_iter().inspect(|_| total += 1);
    let workloads = HashSet::<_>::from_iter(violations.map(|it| workload(&it.object)));
    (total, workloads.len())
}

/// It is equal for the violations that share a row.
#[derive(PartialEq, Eq, Hash)]
pub struct Key<'a> {
    policy: &'a PolicyId,
    workload: [&'a str; 3],
    message: Cow<'a, str>,
    enforcement: &'a Enforcement,
    is_error: bool,
    state: Option<State>,
    /// It is `None` for a replica. Each other line is one that somebody has to edit.
    line: Option<(&'a str, usize)>,
}

impl<'a> Key<'a> {
    pub fn of(violation: &'a Violation, state: Option<State>) -> Self {
        let is_replica = violation.object.owner().is_some();
        Self {
            policy: &violation.policy,
            workload: workload(&violation.object),
            message: Identity::of(violation).message,
            enforcement: &violation.enforcement,
            is_error: violation.is_error,
            state,
            line: line(violation).filter(|_| !is_replica),
        }
    }
}

/// One or more violations of one [`Key`].
pub struct Row<'a> {
    pub violations: Vec<&'a Violation>,
    pub state: Option<State>,
}

/// The rows, each where its first violation stood.
pub fn rows<'a>(all: impl IntoIterator<Item = (&'a Violation, Option<State>)>) -> Vec<Row<'a>> {
    let (mut keys, mut rows) = (Numbering::new(), Vec::<Row>::new());
    for (violation, state) in all {
        match rows.get_mut(keys.number(Key::of(violation, state))) {
            Some(row) => row.violations.push(violation),
            None => rows.push(Row {
                violations: vec![violation],
                state,
            }),
        }
    }
    rows
}

impl<'a> Row<'a> {
    pub fn first(&self) -> &'a Violation {
        self.violations[0]
    }

    /// `Deployment shop/web`, with `(3 Pods)` if only its replicas have the violation, or with
    /// `(and 3 Pods)` if they have it too.
    pub fn subject(&self) -> String {
        let name = match workload(&self.first().object) {
            [kind, "", name] => format!("{kind} {name}"),
            [kind, namespace, name] => format!("{kind} {namespace}/{name}"),
        };
        let objects = self.violations.iter().map(|it| &it.object);
        let (replicas, own): (Vec<_>, Vec<_>) = objects.partition(|it| it.owner().is_some());
        let mut by_kind: BTreeMap<&str, HashSet<_>> = BTreeMap::new();
        for replica in replicas {
            let of_kind = by_kind.entry(&replica.gvk.kind).or_default();
            of_kind.insert(Arc::as_ptr(replica));
        }
        let replicas = by_kind.iter().map(|(kind, all)| count(all.len(), kind));
        match (Vec::from_iter(replicas).join(", "), own.is_empty()) {
            (replicas, _) if replicas.is_empty() => name,
            (replicas, true) => format!("{name} ({replicas})"),
            (replicas, false) => format!("{name} (and {replicas})"),
        }
    }

    /// The file and the line, with the charts or the overlays that lead there.
    pub fn place(&self) -> String {
        shared_place(&self.violations)
    }

    /// The message, with `*` for what differs between replicas.
    pub fn message(&self) -> Cow<'a, str> {
        let first = self.first();
        match self.violations.iter().all(|it| it.message == first.message) {
            true => first.message.as_str().into(),
            false => Identity::of(first).message,
        }
    }
}
