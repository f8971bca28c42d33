//! Compares an audit with an earlier report.

mod saved;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use policy_engine::ObjectRef;

use super::{
    report::{Comparison, Identity, Report, Row, State},
    workload::{PREFIX_LENGTH, Workload, is_replica},
};
use crate::coverage::Warning;

pub struct Baseline {
    file: Arc<str>,
    is_complete: bool,
    has_owners: bool,
    rows: Vec<Row>,
}

impl Baseline {
    /// Gives each violation its state, and adds those that are gone.
    pub fn compare(mut self, report: &mut Report) {
        if !self.is_complete {
            report.coverage.warnings.push(Warning::general(format!(
                "the baseline {} is of an incomplete audit, so what that missed counts as new",
                self.file
            )));
        }
        if !self.has_owners {
            infer_owners(&mut self.rows, &report.rows);
        }
        let (known, remaining) = (
            found_in(&report.rows, &self.rows),
            found_in(&self.rows, &report.rows),
        );
        for (row, is_known) in report.rows.iter_mut().zip(known) {
            row.state = Some(if is_known {
                State::Unchanged
            } else {
                State::New
            });
        }

        let policies = &report.policies;
        let enforced = policies.select(|constraint| constraint.enforcement().applies());
        let checked: HashSet<_> = policies
            .ids_of(&enforced)
            .filter(|id| report.vouches_for(id))
            .collect();
        let gone = self
            .rows
            .into_iter()
            .zip(remaining)
            .filter(|(_, remains)| !remains);
        let gone = gone.map(|(row, _)| {
            let is_expanded = policies.implied(&row.object.gvk).is_some_and(|implied| {
                policies
                    .ids_of(&implied.constraints)
                    .any(|id| *id == row.constraint)
            });
            let was_checked = checked.contains(&row.constraint)
                && !policies.settings.excludes_from_audit(&row.object)
                && (is_expanded || !row.message.starts_with("[Implied by "));
            Row {
                state: Some(if was_checked {
                    State::Fixed
                } else {
                    State::Unchecked
                }),
                ..row
            }
        });
        report.comparison = Some(Comparison {
            gone: gone.collect(),
            file: self.file,
        });
    }
}

/// For each of `rows`, whether `others` has it too. One replica stands for any number of its
/// twins. Other violations pair off, those of the same file first, so that a further copy is new.
fn found_in(rows: &[Row], others: &[Row]) -> Vec<bool> {
    let mut unpaired: HashMap<Identity<'_>, Vec<Option<&str>>> = HashMap::new();
    let mut most_repeats: HashMap<Identity<'_>, usize> = HashMap::new();
    for (other, repeat) in others.iter().zip(repeats(others)) {
        unpaired
            .entry(other.identity())
            .or_default()
            .push(file(other));
        let most = most_repeats.entry(other.identity()).or_default();
        *most = repeat.max(*most);
    }
    let is_replicas = |(row, repeat): (&Row, usize)| {
        row.owner.is_some() && most_repeats.get(&row.identity()) >= Some(&repeat)
    };
    let mut found: Vec<_> = rows.iter().zip(repeats(rows)).map(is_replicas).collect();
    for any_file in [false, true] {
        for (row, found) in rows.iter().zip(&mut found) {
            if !*found
                && row.owner.is_none()
                && let Some(files) = unpaired.get_mut(&row.identity())
            {
                let pair = files
                    .iter()
                    .position(|other| any_file || *other == file(row));
                *found = pair.map(|index| files.swap_remove(index)).is_some();
            }
        }
    }
    found
}

/// For each row, how often its object has had the same violation so far.
fn repeats(rows: &[Row]) -> Vec<usize> {
    let mut seen = HashMap::new();
    let mut counts = Vec::with_capacity(rows.len());
    for row in rows {
        let count = seen
            .entry((row.identity(), &row.object, file(row)))
            .or_insert(0);
        *count += 1;
        counts.push(*count);
    }
    counts
}

fn file(row: &Row) -> Option<&str> {
    row.origin.as_ref().map(|origin| &*origin.file)
}

/// Gives each replica of a report without owners the workload of today that its name fits.
fn infer_owners(old: &mut [Row], current: &[Row]) {
    fn stem(name: &str) -> &str {
        &name[..name.floor_char_boundary(PREFIX_LENGTH)]
    }
    let mut survivors: HashMap<&ObjectRef, Option<&Workload>> = HashMap::new();
    let mut workloads: HashMap<(&str, &str), BTreeSet<&Workload>> = HashMap::new();
    for Row { object, owner, .. } in current {
        survivors.insert(object, owner.as_ref());
        if let Some(owner) = owner {
            let key = (object.namespace.as_str(), stem(&owner.name));
            workloads.entry(key).or_default().insert(owner);
        }
    }
    for row in old.iter_mut().filter(|row| is_replica(&row.object.gvk)) {
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = &row.object;
        let by_name = || {
            let stems = name.rmatch_indices('-').map(|(end, _)| &name[..end]);
            let stems = [stem(name)].into_iter().chain(stems);
            let candidates = stems.filter_map(|stem| workloads.get(&(namespace.as_str(), stem)));
            candidates
                .flatten()
                .copied()
                .find(|workload| match gvk.kind.as_str() {
                    "Pod" => workload.names_pod(name),
                    _ => workload.names_parent(name),
                })
        };
        let owner = survivors
            .get(&row.object)
            .copied()
            .unwrap_or_else(by_name)
            .cloned();
        row.owner = owner;
    }
}
