//! What one audit found, as every format sees it.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    mem::take,
    sync::LazyLock,
};

use anyhow::bail;
use audit_core::{Coverage, Covered, Violation, Warning};
use flotilla_policy::{Gvk, PolicyId};
use jiff::Timestamp;
use report_formats::Severity;

use crate::{
    about::About,
    baseline::Baseline,
    comparison::{Comparison, Current, State},
    filters::Filters,
    gaps::GapIndex,
    gate::Gate,
    group::GroupBy,
    labels::{NamespaceLabels, home},
    order::sort,
    readiness::Readiness,
    results::{self, Results},
};

/// The result of one audit.
pub struct Report {
    /// What the audit looked at, and what it could not.
    pub coverage: Coverage,
    /// What the policies' authors say about them.
    pub policies: BTreeMap<PolicyId, About>,
    /// Which violations fail. Set it before [`Self::compare`].
    pub gate: Gate,
    /// What sorts the violations into groups, if anything does.
    pub group_by: Option<GroupBy>,
    /// They are needed only to filter or to group by a label.
    pub namespace_labels: NamespaceLabels,
    /// The patterns by which the Config excludes namespaces.
    pub excluded_namespaces: Vec<String>,
    /// How many ReplicaSets were not audited, as they are kept only for a rollback.
    pub old_replica_sets: usize,
    /// `None` unless Pod Security was audited.
    pub readiness: Option<Readiness>,
    /// The files or the cluster.
    pub(crate) subject: String,
    pub(crate) time: Timestamp,
    /// The filters that are set, as flags.
    pub(crate) filters: Vec<String>,
    /// How many violations the filters hide.
    pub(crate) hidden: usize,
    /// The results as they were before the filters hid anything.
    unfiltered_results: Option<Results>,
    violations: Vec<Violation>,
    /// The violations that exceptions excuse, which are not among the others.
    pub(crate) excepted: Vec<Covered>,
    /// Those of `violations` that an exception excused until it expired.
    returned: Vec<Covered>,
    pub(crate) refused: Vec<PolicyId>,
    comparison: Option<Comparison>,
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
            policies: BTreeMap::new(),
            gate: Gate::default(),
            group_by: None,
            namespace_labels: NamespaceLabels::default(),
            excluded_namespaces: Vec::new(),
            old_replica_sets: 0,
            time: Timestamp::now(),
            filters: Vec::new(),
            hidden: 0,
            unfiltered_results: None,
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
        let gaps = GapIndex::of(&self.coverage);
        let current = Current {
            violations: &self.violations,
            excepted: &self.excepted,
            returned: &self.returned,
            gate: self.gate,
            severity: &|it| self.severity(it),
            has_checked: &|it| gaps.vouches_for(&it.policy) && could_find(it),
        };
        self.comparison = Some(current.compare(baseline));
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

    /// Hides the violations that do not pass the filters. Call it after [`Self::compare`].
    pub fn narrow(&mut self, filters: &Filters) -> anyhow::Result<()> {
        self.filters = filters.names();
        if let Some(Comparison { file, filters, .. }) = &self.comparison
            && !filters.iter().all(|it| self.filters.contains(it))
        {
            self.coverage.warnings.push(Warning::general(format!(
                "the baseline {file} was filtered by {}, so what that hid counts as new",
                filters.join(" ")
            )));
        }
        if self.filters.is_empty() {
            return Ok(());
        }
        let not_audited = self.coverage.not_audited.iter().map(|it| &it.constraint);
        let known = Vec::from_iter(self.constraints().map(|(id, _)| id).chain(not_audited));
        // A misspelt name would hide every violation, and pass the gate.
        if let Some(name) = filters
            .unknown_policy(&known)
            .filter(|_| self.coverage.is_complete())
        {
            bail!("--only-policy: no policy has the name or the kind {name:?}");
        }
        self.unfiltered_results = Some(self.results().into_owned());
        let keeps = |it: &Violation| filters.keeps(it, self.severity(it), &self.namespace_labels);
        let found = Vec::from_iter(self.violations.iter().map(keeps));
        let excepted = Vec::from_iter(self.excepted.iter().map(|it| keeps(&it.violation)));
        let gone = Vec::from_iter(self.all().skip(found.len()).map(|(it, _)| keeps(it)));
        let covered = self.excepted.iter().chain(&self.returned);
        let covered = covered.filter(|it| keeps(&it.violation));
        let exceptions = BTreeSet::from_iter(covered.map(|it| it.exception.name.clone()));
        // The other exceptions, and their reasons, may be another team's.
        (self.coverage.exceptions).retain(|name, _| exceptions.contains(name));
        retain(&mut self.violations, &found);
        retain(&mut self.excepted, &excepted);
        if let Some(comparison) = &mut self.comparison {
            retain(&mut comparison.states, &found);
            retain(&mut comparison.has_excepted, &excepted);
            retain(&mut comparison.gone, &gone);
        }
        self.hidden = found.len() - self.violations.len();
        if let Some(readiness) = &mut self.readiness {
            let homes = BTreeSet::from_iter(self.violations.iter().map(|it| home(&it.object)));
            let is_selected = |name: &str| filters.selector.is_none() || homes.contains(name);
            readiness.retain(|name| filters.keeps_namespace(name) && is_selected(name));
        }
        Ok(())
    }

    /// Takes the documents of these kinds out of the count of objects, unless one has a violation.
    pub fn discount(&mut self, is_policy: impl Fn(&Gvk) -> bool) {
        let excepted = self.excepted.iter().map(|it| &it.violation);
        let all = self.violations.iter().chain(excepted);
        let is_flagged = |gvk: &Gvk| all.clone().any(|it| *it.object.gvk == *gvk);
        (self.coverage.objects).retain(|gvk, _| !is_policy(gvk) || is_flagged(gvk));
    }

    /// The namespaces that have a violation, whose labels a filter or a group may need.
    pub fn namespaces(&self) -> BTreeSet<&str> {
        let excepted = self.excepted.iter().map(|it| &it.violation);
        let all = self.violations.iter().chain(excepted);
        let namespaces = all.map(|it| it.object.namespace());
        namespaces.filter(|name| !name.is_empty()).collect()
    }

    /// A warning for each policy that fails a gate on severities because it has none.
    pub fn unrated_warnings(&self) -> Vec<Warning> {
        let Gate::Severity(_) = self.gate else {
            return Vec::new();
        };
        let failing = self.found().filter(|(it, state)| self.fails(it, *state));
        let unrated = failing.filter(|(it, _)| self.severity(it).is_none());
        let message = format!(
            "it has no severity, so its violations fail --fail-on {}; \
             the annotation audit.flotilla.dev/severity gives a policy one",
            self.gate
        );
        let policies = BTreeSet::from_iter(unrated.map(|(it, _)| &it.policy));
        (policies
            .iter()
            .map(|id| Warning::about(id, message.clone())))
        .collect()
    }

    /// Whether the violation makes `check` exit with 1. It has no state without a baseline.
    pub(crate) fn fails(&self, violation: &Violation, state: Option<State>) -> bool {
        matches!(state, None | Some(State::New))
            && (self.gate).stops(&violation.enforcement, self.severity(violation))
    }

    /// How many violations fail the gate.
    pub(crate) fn failing(&self) -> usize {
        let failing = self.found().filter(|(it, state)| self.fails(it, *state));
        failing.count()
    }

    /// 2 for an incomplete audit, else 1 for a violation that fails the gate and that no baseline
    /// has, else 0.
    pub fn exit_code(&self) -> u8 {
        match self.coverage.is_complete() {
            true => self.found().any(|(it, state)| self.fails(it, state)).into(),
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

    pub(crate) fn about(&self, policy: &PolicyId) -> &About {
        static NOTHING: LazyLock<About> = LazyLock::new(About::default);
        self.policies.get(policy).unwrap_or(&NOTHING)
    }

    pub(crate) fn severity(&self, violation: &Violation) -> Option<Severity> {
        self.about(&violation.policy).rating.severity
    }

    /// The violation's group, or `""`.
    pub(crate) fn group(&self, violation: &Violation) -> String {
        let group = |by: &GroupBy| by.of(&violation.object, &self.namespace_labels);
        self.group_by.as_ref().map(group).unwrap_or_default()
    }

    /// The results of the whole audit, whatever the filters hide.
    pub(crate) fn results(&self) -> Cow<'_, Results> {
        match &self.unfiltered_results {
            Some(results) => Cow::Borrowed(results),
            None => Cow::Owned(results::count(&self.violations, &self.excepted)),
        }
    }
}

fn retain<T>(items: &mut Vec<T>, is_kept: &[bool]) {
    let all = take(items).into_iter().zip(is_kept);
    items.extend(all.filter(|(_, is_kept)| **is_kept).map(|(item, _)| item));
}
