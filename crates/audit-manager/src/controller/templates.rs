//! Reconciles ConstraintTemplates: the constraint CRD, the template's status, our PodStatus.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use ctrl_common::{Cache, Change, Controller, Failure, Key, Limits, Next, watch};
use futures::StreamExt;
use kube::{api::ObjectMeta, core::DynamicResourceScope, runtime::watcher};
use parking_lot::Mutex;
use policy_engine::LoadErrorKind;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    crds::{ensure_crd, follow_crds},
    pod_status::{Duties, Subject, TEMPLATE_LABEL},
    shared::Shared,
};
use crate::cluster::{Api, ApiError, templates_resource};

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
untyped_resource!(WatchedPodStatus, Subject::Template.resource());

struct Reconciler {
    shared: Arc<Shared>,
    /// `None` if the cluster lacks their CRD.
    pod_statuses: Option<Mutex<BTreeMap<String, Arc<Value>>>>,
    announced: Mutex<Option<Duties>>,
}

pub async fn run(shared: Arc<Shared>) {
    let context = shared.context.clone();
    let controller = Controller::new(&context, "constrainttemplate", Limits::default())
        .watching(watch(context.client(), None, watcher::Config::default()));
    let is_served = !matches!(
        shared.reporter.list(&shared.api, Subject::Template).await,
        Ok(None)
    );
    let reconciler = Arc::new(Reconciler {
        shared,
        pod_statuses: is_served.then(Mutex::default),
        announced: Mutex::default(),
    });

    let (synced, on_synced) = tokio::sync::oneshot::channel();
    let following = reconciler.follow_pod_statuses(controller.cache(), synced);
    let (crds_listed, on_crds_listed) = tokio::sync::oneshot::channel();
    let crds = follow_crds(&reconciler.shared.api, controller.cache(), crds_listed);
    let following = async { tokio::join!(following, crds) };
    let reconciling = async {
        // Until then a Gatekeeper, or the loss of a CRD, would go unnoticed.
        if context
            .shutdown()
            .run_until_cancelled(async { tokio::join!(on_synced, on_crds_listed) })
            .await
            .is_some()
        {
            let reconciler = reconciler.clone();
            controller
                .run(move |template| reconciler.clone().reconcile(template))
                .await;
        }
    };
    tokio::join!(
        context.shutdown().run_until_cancelled(following),
        reconciling
    );
}

impl Reconciler {
    async fn follow_pod_statuses(
        &self,
        templates: Cache<WatchedTemplate>,
        synced: tokio::sync::oneshot::Sender<()>,
    ) {
        let Some(known) = &self.pod_statuses else {
            return;
        };
        let (
            Shared {
                context,
                args,
                reporter,
                ..
            },
            mut synced,
        ) = (self.shared.as_ref(), Some(synced));
        let mut changes = watch::<WatchedPodStatus>(
            context.client(),
            Some(&args.policy.gatekeeper_namespace),
            watcher::Config::default(),
        )
        .boxed();
        while let Some(change) = changes.next().await {
            let mut known = known.lock();
            let before = reporter.duties(known.values().map(Arc::as_ref));
            let changed = match change {
                Change::Applied(key, status) => Some(
                    known
                        .entry(key.name().to_owned())
                        .insert_entry(Arc::new(json!(status)))
                        .get()
                        .clone(),
                ),
                Change::Gone(key) => known.remove(key.name()),
                Change::Synced => synced.take().and(None),
                _ => None,
            };
            let mut woken = Vec::from_iter(changed.and_then(|status| {
                Some(Key::new(
                    "",
                    status["metadata"]["labels"][TEMPLATE_LABEL].as_str()?,
                ))
            }));
            if before != reporter.duties(known.values().map(Arc::as_ref)) {
                templates.for_each(|key, _, _| woken.push(key.clone()));
            }
            templates.wake(woken);
        }
    }

    async fn reconcile(self: Arc<Self>, watched: Arc<WatchedTemplate>) -> Result<Next, Failure> {
        if watched.metadata.deletion_timestamp.is_some() {
            return Ok(Next::OnChange);
        }
        let Shared { api, reporter, .. } = self.shared.as_ref();
        let document = Arc::new(json!(*watched));
        let compile = {
            let (shared, document) = (self.shared.clone(), document.clone());
            move || shared.compiler.compile(&document)
        };
        let compiled = tokio::task::spawn_blocking(compile)
            .await
            .map_err(Failure::retry("compile the template"))?;
        let listed: Vec<_> = self
            .pod_statuses
            .iter()
            .flat_map(|known| known.lock().values().cloned().collect::<Vec<_>>())
            .collect();
        let listed = listed.iter().map(Arc::as_ref);
        let duties = reporter.duties(listed.clone());
        self.announce(duties);

        let error = match (&compiled.error, &compiled.running) {
            (Some(error), _) => Some((
                if error.kind == LoadErrorKind::Compile {
                    "ingest_error"
                } else {
                    "create_error"
                },
                error.to_string(),
            )),
            (None, Some(template)) if duties.generate => {
                match ensure_crd(api, &document, template).await {
                    Err(error) if matches!(error.code(), Some(400 | 422)) => {
                        Some(("create_error", format!("its CRD was refused: {error}")))
                    }
                    outcome => outcome
                        .map(|()| None)
                        .map_err(Failure::retry("write the constraint CRD"))?,
                }
            }
            _ => None,
        };
        let own = reporter.describe(Subject::Template, &document, error.clone(), duties);
        let mut written = Ok(());
        if let Some(by_pod) = reporter.by_pod(&own, listed.clone()) {
            written = write_status(api, &document, by_pod)
                .await
                .map_err(Failure::retry("write the template's status"));
        }
        if self.pod_statuses.is_some() {
            written = written.and(
                ignore_stale(reporter.publish(api, &own, listed).await)
                    .map_err(Failure::retry("write the PodStatus")),
            );
        }
        written?;
        match error {
            Some((_, problem)) => Err(Failure::Stall {
                reason: "InvalidTemplate",
                field: "the template is invalid",
                problem,
            }),
            None => Ok(Next::OnChange),
        }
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
fn ignore_stale(outcome: Result<(), ApiError>) -> Result<(), ApiError> {
    outcome.or_else(|error| {
        if error.code() == Some(409) {
            Ok(())
        } else {
            Err(error)
        }
    })
}

async fn write_status(api: &Api, document: &Value, by_pod: Value) -> Result<(), ApiError> {
    let created = by_pod
        .as_array()
        .into_iter()
        .flatten()
        .any(|entry| entry["errors"][0].is_null());
    if document["status"]["byPod"] == by_pod && document["status"]["created"] == created {
        return Ok(());
    }
    let metadata = &document["metadata"];
    let path = format!(
        "{}/{}/status",
        templates_resource().collection(""),
        metadata["name"].as_str().unwrap_or_default()
    );
    ignore_stale(api.merge(&path, &json!({"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": {"byPod": by_pod, "created": created}})).await)
}
