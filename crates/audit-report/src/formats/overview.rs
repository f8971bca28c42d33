//! Sorts violations into the sections of the table and of Markdown.

use std::{cmp::Reverse, collections::BTreeMap};

use audit_core::Violation;

use crate::{comparison::State, gate::Action, report::Report};

type Section<'a> = Vec<(&'a Violation, Option<State>)>;

/// A section for each group, by name, and last one for what is in no group.
pub fn by_group<'a>(
    report: &Report,
    violations: impl Iterator<Item = (&'a Violation, Option<State>)>,
) -> impl Iterator<Item = (String, Section<'a>)> {
    let mut groups: BTreeMap<String, Section> = BTreeMap::new();
    for (violation, state) in violations {
        let group = groups.entry(report.group(violation)).or_default();
        group.push((violation, state));
    }
    let rest = groups.remove_entry("");
    groups.into_iter().chain(rest)
}

/// A section for each policy and action. Those that fail the gate come first, and then the
/// strictest, the most severe and the largest.
pub fn by_policy<'a>(
    report: &Report,
    violations: impl Iterator<Item = (&'a Violation, Option<State>)>,
) -> Vec<Section<'a>> {
    let mut sections: BTreeMap<_, Section> = BTreeMap::new();
    for (violation, state) in violations {
        let section = sections.entry((&violation.policy, &violation.enforcement));
        section.or_default().push((violation, state));
    }
    let mut sections = Vec::from_iter(sections.into_values());
    sections.sort_by_cached_key(|section| {
        let first = section[0].0;
        let fails = section.iter().any(|(it, state)| report.fails(it, *state));
        let action = Action::of(&first.enforcement);
        Reverse((fails, action, report.severity(first), section.len()))
    });
    sections
}
