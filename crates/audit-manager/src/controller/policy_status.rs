//! Reports whether the Config, ExpansionTemplates, mutators, Providers and the Connection are in force.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Instant,
};

use policy_engine::ObjectRef;
use prometheus::{
    IntCounter, IntGaugeVec, Registry, register_int_counter_with_registry,
    register_int_gauge_vec_with_registry,
};
use serde_json::{Value, json};

use super::pod_status::{Reporter, Subject, is_ours};
use crate::{
    cli::OutletArgs,
    cluster::{Api, ApiError, Resource},
    outlets::ExportProblem,
    policies::{Document, Documents, Policies, Role, Source},
};

/// A document, and the type and the message of its error.
type Reported<'a> = (&'a Document, Option<(&'static str, String)>);

pub struct PolicyStatuses {
    connection: String,
    /// By kind, the UID, generation and error of each document that was last reported on.
    published: BTreeMap<Subject, Vec<Value>>,
    /// By UID. The documents are not read again when only their status changes.
    by_pod: HashMap<String, Value>,
    /// The [`Documents::relisted`] since which those two were noted.
    relisted: Option<Instant>,
    /// Gatekeeper's pods report too, and `byPod` is ours to fill. They report when they like.
    follows_others: bool,
    last_failure: Option<String>,
    gauges: [(Subject, IntGaugeVec); 3],
    provider_errors: IntCounter,
}

impl PolicyStatuses {
    pub fn new(args: &OutletArgs, registry: &Registry) -> prometheus::Result<Self> {
        let gauges = |name: &str, help: &str, labels: &[&str]| {
            register_int_gauge_vec_with_registry!(name, help, labels, registry)
        };
        Ok(Self {
            connection: args.audit_connection.clone(),
            published: BTreeMap::new(),
            by_pod: HashMap::new(),
            relisted: None,
            follows_others: false,
            last_failure: None,
            gauges: [
                (
                    Subject::Expansion,
                    gauges(
                        "gatekeeper_expansion_templates",
                        "ExpansionTemplates that are in force (active) or not (error)",
                        &["status"],
                    )?,
                ),
                (
                    Subject::Mutator,
                    gauges(
                        "gatekeeper_mutators",
                        "Mutators that are in force (active) or not (error)",
                        &["status"],
                    )?,
                ),
                (
                    Subject::Provider,
                    gauges(
                        "gatekeeper_providers",
                        "Providers that are in force (active) or not (error)",
                        &["status"],
                    )?,
                ),
            ],
            provider_errors: register_int_counter_with_registry!(
                "gatekeeper_provider_error_count",
                "Questions to a provider that got no usable answer",
                registry
            )?,
        })
    }

    /// For the start of a term, as another leader has reported since.
    pub fn forget(&mut self) {
        self.published.clear();
        self.by_pod.clear();
    }

    /// It makes no request unless something has changed or was listed anew. The next call mends what fails.
    pub async fn update(
        &mut self,
        (api, reporter): (&Api, &Reporter),
        policies: &Policies,
        export_problem: Option<ExportProblem>,
    ) {
        let documents = &policies.documents;
        if documents.relisted > self.relisted {
            self.relisted = documents.relisted;
            // Null equals no document, and a kind whose last document is gone is still tidied.
            for state in self.published.values_mut() {
                state.fill(Value::Null);
            }
            self.by_pod.clear();
        }
        let rows = self.rows(documents, policies, export_problem);
        self.measure(&rows, policies);
        let mut failure = None;
        for (subject, rows) in rows {
            let describe = |(document, error): &Reported| {
                let metadata = &document.value["metadata"];
                json!([metadata["uid"], metadata["generation"], error])
            };
            let state: Vec<_> = rows.iter().map(describe).collect();
            let is_unchanged = self.published.get(&subject).map_or(&[][..], Vec::as_slice) == state;
            if is_unchanged && (state.is_empty() || !self.follows_others) {
                continue;
            }
            match self.publish(api, reporter, subject, &rows).await {
                Ok(()) => drop(self.published.insert(subject, state)),
                Err(error) => {
                    failure = Some(format!(
                        "cannot update a {}: {error}",
                        subject.resource().gvk.kind
                    ))
                }
            }
        }
        let reported: BTreeSet<_> = self
            .published
            .values()
            .flatten()
            .filter_map(|state| state[0].as_str())
            .collect();
        self.by_pod.retain(|uid, _| reported.contains(uid.as_str()));
        if let Some(failure) = failure.as_ref().filter(|_| failure != self.last_failure) {
            tracing::warn!("{failure}");
        }
        self.last_failure = failure;
    }

    /// It leaves out a kind that was not read or not loaded, so that its statuses stay.
    fn rows<'a>(
        &self,
        documents: &'a Documents,
        policies: &Policies,
        export_problem: Option<ExportProblem>,
    ) -> BTreeMap<Subject, Vec<Reported<'a>>> {
        let row = |kind: &'static str| {
            move |document: &'a Document| {
                let problem = policies.problems.get(&document.id());
                (document, problem.map(|problem| (kind, problem.clone())))
            }
        };
        let mut rows = BTreeMap::new();
        if documents.blockers.is_empty() {
            rows.insert(
                Subject::Config,
                documents.config.iter().map(row("Invalid")).collect(),
            );
        }
        if policies.is_blocked {
            return rows;
        }
        let is_read = |role| !documents.unreadable.contains_key(&role);
        rows.insert(
            Subject::Expansion,
            documents.expansions.values().map(row("Invalid")).collect(),
        );
        if is_read(Role::Mutator) {
            rows.insert(
                Subject::Mutator,
                documents.mutators.values().map(row("Invalid")).collect(),
            );
        }
        if is_read(Role::Provider) && policies.providers.is_some() {
            rows.insert(
                Subject::Provider,
                documents
                    .providers
                    .values()
                    .map(row("UpsertCache"))
                    .collect(),
            );
        }
        if is_read(Role::Connection) {
            let error = export_problem.map(|problem| (problem.kind, problem.message));
            let connection = documents.connections.get(&self.connection);
            rows.insert(
                Subject::Connection,
                Vec::from_iter(connection.map(|document| (document, error))),
            );
        }
        rows
    }

    fn measure(&self, rows: &BTreeMap<Subject, Vec<Reported>>, policies: &Policies) {
        for (subject, gauges) in &self.gauges {
            let Some(rows) = rows.get(subject) else {
                continue;
            };
            let failed = rows.iter().filter(|(_, error)| error.is_some()).count();
            gauges.with_label_values(&["error"]).set(failed as i64);
            gauges
                .with_label_values(&["active"])
                .set((rows.len() - failed) as i64);
        }
        if let Some(providers) = &policies.providers {
            let counted = self.provider_errors.get();
            self.provider_errors
                .inc_by(providers.failures().saturating_sub(counted));
        }
    }

    async fn publish(
        &mut self,
        api: &Api,
        reporter: &Reporter,
        subject: Subject,
        rows: &[Reported<'_>],
    ) -> Result<(), ApiError> {
        let served = reporter.list(api, subject).await?;
        let listed = served.as_deref().unwrap_or_default();
        // A Gatekeeper may not have got to a new document yet, but it reports on every template.
        let witnesses = reporter
            .list(api, Subject::Template)
            .await?
            .unwrap_or_default();
        let duties = reporter.duties(witnesses.iter().chain(listed));
        self.follows_others = duties.status && !witnesses.iter().chain(listed).all(is_ours);

        let mut outcome = Ok(());
        for (document, error) in rows {
            let own = reporter.describe(subject, &document.value, error.clone(), duties);
            if let Some(by_pod) = reporter.by_pod(&own, listed.iter()) {
                outcome = outcome.and(self.write_by_pod(api, &document.value, by_pod).await);
            }
            if served.is_some() {
                outcome = outcome.and(reporter.publish(api, &own, listed.iter()).await);
            }
        }
        let existing = rows.iter().map(|(document, _)| *document);
        outcome.and(reporter.tidy(api, subject, listed, existing).await)
    }

    async fn write_by_pod(
        &mut self,
        api: &Api,
        document: &Value,
        by_pod: Value,
    ) -> Result<(), ApiError> {
        let (object, uid) = (
            ObjectRef::of(document),
            document["metadata"]["uid"].as_str().unwrap_or_default(),
        );
        let current = self.by_pod.get(uid).unwrap_or(&document["status"]["byPod"]);
        if let Some(source) = Source::of(&object.gvk).filter(|_| *current != by_pod) {
            let collection = Resource::known(source.api_version, source.kind, source.plural)
                .collection(&object.namespace);
            let path = format!("{collection}/{}/status", object.name);
            api.merge(&path, &json!({"status": {"byPod": by_pod}}))
                .await?;
        }
        self.by_pod.insert(uid.to_owned(), by_pod);
        Ok(())
    }
}
