//! Reconciles ConstraintTemplates: the constraint CRD, the template's status, our PodStatus.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use ctrl_common::{Controller, Failure, Key, Limits, Next, Reconciler, Store, Watch};
use flotilla_policy::{LoadErrorKind, gatekeeper::Template};
use jiff::Timestamp;
use kube::{api::ObjectMeta, core::DynamicResourceScope};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{
    crds::{ensure_crd, follow_crds},
    pod_status::{Duties, Listing, StatusKind, TEMPLATE_LABEL, last_edit},
    shared::Shared,
};
use crate::{
    cluster::{Api, ApiError, templates_resource},
    policies::name_of,
};

/// How long Gatekeeper has to report on a new or edited template, before its work is done for it.
const GATEKEEPERS_TURN: Duration = Duration::from_secs(10);

/// A watched kind, kept as JSON so that no field is lost and no object fails to parse.
macro_rules! untyped_resource {
    ($name:ident, $resource:expr) => {
        #[derive(Debug, Clone, Serialize, Deserialize)]
        struct $name {
            metadata: ObjectMeta,
            #[serde(flatten)]
            rest: serde_json::Map<String, Value>,
        }

        impl kube::Resource for $name {
            type DynamicType = ();
            type Scope = DynamicResourceScope;

            fn kind(_: &()) -> Cow<'_, str> {
                $resource.gvk.kind.into()
            }
            fn group(_: &()) -> Cow<'_, str> {
                $resource.gvk.group.into()
            }
            fn version(_: &()) -> Cow<'_, str> {
                $resource.gvk.version.into()
            }
            fn plural(_: &()) -> Cow<'_, str> {
                $resource.plural.into()
            }
            fn meta(&self) -> &ObjectMeta {
                &self.metadata
            }
            fn meta_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

untyped_resource!(WatchedTemplate, templates_resource());
untyped_resource!(WatchedPodStatus, StatusKind::Template.resource());

struct Templates {
    shared: Arc<Shared>,
    /// `None` if the cluster lacks their CRD.
    pod_statuses: Option<Store<Value>>,
    announced: Mutex<Option<Duties>>,
}

pub async fn run(shared: Arc<Shared>) {
    let context = shared.context.clone();
    let objects = Watch::<WatchedTemplate>::new(&context).store();
    let mut controller =
        Controller::new(&context, "constrainttemplate", Limits::default(), &objects);
    let listing = shared.pod_statuses.list(StatusKind::Template);
    let is_served = !matches!(listing.await, Ok(Listing::NotServed));
    let pod_statuses = is_served.then(|| {
        Watch::<WatchedPodStatus>::new(&context)
            .within([Some(&*shared.args.policy.gatekeeper_namespace)])
            .summaries(|_, status| Some(json!(status)))
    });
    if let Some(store) = &pod_statuses {
        let (shared, all, queue) = (shared.clone(), store.clone(), controller.queue());
        let last_duties = Mutex::new(None);
        controller = controller.watches(store, move |change| {
            let stored = all.filter(|_| true);
            let duties = shared.pod_statuses.duties(stored.iter().map(|(_, it)| it));
            if last_duties.lock().replace(duties) != Some(duties) {
                queue.wake_all();
            }
            let labels = change
                .versions()
                .map(|status| &status["metadata"]["labels"]);
            let templates = labels.filter_map(|labels| labels[TEMPLATE_LABEL].as_str());
            templates.map(Key::global).collect()
        });
    }
    let templates = Arc::new(Templates {
        shared,
        pod_statuses,
        announced: Mutex::default(),
    });

    let (crds_listed, on_crds_listed) = oneshot::channel();
    let crds = follow_crds(&templates.shared.api, controller.queue(), crds_listed);
    let shutdown = context.shutdown();
    let reconciling = async {
        // Until then the loss of a CRD would go unnoticed.
        if shutdown.run_until_cancelled(on_crds_listed).await.is_some() {
            controller.run(templates.clone()).await;
        }
    };
    tokio::join!(shutdown.run_until_cancelled(crds), reconciling);
}

/// The PodStatuses in the order of their names.
fn statuses(store: &Store<Value>) -> Vec<Arc<Value>> {
    let by_name = BTreeMap::from_iter(store.filter(|_| true));
    by_name.into_values().collect()
}

impl Reconciler<WatchedTemplate> for Templates {
    async fn reconcile(&self, watched: &mut WatchedTemplate) -> Result<Next, Failure> {
        if watched.metadata.deletion_timestamp.is_some() {
            return Ok(Next::OnChange);
        }
        let (api, writer) = (&self.shared.api, &self.shared.pod_statuses);
        let document = Arc::new(json!(*watched));
        let compile = {
            let (shared, document) = (self.shared.clone(), document.clone());
            move || shared.compiler.compile(&document)
        };
        let compiled = tokio::task::spawn_blocking(compile)
            .await
            .map_err(Failure::during("compile the template"))?;
        let listing = match &self.pod_statuses {
            Some(store) => Listing::Listed(statuses(store)),
            None => Listing::NotServed,
        };
        let (duties, next) = self.duties_for(&document, &listing);

        let mut error = compiled.error.map(|error| match error.kind {
            LoadErrorKind::Compile => ("ingest_error", error.to_string()),
            _ => ("create_error", error.to_string()),
        });
        // A template that we cannot evaluate gets its CRD too, as Gatekeeper's webhook may enforce it.
        if duties.generate {
            let refusal = match Template::crd_spec(&document) {
                Err(error) => Some(error.to_string()),
                Ok(spec) => match ensure_crd(api, &document, spec).await {
                    Err(error) if matches!(error.code(), Some(400 | 422)) => {
                        Some(format!("its CRD was refused: {error}"))
                    }
                    result => result
                        .map(|()| None)
                        .map_err(Failure::during("write the constraint CRD"))?,
                },
            };
            error = error.or(refusal.map(|problem| ("create_error", problem)));
        }
        let own = writer.describe(StatusKind::Template, &document, error.clone(), duties);
        let mut written = Ok(());
        if let Some(by_pod) = own.by_pod(listing.objects()) {
            written = write_status(api, &document, by_pod)
                .await
                .map_err(Failure::during("write the template's status"));
        }
        let published = ignore_stale(writer.publish(own, &listing).await);
        written?;
        published.map_err(Failure::during("write the PodStatus"))?;
        match error {
            Some((_, problem)) if next == Next::OnChange => {
                Err(Failure::stall("the template is invalid", problem).because("InvalidTemplate"))
            }
            _ => Ok(next),
        }
    }
}

impl Templates {
    /// What is ours to do for one template, and when that may change. The reports of a Gatekeeper
    /// that has died stay as long as its Pod, so only a report on this version shows that it works.
    fn duties_for(&self, document: &Value, listing: &Listing) -> (Duties, Next) {
        let (writer, metadata) = (&self.shared.pod_statuses, &document["metadata"]);
        let usual = writer.duties(listing.objects());
        self.announce(usual);
        let current = listing.objects().iter().filter(|report| {
            report["status"]["templateUID"] == metadata["uid"]
                && report["status"]["observedGeneration"] == metadata["generation"]
        });
        let undone = writer.duties(current.clone());
        if undone == usual {
            return (usual, Next::OnChange);
        }
        let edited = last_edit(document).and_then(|time| time.parse().ok());
        let waited = Timestamp::now().duration_since(edited.unwrap_or_default());
        if let Some(left) = GATEKEEPERS_TURN.checked_sub(waited.try_into().unwrap_or_default()) {
            return (usual, Next::After(left));
        }
        // Our own report shows whether this was said before.
        let operations = current.filter_map(|report| report["status"]["operations"].as_array());
        if !operations.flatten().any(|it| it == "generate") {
            tracing::warn!(
                "Gatekeeper's audit pod has not reported on the template {}, so this controller writes its CRD and status; is that pod running?",
                name_of(document)
            );
        }
        (undone, Next::OnChange)
    }

    fn announce(&self, duties: Duties) {
        if self.announced.lock().replace(duties) != Some(duties) {
            tracing::info!(
                creates_crds = duties.generate,
                fills_by_pod = duties.status,
                "what this controller does for templates"
            );
        }
    }
}

/// A conflict means that a newer version is on its way through the watch, and will wake the template.
fn ignore_stale(result: Result<(), ApiError>) -> Result<(), ApiError> {
    match result {
        Err(error) if error.is_conflict() => Ok(()),
        result => result,
    }
}

async fn write_status(api: &Api, document: &Value, by_pod: Value) -> Result<(), ApiError> {
    let mut pods = by_pod.as_array().into_iter().flatten();
    let created = pods.any(|pod| pod["errors"][0].is_null());
    if document["status"]["byPod"] == by_pod && document["status"]["created"] == created {
        return Ok(());
    }
    let path = templates_resource().path("", name_of(document));
    let version = &document["metadata"]["resourceVersion"];
    let patch = json!({"metadata": {"resourceVersion": version}, "status": {"byPod": by_pod, "created": created}});
    ignore_stale(api.merge(&format!("{path}/status"), &patch).await)
}
