//! What one audit found, as every format sees it.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use policy_engine::ObjectRef;

use super::workload::Workload;
use crate::{
    coverage::Coverage,
    manifests::Origin,
    policies::{ConstraintId, Policies},
    text::count,
};

/// One violation. The order of the fields is that of a report.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub constraint: ConstraintId,
    pub object: ObjectRef,
    pub message: String,
    pub origin: Option<Origin>,
    pub owner: Option<Workload>,
    pub enforcement_action: String,
    pub scoped_actions: Vec<String>,
    /// `None` without a baseline.
    pub state: Option<State>,
}

/// How a violation compares with the baseline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    New,
    Unchanged,
    Fixed,
    /// It was not found, but this audit could not have found it.
    Unchecked,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Unchanged => "unchanged",
            Self::Fixed => "fixed",
            Self::Unchecked => "unchecked",
        }
    }
}

/// What stays the same of a violation when a replica is replaced, or an API version changes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Identity<'a> {
    pub constraint: &'a ConstraintId,
    /// Group, kind, namespace, the workload's kind if it has one, and its or the object's name.
    pub object: [&'a str; 5],
    pub message: Cow<'a, str>,
}

impl Row {
    /// The action, or the scoped actions with commas between them.
    pub fn action(&self) -> String {
        if self.scoped_actions.is_empty() {
            self.enforcement_action.clone()
        } else {
            self.scoped_actions.join(",")
        }
    }

    pub fn has_action(&self, action: &str) -> bool {
        self.enforcement_action == action || self.scoped_actions.iter().any(|own| own == action)
    }

    /// Whether it makes `check` exit with 1.
    pub fn fails(&self) -> bool {
        self.has_action("deny") && matches!(self.state, None | Some(State::New))
    }

    /// `file:line`, or nothing.
    pub fn place(&self) -> String {
        self.origin
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    pub fn identity(&self) -> Identity<'_> {
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = &self.object;
        let (owner_kind, name, message) = match &self.owner {
            Some(owner) => (
                &*owner.kind,
                &owner.name,
                owner.generalise(&self.message, name).into(),
            ),
            None => ("", name, self.message.as_str().into()),
        };
        Identity {
            constraint: &self.constraint,
            object: [&gvk.group, &gvk.kind, namespace, owner_kind, name],
            message,
        }
    }
}

pub struct Comparison {
    /// The baseline's file.
    pub file: Arc<str>,
    /// Its violations that are fixed or unchecked.
    pub gone: Vec<Row>,
}

pub struct Report {
    /// The files or the cluster.
    pub subject: String,
    pub policies: Arc<Policies>,
    pub rows: Vec<Row>,
    pub coverage: Coverage,
    pub comparison: Option<Comparison>,
}

impl Report {
    pub fn exit_code(&self) -> u8 {
        if self.coverage.is_complete() {
            self.rows.iter().any(Row::fails).into()
        } else {
            2
        }
    }

    /// The violations, then those that only the baseline has.
    pub fn all_rows(&self) -> impl Iterator<Item = &Row> {
        let gone = self
            .comparison
            .iter()
            .flat_map(|comparison| &comparison.gone);
        self.rows.iter().chain(gone)
    }

    pub fn rows_in(&self, state: State) -> impl Iterator<Item = &Row> {
        self.all_rows().filter(move |row| row.state == Some(state))
    }

    /// Every constraint, loaded or not, with the number of objects that it evaluated.
    pub fn constraints(&self) -> impl Iterator<Item = (&ConstraintId, u64)> {
        let loaded = self
            .coverage
            .evaluated
            .iter()
            .map(|(id, evaluated)| (id, *evaluated));
        loaded.chain(self.policies.refused.keys().map(|id| (id, 0)))
    }

    /// Whether nothing that was missed can have hidden a violation of this constraint.
    /// A gap that names no constraint, such as an unreadable file, may concern any.
    pub fn vouches_for(&self, constraint: &ConstraintId) -> bool {
        let mut gaps = self.coverage.gaps.iter();
        gaps.all(|gap| !gap.constraints.is_empty() && !gap.constraints.contains(constraint))
    }

    pub fn summary(&self) -> String {
        let mut by_action: BTreeMap<String, usize> = BTreeMap::new();
        for row in &self.rows {
            *by_action.entry(row.action()).or_default() += 1;
        }
        let by_action: Vec<_> = by_action
            .iter()
            .map(|(action, count)| format!("{count} {action}"))
            .collect();
        let coverage = &self.coverage;
        let mut line = count(self.rows.len(), "violation");
        if !by_action.is_empty() {
            line += &format!(" ({})", by_action.join(", "));
        }
        line += &format!(
            " in {}, against {}",
            count(coverage.object_count(), "object"),
            count(coverage.evaluated.len(), "constraint")
        );
        if coverage.excluded > 0 {
            line += &format!("; the Config excludes {} more", coverage.excluded);
        }
        match coverage.gaps.len() {
            0 => format!("{line}."),
            gaps => format!("INCOMPLETE, with {}: at least {line}.", count(gaps, "gap")),
        }
    }
}
