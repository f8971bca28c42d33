//! Pod Security: the level of `--pod-security`, or else those that the Namespaces' labels ask for.

use std::{fmt::Display, sync::Arc};

use audit_core::{Gap, Reason};
use flotilla_policy::{
    Enforcement, Gvk,
    pod_security::{self, LABEL_PREFIX, Labels, Level, PodSecurity, Scope, Standard, Version},
};
use serde_json::Value;

use super::{
    documents::Documents,
    kind::PolicyKind,
    loaded::LoadedPolicy,
    query::Query,
    source::{DocumentKind, Loading, PolicySource},
};

const STANDARDS: &str = "https://kubernetes.io/docs/concepts/security/pod-security-standards/";

pub struct PodSecuritySource {
    /// That of `--pod-security`.
    pub standard: Option<Standard>,
    pub is_for_cluster: bool,
    /// Whether every Pod is also graded, for the readiness table.
    pub grades: bool,
}

impl PodSecuritySource {
    /// The Namespaces that have a Pod Security label. It is not asked with `--pod-security`.
    pub fn query() -> Query {
        Query {
            label_prefix: Some(LABEL_PREFIX),
            // Labels can only add violations, and a Namespace of `--policies` still comes first.
            searches_audited_files: true,
            ..Query::all(Gvk::new("v1", "Namespace"))
        }
    }

    /// The levels that apply anywhere. The others get no policy, and so cost nothing.
    fn levels(&self, documents: &Documents) -> Vec<Level> {
        let namespaces = documents.found(&Self::query()).documents.values();
        let labels = Vec::from_iter(namespaces.map(|it| Labels::of(&it.value)));
        let is_used = |level: &Level| match self.standard {
            Some(standard) => standard.level == *level,
            None => labels.iter().any(|it| it.asks_for(*level)),
        };
        let levels = [Level::Baseline, Level::Restricted];
        levels.into_iter().filter(is_used).collect()
    }

    fn scope(&self, documents: &Documents) -> Scope {
        let newest = documents.server_version.unwrap_or_default();
        match self.standard.map(|it| it.version) {
            Some(Version::LATEST) => Scope::Everywhere(newest),
            // A version that the cluster has yet to reach shows what an upgrade will change.
            Some(version) => Scope::Everywhere(version),
            None if self.is_for_cluster => Scope::ClusterLabels(newest),
            None => Scope::FileLabels,
        }
    }
}

impl PolicySource for PodSecuritySource {
    /// The flag turns it on, whatever `--policy-kinds` says.
    fn policy_kind(&self) -> Option<PolicyKind> {
        self.standard.is_none().then_some(PolicyKind::PodSecurity)
    }

    fn kinds(&self) -> &'static [DocumentKind] {
        &[]
    }

    fn references(&self, _: &Documents) -> Vec<Query> {
        Vec::from_iter(self.standard.is_none().then(Self::query))
    }

    fn needs_server_version(&self, documents: &Documents) -> bool {
        self.standard.is_none_or(|it| it.version == Version::LATEST)
            && !self.levels(documents).is_empty()
    }

    fn load(&self, documents: &Documents, loading: &mut Loading<'_>) {
        for namespace in documents.found(&Self::query()).documents.values() {
            let bad = Labels::of(&namespace.value).bad;
            if !bad.is_empty() {
                // The levels are still judged in full, so the gap names no policy.
                let problems = Vec::from_iter(bad.iter().map(ToString::to_string));
                let gap = namespace.gap(Reason::PolicyInvalid, problems.join("; "));
                loading.plan.coverage.gaps.push(gap);
            }
        }
        for (place, level) in self.levels(documents).into_iter().enumerate() {
            let policy = PodSecurity::new(level, self.scope(documents));
            let policy = match self.grades && place == 0 {
                true => policy.grading(),
                false => policy,
            };
            let mut loaded = describe(Arc::new(policy), level);
            loaded.references = self.references(documents);
            if self.standard.is_none() {
                let has_pod = |object: &Value| pod_security::has_pod(&Gvk::of(object));
                loaded.depends_on_namespace = Some(Box::new(has_pod));
            }
            loading.add(loaded);
        }
    }
}

fn describe(policy: Arc<PodSecurity>, level: Level) -> LoadedPolicy {
    let mut loaded = LoadedPolicy::new(policy.clone(), Enforcement::of("deny"), None);
    loaded.about.rating.category = "Pod Security".to_owned();
    loaded.about.remediation = format!("{STANDARDS}#{level}");
    let standards = move |namespace: Option<&Value>| {
        let standards = policy.standards(&namespace.map(Labels::of).unwrap_or_default());
        Vec::from_iter((standards.into_iter()).map(|(it, to)| (it.to_string(), to.to_string())))
    };
    loaded.standards = Some(Box::new(standards.clone()));
    loaded.mismatch = Some(Box::new(move |object, namespace| {
        let gvk = Gvk::of(object);
        let (field, reason) = if !pod_security::has_pod(&gvk) {
            (
                "kind",
                format!("{gvk} is not a Pod, or one of Kubernetes' own workloads"),
            )
        } else if standards(namespace).is_empty() {
            let reason = format!("no Pod Security label of the Namespace asks for {level}");
            ("metadata.labels", reason)
        } else {
            let reason = "it has no replicas, and its owner keeps it only for a rollback";
            ("spec.replicas", reason.to_owned())
        };
        Some((field.to_owned(), reason))
    }));
    loaded
}

/// The gap of a single check that cannot see which levels a Namespace asks for. `""` stands for all.
pub fn unreadable_labels(namespace: &str, cause: impl Display) -> Gap {
    let (subject, verb) = match namespace {
        "" => ("v1 Namespace".to_owned(), "list"),
        name => (format!("Namespace/{name}"), "get"),
    };
    let message = format!(
        "cannot read the Pod Security labels: {cause}; that needs {verb} on namespaces; \
         to audit without them, leave PodSecurity out of --policy-kinds"
    );
    Gap::new(Reason::NamespaceUnavailable, subject, message)
}
