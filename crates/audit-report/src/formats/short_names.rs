//! Short names in a table for the policies whose own would make it too wide.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use flotilla_policy::PolicyId;
use flotilla_text::{one_line, printable};

use crate::report::Report;

/// A name of more characters than this is shortened.
const LONGEST: usize = 60;
/// How many characters of such a name are kept.
const KEPT: usize = 32;

/// The number of each long name, which is the same in all of a report's tables.
pub struct ShortNames<'a>(BTreeMap<&'a PolicyId, usize>);

impl<'a> ShortNames<'a> {
    pub fn of(report: &'a Report) -> Self {
        let excepted = report.excepted.iter().map(|it| &it.violation);
        let violations = report.all().map(|(it, _)| it).chain(excepted);
        let mut policies = BTreeSet::from_iter(violations.map(|it| &*it.policy));
        policies.retain(|it| it.to_string().chars().count() > LONGEST);
        Self(policies.into_iter().zip(1..).collect())
    }

    /// The whole name, or its number and its start without the kind.
    pub fn cell(&self, policy: &PolicyId) -> String {
        let name = policy.to_string();
        match self.0.get(policy) {
            Some(number) => format!(
                "[{number}] {}",
                one_line(&name[policy.kind.len() + 1..], KEPT)
            ),
            None => name,
        }
    }

    /// Spells out those of a table's policies that were shortened.
    pub fn write_key<'p>(
        &self,
        out: &mut impl Write,
        policies: impl Iterator<Item = &'p PolicyId>,
    ) -> io::Result<()> {
        let used = BTreeMap::from_iter(policies.filter_map(|it| Some((self.0.get(it)?, it))));
        for (number, policy) in &used {
            writeln!(out, "[{number}] {}", printable(&policy.to_string()))?;
        }
        match used.is_empty() {
            true => Ok(()),
            false => writeln!(out),
        }
    }
}
