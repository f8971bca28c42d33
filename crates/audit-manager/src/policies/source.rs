//! What a source of policies other than Gatekeeper has to tell the audit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use audit_core::{Gap, NotAudited, Plan, Reason, Warning};
use flotilla_policy::{Exception, Gvk, LoadError, PolicyId};
use jiff::Timestamp;

use super::{
    document::Document, documents::Documents, kind::PolicyKind, loaded::LoadedPolicy, query::Query,
};

/// Turns documents into policies. It reads nothing itself: files, a cluster and the controller's
/// watches all answer its queries.
pub trait PolicySource: Send + Sync {
    /// What turns it on in `--policy-kinds`. `None` if it is always on.
    fn policy_kind(&self) -> Option<PolicyKind>;

    /// The kinds of its own documents. A cluster need not serve them.
    fn kinds(&self) -> &'static [DocumentKind];

    /// The other objects that these documents refer to, such as parameters in files. It is asked
    /// again with the answers, until it names nothing new.
    fn references(&self, _documents: &Documents) -> Vec<Query> {
        Vec::new()
    }

    /// Whether loading these documents of a cluster takes [`Documents::server_version`].
    fn needs_server_version(&self, _documents: &Documents) -> bool {
        false
    }

    /// It is called after every change to any document, so it should keep what it has compiled.
    /// A policy is evaluated again only if its `Needs::version` has changed.
    fn load(&self, documents: &Documents, loading: &mut Loading<'_>);
}

/// A kind of document that belongs to a source, in any version.
#[derive(Debug)]
pub struct DocumentKind {
    pub group: &'static str,
    pub kind: &'static str,
    pub is_namespaced: bool,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purpose {
    /// It is a policy, or a part of one.
    Policy,
    /// It can excuse an object, so files that are being audited cannot supply it.
    Exception,
    /// It is only listed as not audited, so being unable to read it is just a warning.
    Listing,
}

impl DocumentKind {
    pub fn is(&self, gvk: &Gvk) -> bool {
        self.group == gvk.group && self.kind == gvk.kind
    }

    pub fn query(&self) -> Query {
        Query::all(Gvk {
            group: self.group.to_owned(),
            version: String::new(),
            kind: self.kind.to_owned(),
        })
    }

    /// The documents of this kind, by namespace and name.
    pub fn documents<'a>(
        &self,
        all: &'a Documents,
    ) -> impl Iterator<Item = &'a Document> + use<'a> {
        all.found(&self.query()).documents.values()
    }
}

/// By name, each AuditException, or why it did not load.
pub type LoadedExceptions = BTreeMap<String, Result<Arc<Exception>, LoadError>>;

/// Where a source puts the policies that it loads, and their problems.
pub struct Loading<'a> {
    /// Its coverage takes any further gaps and warnings.
    pub plan: &'a mut Plan,
    /// What Gatekeeper and the sources before this one have loaded.
    pub earlier: &'a BTreeMap<PolicyId, LoadedPolicy>,
    pub(super) policies: Vec<LoadedPolicy>,
    pub(super) refused: &'a mut BTreeMap<PolicyId, String>,
    pub(super) exceptions: &'a mut LoadedExceptions,
    /// The times at which the documents must be loaded again, as one of them expires.
    pub(super) expiries: &'a mut Vec<Timestamp>,
}

impl Loading<'_> {
    pub fn add(&mut self, policy: LoadedPolicy) {
        self.policies.push(policy);
    }

    /// Notes that the policy `id` cannot run, as `document` is wrong. `problem` names the field.
    pub fn refuse(&mut self, id: PolicyId, document: &Document, problem: impl ToString) {
        let gap = document.gap(Reason::PolicyInvalid, problem.to_string());
        self.plan.coverage.gaps.push(gap.affecting([&id]));
        self.refused.insert(id, problem.to_string());
    }

    pub fn warn(&mut self, id: &PolicyId, message: impl ToString) {
        let warning = Warning::about(id, message.to_string());
        self.plan.coverage.warnings.push(warning);
    }

    /// Lists a policy that is valid, but that no audit can judge.
    pub fn not_audited(&mut self, constraint: PolicyId, reason: impl ToString) {
        let reason = reason.to_string();
        self.plan
            .coverage
            .not_audited
            .push(NotAudited { constraint, reason });
    }
}

/// All sources, and which of them are on.
#[derive(Default)]
pub struct PolicySources {
    all: Vec<Box<dyn PolicySource>>,
    /// Empty for all.
    chosen: Vec<PolicyKind>,
}

impl PolicySources {
    pub fn new(all: Vec<Box<dyn PolicySource>>, chosen: &[PolicyKind]) -> Self {
        let chosen = chosen.to_vec();
        Self { all, chosen }
    }

    pub fn is_on(&self, kind: PolicyKind) -> bool {
        self.chosen.is_empty() || self.chosen.contains(&kind)
    }

    pub(super) fn on(&self) -> impl Iterator<Item = &dyn PolicySource> {
        let all = self.all.iter().map(Box::as_ref);
        all.filter(|it| it.policy_kind().is_none_or(|kind| self.is_on(kind)))
    }

    /// Also those of the sources that are off.
    pub fn kinds(&self) -> impl Iterator<Item = &'static DocumentKind> {
        self.all.iter().flat_map(|source| source.kinds())
    }

    pub fn kind_of(&self, gvk: &Gvk) -> Option<&'static DocumentKind> {
        self.kinds().find(|it| it.is(gvk))
    }

    /// All that the sources want to have read, as far as these documents tell.
    pub fn queries(&self, documents: &Documents) -> BTreeSet<Query> {
        let of_source = |source: &dyn PolicySource| {
            let own = source.kinds().iter().map(DocumentKind::query);
            own.chain(source.references(documents))
        };
        self.on().flat_map(of_source).collect()
    }

    pub fn need_server_version(&self, documents: &Documents) -> bool {
        self.on().any(|it| it.needs_server_version(documents))
    }

    /// The queries that these documents have no answer to yet.
    pub fn unanswered(&self, documents: &Documents) -> Vec<Query> {
        let queries = self.queries(documents).into_iter();
        queries
            .filter(|it| !documents.queried.contains_key(it))
            .collect()
    }
}

/// Whether a gap in a source's documents bears on one of its policies. A duplicate policy or binding
/// bears only on itself.
pub(super) fn bears_on(gap: &Gap, purpose: Option<Purpose>, id: &PolicyId) -> bool {
    let (kind, name) = gap.subject.split_once('/').unwrap_or_default();
    let own = if kind.ends_with("Binding") {
        &id.binding
    } else {
        &id.name
    };
    gap.reason != Reason::DuplicatePolicy || purpose != Some(Purpose::Policy) || own == name
}

/// Adds to the gap of a kind that cannot be read how to do without that kind.
pub(super) fn with_advice(mut gap: Gap, kind: Option<PolicyKind>) -> Gap {
    if let Some(kind) = kind.filter(|_| gap.reason == Reason::PoliciesUnreadable) {
        gap.message += &format!("; to audit without it, leave {kind} out of --policy-kinds");
    }
    gap
}
