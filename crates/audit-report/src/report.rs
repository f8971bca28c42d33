//! What one audit found, as every format sees it.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use audit_core::{Coverage, Covered, Object, Violation, Warning};
use flotilla_policy::{Enforcement, PolicyId};

use crate::{
    baseline::{Baseline, pairing},
    gaps::GapIndex,
    identity::Identity,
    rating::Rating,
    readiness::Readiness,
    text::count,
};

/// How a violation compares with the baseline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    New,
    Unchanged,
    Fixed,
    /// The violation was not found, but this audit could not have found it.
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

/// Whether the violation makes `check` exit with 1. It has no state without a baseline.
pub fn fails(violation: &Violation, state: Option<State>) -> bool {
    violation.enforcement.has_action("deny") && matches!(state, None | Some(State::New))
}

/// Its action, with a mark if its message is that of an error in the policy.
pub fn label(violation: &Violation) -> String {
    let mark = if violation.is_error {
        " (policy error)"
    } else {
        ""
    };
    format!("{}{mark}", violation.enforcement)
}

/// `file:line` of the violation, or nothing.
pub fn place(violation: &Violation) -> String {
    let origin = violation.origin();
    origin.map(ToString::to_string).unwrap_or_default()
}

/// The result of one audit.
pub struct Report {
    /// What the audit looked at, and what it could not.
    pub coverage: Coverage,
    /// The severity and the category of the policies that have any.
    pub ratings: BTreeMap<PolicyId, Rating>,
    /// `None` unless Pod Security was audited.
    pub readiness: Option<Readiness>,
    /// The files or the cluster.
    pub(crate) subject: String,
    violations: Vec<Violation>,
    /// The violations that exceptions excuse, which are not among the others.
    pub(crate) excepted: Vec<Covered>,
    /// Those of `violations` that an exception excused until it expired.
    returned: Vec<Covered>,
    refused: Vec<PolicyId>,
    comparison: Option<Comparison>,
}

struct Comparison {
    /// The baseline's file.
    file: Arc<str>,
    /// The state of each of the report's violations.
    states: Vec<State>,
    /// For each excepted violation, whether the baseline has it, excepted or not.
    has_excepted: Vec<bool>,
    /// The violations that only the baseline has, in its order.
    gone: Vec<(Violation, State)>,
}

impl Report {
    /// Sorts the violations by policy, object, message and origin. `subject` names the files or
    /// the cluster, and `refused` are the constraints that did not load.
    pub fn new(
        subject: String,
        mut violations: Vec<Violation>,
        coverage: Coverage,
        mut refused: Vec<PolicyId>,
    ) -> Self {
        sort(&mut violations);
        refused.sort();
        refused.dedup();
        Self {
            coverage,
            ratings: BTreeMap::new(),
            readiness: None,
            subject,
            violations,
            excepted: Vec::new(),
            returned: Vec::new(),
            refused,
            comparison: None,
        }
    }

    /// Adds the violations that exceptions excuse, and notes which of the others have `returned`
    /// as an exception expired. Call it before [`Self::compare`].
    pub fn add_exceptions(&mut self, mut excepted: Vec<Covered>, returned: Vec<Covered>) {
        excepted.sort();
        (self.excepted, self.returned) = (excepted, returned);
    }

    /// Marks each violation as new or unchanged, and adds those that only the baseline has.
    /// Such a one is fixed if no gap can hide it and `could_find` says that this audit's policies
    /// and settings could have found it. Otherwise it is unchecked.
    pub fn compare(&mut self, baseline: Baseline, could_find: &dyn Fn(&Violation) -> bool) {
        if !baseline.is_complete {
            self.coverage.warnings.push(Warning::general(format!(
                "the baseline {} is of an incomplete audit, so what that missed counts as new",
                baseline.file
            )));
        }
        let (now, before) = (self.violations.iter(), baseline.violations.iter());
        let (known, remaining) =
            pairing::in_common(now.clone(), before.clone(), baseline.is_within);
        // What was let through as a warning or a dry run is new as a denial.
        let denies = |violation: &&Violation| fails(violation, None);
        let (was_denied, _) = pairing::in_common(
            now.clone().filter(denies),
            before.filter(denies),
            baseline.is_within,
        );
        let mut was_denied = was_denied.into_iter();
        // A baseline that is older than an exception has its violations, and must not outlive it.
        let returned = self.returned.iter();
        let returned = returned.filter(|it| !baseline.knows_expiry_of(&it.exception));
        let returned: HashSet<_> = returned.map(|it| Identity::of(&it.violation)).collect();
        let states = now.zip(known).map(|(violation, is_known)| {
            let is_known = match denies(&violation) {
                true => was_denied.next() == Some(true),
                false => is_known,
            };
            let has_returned = !returned.is_empty() && returned.contains(&Identity::of(violation));
            match is_known && !has_returned {
                true => State::Unchanged,
                false => State::New,
            }
        });
        let states = states.collect();
        let gaps = GapIndex::of(&self.coverage);
        let (has_excepted, are_excepted) = self.excepted_in(&baseline);
        let mut are_excepted = are_excepted.into_iter();
        let gone = baseline.violations.into_iter().zip(remaining);
        // What is excepted now has not been fixed.
        let gone = gone.filter(|(_, remains)| are_excepted.next() != Some(true) && !remains);
        let gone = gone.map(|(violation, _)| {
            match gaps.vouches_for(&violation.policy) && could_find(&violation) {
                true => (violation, State::Fixed),
                false => (violation, State::Unchecked),
            }
        });
        self.comparison = Some(Comparison {
            file: baseline.file,
            states,
            has_excepted,
            gone: gone.collect(),
        });
    }

    /// Which excepted violations the baseline has, and which of the baseline's are excepted now.
    fn excepted_in(&self, baseline: &Baseline) -> (Vec<bool>, Vec<bool>) {
        if self.excepted.is_empty() {
            return Default::default();
        }
        let now = self.excepted.iter().map(|it| &it.violation);
        pairing::in_common(
            now,
            baseline.violations.iter().chain(&baseline.excepted),
            baseline.is_within,
        )
    }

    /// The excepted violations. They have no state without a baseline.
    pub(crate) fn excepted_with_states(&self) -> impl Iterator<Item = (&Covered, Option<State>)> {
        let state = |index: usize| match self.comparison.as_ref()?.has_excepted[index] {
            true => Some(State::Unchanged),
            false => Some(State::New),
        };
        let excepted = self.excepted.iter().enumerate();
        excepted.map(move |(index, covered)| (covered, state(index)))
    }

    /// 2 for an incomplete audit, else 1 for a `deny` violation that no baseline has, else 0.
    pub fn exit_code(&self) -> u8 {
        match self.coverage.is_complete() {
            true => self
                .found()
                .any(|(violation, state)| fails(violation, state))
                .into(),
            false => 2,
        }
    }

    /// The baseline's file, if the report was compared with one.
    pub(crate) fn baseline(&self) -> Option<&str> {
        Some(&self.comparison.as_ref()?.file)
    }

    /// The violations of this audit. They have no state without a baseline.
    pub(crate) fn found(&self) -> impl Iterator<Item = (&Violation, Option<State>)> + Clone {
        let state = |index: usize| Some(self.comparison.as_ref()?.states[index]);
        let violations = self.violations.iter().enumerate();
        violations.map(move |(index, violation)| (violation, state(index)))
    }

    /// The violations of this audit, then those that only the baseline has.
    pub(crate) fn all(&self) -> impl Iterator<Item = (&Violation, Option<State>)> + Clone {
        let gone = self
            .comparison
            .iter()
            .flat_map(|comparison| &comparison.gone);
        self.found()
            .chain(gone.map(|(violation, state)| (violation, Some(*state))))
    }

    pub(crate) fn in_state(
        &self,
        wanted: State,
    ) -> impl Iterator<Item = (&Violation, Option<State>)> + Clone {
        self.all().filter(move |(_, state)| *state == Some(wanted))
    }

    /// Every constraint, loaded or not, with the number of objects that it evaluated.
    pub(crate) fn constraints(&self) -> impl Iterator<Item = (&PolicyId, u64)> {
        let loaded = self.coverage.evaluated.iter();
        let loaded = loaded.map(|(id, evaluated)| (id, *evaluated));
        loaded.chain(self.refused.iter().map(|id| (id, 0)))
    }

    pub(crate) fn rating(&self, policy: &PolicyId) -> &Rating {
        static NONE: Rating = Rating {
            severity: None,
            category: String::new(),
        };
        self.ratings.get(policy).unwrap_or(&NONE)
    }

    /// The totals, in one sentence.
    pub(crate) fn summary(&self) -> String {
        let mut by_enforcement: BTreeMap<&Enforcement, usize> = BTreeMap::new();
        for violation in &self.violations {
            *by_enforcement.entry(&violation.enforcement).or_default() += 1;
        }
        // `deny` and a scoped `deny` are written alike, so they are counted together.
        let mut by_action: BTreeMap<String, usize> = BTreeMap::new();
        for (enforcement, count) in by_enforcement {
            *by_action.entry(enforcement.to_string()).or_default() += count;
        }
        let by_action: Vec<_> = by_action
            .iter()
            .map(|(action, count)| format!("{count} {action}"))
            .collect();
        let coverage = &self.coverage;
        let mut line = count(self.violations.len(), "violation");
        if !by_action.is_empty() {
            line += &format!(" ({})", by_action.join(", "));
        }
        line += &format!(
            " in {}, against {}",
            count(coverage.object_count(), "object"),
            count(coverage.evaluated.len(), "constraint")
        );
        match self.violations.iter().filter(|it| it.is_error).count() {
            0 => {}
            errors => line += &format!("; that counts {}", count(errors, "policy error")),
        }
        if !self.excepted.is_empty() {
            line += &format!(
                "; exceptions cover {}",
                count(self.excepted.len(), "other violation")
            );
        }
        if coverage.excluded > 0 {
            line += &format!("; the Config excludes {} more", coverage.excluded);
        }
        match coverage.not_audited.len() {
            0 => {}
            1 => line += "; 1 policy is not audited",
            policies => line += &format!("; {policies} policies are not audited"),
        }
        match coverage.gaps.len() {
            0 => format!("{line}."),
            gaps => format!("INCOMPLETE, with {}: at least {line}.", count(gaps, "gap")),
        }
    }
}

/// Violations arrive nearly sorted by object. Sorting by one key at a time keeps that order
/// within each policy, so that the sort by object has little left to do.
fn sort(violations: &mut [Violation]) {
    fn by<T>(a: &Arc<T>, b: &Arc<T>, compare: impl Fn(&T, &T) -> Ordering) -> Ordering {
        match Arc::ptr_eq(a, b) {
            true => Ordering::Equal,
            false => compare(a, b),
        }
    }
    fn rest(violation: &Violation) -> impl Ord {
        let object = &violation.object;
        (
            &violation.message,
            object.origin(),
            object.owner(),
            &violation.enforcement,
        )
    }
    let by_policy = |a: &Violation, b: &Violation| by(&a.policy, &b.policy, PolicyId::cmp);
    let by_object = |a: &Violation, b: &Violation| by(&a.object, &b.object, Object::cmp_names);
    violations.sort_by(by_policy);
    for of_policy in violations.chunk_by_mut(|a, b| by_policy(a, b).is_eq()) {
        of_policy.sort_by(by_object);
        for of_object in of_policy.chunk_by_mut(|a, b| by_object(a, b).is_eq()) {
            of_object.sort_by(|a, b| rest(a).cmp(&rest(b)));
        }
    }
}
