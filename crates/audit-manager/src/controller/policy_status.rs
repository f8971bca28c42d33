//! Reports whether the Config, ExpansionTemplates, mutators, Providers and the Connection are in force.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use flotilla_policy::ObjectRef;

use serde_json::{Value, json};

use super::{
    metrics::Metrics,
    pod_status::{PodStatusWriter, StatusError, StatusKind, is_ours},
};
use crate::{
    cli::OutletArgs,
    cluster::{Api, ApiError, Resource},
    outlets::ExportProblem,
    policies::{Document, GatekeeperKind, Policies, Role, uid_of},
};

/// A document, and why it is not in force.
type Checked<'a> = (&'a Document, Option<StatusError>);

pub struct PolicyStatuses {
    connection: String,
    /// By kind, the UID, generation and error of each document that was last reported on.
    published: BTreeMap<StatusKind, Vec<Value>>,
    /// By UID. The documents are not read again when only their status changes.
    by_pod: HashMap<String, Value>,
    /// The [`Documents::relisted`](crate::policies::Documents::relisted) since which those two were noted.
    relisted: Option<Instant>,
    /// Gatekeeper's pods report too, and `byPod` is ours to fill. They report when they like.
    follows_others: bool,
    last_failure: Option<String>,
    metrics: Arc<Metrics>,
}

impl PolicyStatuses {
    pub fn new(args: &OutletArgs, metrics: Arc<Metrics>) -> Self {
        Self {
            connection: args.audit_connection.clone(),
            published: BTreeMap::new(),
            by_pod: HashMap::new(),
            relisted: None,
            follows_others: false,
            last_failure: None,
            metrics,
        }
    }

    /// For the start of a term, as another leader has reported since.
    pub fn forget(&mut self) {
        self.published.clear();
        self.by_pod.clear();
    }

    /// No request is made unless something has changed or was listed anew. The next call mends what fails.
    pub async fn update(
        &mut self,
        api: &Api,
        writer: &PodStatusWriter,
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
        if let Some(providers) = &policies.providers {
            self.metrics.provider_failures(providers.failures());
        }
        let by_kind = self.check(policies, export_problem);
        for (kind, checked) in &by_kind {
            let failed = checked.iter().filter(|(_, error)| error.is_some()).count();
            self.metrics.documents_checked(*kind, checked.len(), failed);
        }
        let mut failure = None;
        for (kind, checked) in by_kind {
            let describe = |(document, error): &Checked| {
                let metadata = &document.value["metadata"];
                json!([metadata["uid"], metadata["generation"], error])
            };
            let state: Vec<_> = checked.iter().map(describe).collect();
            let is_unchanged = self.published.get(&kind).map_or(&[][..], Vec::as_slice) == state;
            if is_unchanged && (state.is_empty() || !self.follows_others) {
                continue;
            }
            match self.publish(api, writer, kind, &checked).await {
                Ok(()) => drop(self.published.insert(kind, state)),
                Err(error) => {
                    let kind = kind.resource().gvk.kind;
                    failure = Some(format!("cannot update a {kind}: {error}"));
                }
            }
        }
        let states = self.published.values().flatten();
        let reported = BTreeSet::from_iter(states.filter_map(|state| state[0].as_str()));
        self.by_pod.retain(|uid, _| reported.contains(uid.as_str()));
        if let Some(failure) = failure.as_ref().filter(|_| failure != self.last_failure) {
            tracing::warn!("{failure}");
        }
        self.last_failure = failure;
    }

    /// A kind that was not read or not loaded is left out, so that its statuses stay.
    fn check<'a>(
        &self,
        policies: &'a Policies,
        export_problem: Option<ExportProblem>,
    ) -> BTreeMap<StatusKind, Vec<Checked<'a>>> {
        let documents = &policies.documents;
        let check = |code: &'static str, document: &'a Document| {
            let problem = policies.problems.get(&document.id());
            (document, problem.map(|problem| (code, problem.clone())))
        };
        let check_all = |code, documents: &'a BTreeMap<String, Document>| {
            Vec::from_iter(documents.values().map(|document| check(code, document)))
        };
        let mut by_kind = BTreeMap::new();
        if documents.blockers.is_empty() {
            let config = documents.config.iter().map(|it| check("Invalid", it));
            by_kind.insert(StatusKind::Config, config.collect());
        }
        if policies.is_blocked {
            return by_kind;
        }
        let is_read = |role| !documents.unreadable.contains_key(&role);
        let expansions = check_all("Invalid", &documents.expansions);
        by_kind.insert(StatusKind::Expansion, expansions);
        if is_read(Role::Mutator) {
            let mutators = check_all("Invalid", &documents.mutators);
            by_kind.insert(StatusKind::Mutator, mutators);
        }
        if is_read(Role::Provider) && policies.providers.is_some() {
            let providers = check_all("UpsertCache", &documents.providers);
            by_kind.insert(StatusKind::Provider, providers);
        }
        if is_read(Role::Connection) {
            let error = export_problem.map(|problem| (problem.kind, problem.message));
            let connection = documents.connections.get(&self.connection);
            let connection = connection.map(|document| (document, error));
            by_kind.insert(StatusKind::Connection, Vec::from_iter(connection));
        }
        by_kind
    }

    async fn publish(
        &mut self,
        api: &Api,
        writer: &PodStatusWriter,
        kind: StatusKind,
        checked: &[Checked<'_>],
    ) -> Result<(), ApiError> {
        let listing = writer.list(kind).await?;
        // A Gatekeeper may not have got to a new document yet, but it reports on every template.
        let of_templates = writer.list(StatusKind::Template).await?;
        let mut all = of_templates.objects().iter().chain(listing.objects());
        let duties = writer.duties(all.clone());
        self.follows_others = duties.status && !all.all(|status| is_ours(status));

        let mut written = Ok(());
        for (document, error) in checked {
            let own = writer.describe(kind, &document.value, error.clone(), duties);
            if let Some(by_pod) = own.by_pod(listing.objects()) {
                written = written.and(self.write_by_pod(api, &document.value, by_pod).await);
            }
            written = written.and(writer.publish(own, &listing).await);
        }
        let documents = checked.iter().map(|(document, _)| *document);
        written.and(writer.tidy(kind, &listing, documents).await)
    }

    async fn write_by_pod(
        &mut self,
        api: &Api,
        document: &Value,
        by_pod: Value,
    ) -> Result<(), ApiError> {
        let (object, uid) = (ObjectRef::of(document), uid_of(document));
        let current = self.by_pod.get(uid).unwrap_or(&document["status"]["byPod"]);
        if let Some(kind) = GatekeeperKind::of(&object.gvk).filter(|_| *current != by_pod) {
            let path = Resource::from(kind).path(&object.namespace, &object.name);
            let patch = json!({"status": {"byPod": by_pod}});
            api.merge(&format!("{path}/status"), &patch).await?;
        }
        self.by_pod.insert(uid.to_owned(), by_pod);
        Ok(())
    }
}
