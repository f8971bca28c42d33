//! Turns watch events into index entries, queue changes and wake-ups.

use std::{
    fmt::Debug,
    sync::{Arc, atomic::Ordering},
};

use ctrl_common::{Change, Key, watch};
use futures::{Stream, StreamExt, stream};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Pod},
};
use kube::{Resource, ResourceExt, api::ObjectMeta, core::PartialObjectMeta, runtime::watcher};
use serde::de::DeserializeOwned;
use tokio::sync::watch::Sender;

use crate::{
    api::{ClusterScanType, Scan, ScanType, ScheduledScan, label},
    cascade::Cascaded,
    config::Config,
    job::view::{JobView, PodView},
    operator::Operator,
    schedule::Child,
};

/// A page of a list is in memory several times over while it is decoded.
pub const PAGE: u32 = 50;

/// Counts the watches that have not yet listed their objects.
#[derive(Clone)]
pub struct Gate {
    operator: &'static Operator,
    progress: Sender<Progress>,
}

#[derive(Default)]
struct Progress {
    listing: usize,
    /// The ConfigMap has been broken since the start, so the limits are unknown.
    lacks_config: bool,
}

impl Gate {
    pub fn new(operator: &'static Operator) -> Self {
        Self {
            operator,
            progress: Sender::default(),
        }
    }

    /// For a controller: a source without objects that is synced once every watch is.
    pub fn opened<T: Send>(&self) -> impl Stream<Item = Change<T>> + use<T> {
        let mut progress = self.progress.subscribe();
        stream::once(async move {
            let _ = progress.wait_for(|progress| progress.listing == 0).await;
            Change::Synced
        })
    }

    fn update(&self, change: impl FnOnce(&mut Progress)) {
        self.progress.send_modify(change);
        let progress = self.progress.borrow();
        if progress.listing == 0 && !progress.lacks_config {
            let limits = self.operator.config.lock().limits.clone();
            self.operator.queue(|queue| queue.set_limits(limits));
        }
    }

    /// A watch that the gate waits for. If RBAC refuses it, `without` says what is turned off.
    fn watch<K>(
        &self,
        namespace: Option<&str>,
        config: watcher::Config,
        without: Option<&'static str>,
    ) -> impl Stream<Item = Change<K>> + use<K>
    where
        K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static,
    {
        self.update(|progress| progress.listing += 1);
        let (gate, mut listing) = (self.clone(), true);
        watch(
            self.operator.context.client(),
            namespace,
            config.page_size(PAGE),
        )
        .inspect(move |change| {
            let refused = without.filter(|_| {
                matches!(
                    change,
                    Change::Failed {
                        forbidden: true,
                        ..
                    }
                )
            });
            if listing && (refused.is_some() || matches!(change, Change::Synced)) {
                refused.inspect(|without| tracing::warn!("{without}"));
                listing = false;
                gate.update(|progress| progress.listing -= 1);
            }
        })
    }
}

pub fn scans(
    operator: &'static Operator,
    namespace: Option<&str>,
    gate: &Gate,
) -> impl Stream<Item = Change<Scan>> + use<> {
    gate.watch::<Scan>(namespace, watcher::Config::default(), None)
        .map(move |mut change| {
            let (key, child) = match &mut change {
                Change::Applied(key, scan) => {
                    slim(&mut scan.metadata);
                    operator.set_cascaded(key, Cascaded::of(scan));
                    (&*key, Child::of(scan))
                }
                Change::Gone(key) => {
                    operator.forget(key);
                    operator.set_cascaded(key, None);
                    (&*key, None)
                }
                Change::Synced => {
                    let mut written = Vec::new();
                    for (key, memo) in operator.memos.lock().iter_mut() {
                        written.extend(memo.forget_writes().then(|| key.clone()));
                    }
                    operator.scans.wake(written);
                    return change;
                }
                Change::Failed { .. } => return change,
            };
            if operator.children.get(key).as_deref() != child.as_ref() {
                let changed = operator.children.set(key, child);
                operator
                    .schedules
                    .wake(changed.map(|child| Key::new(key.namespace(), &child.parent_name)));
            }
            change
        })
}

pub fn schedules(
    operator: &Operator,
    namespace: Option<&str>,
) -> impl Stream<Item = Change<ScheduledScan>> + use<> {
    watch(
        operator.context.client(),
        namespace,
        watcher::Config::default().page_size(PAGE),
    )
    .map(|change| {
        change.map(|_, mut schedule: ScheduledScan| {
            slim(&mut schedule.metadata);
            schedule
        })
    })
}

/// The watches that feed no controller directly.
pub fn others(operator: &'static Operator, gate: &Gate) -> impl Stream<Item = ()> + use<> {
    let client = operator.context.client();
    let all = watcher::Config::default;
    let mut watches = Vec::new();
    for namespace in operator.namespaces() {
        let jobs = gate.watch(namespace, all().labels(label::JOB_TYPE), None);
        let pods = gate.watch(
            namespace,
            all().labels(&format!("{}={}", label::MANAGED_BY.0, label::MANAGED_BY.1)),
            Some("pods cannot be listed: sidecars, pull errors and exit codes will go unnoticed"),
        );
        let types = watch::<PartialObjectMeta<ScanType>>(client, namespace, all());
        watches.extend([
            jobs.map(move |change| job_changed(operator, change))
                .boxed(),
            pods.map(move |change| pod_changed(operator, change))
                .boxed(),
            types
                .map(move |change| type_changed(operator, change))
                .boxed(),
        ]);
    }
    let cluster_types = watch::<PartialObjectMeta<ClusterScanType>>(client, None, all());
    let config = gate.watch(
        Some(operator.context.namespace()),
        all().fields(&format!(
            "metadata.name={}",
            operator.settings.flags.config_map
        )),
        Some("the operator's ConfigMap cannot be read: there are no queue limits"),
    );
    let gate = gate.clone();
    watches.extend([
        cluster_types
            .map(move |change| type_changed(operator, change))
            .boxed(),
        config
            .map(move |change| config_changed(&gate, change))
            .boxed(),
    ]);
    stream::select_all(watches)
}

fn slim(metadata: &mut ObjectMeta) {
    metadata.managed_fields = None;
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    metadata
        .annotations
        .take_if(|annotations| annotations.is_empty());
}

fn job_changed(operator: &Operator, change: Change<Job>) {
    let (key, view, slot) = match change {
        Change::Applied(key, job) => {
            let view = JobView::of(&job);
            let slot = view.as_ref().and_then(|view| view.slot(&job));
            (key, view, slot)
        }
        Change::Gone(key) => (key, None, None),
        _ => return,
    };
    // The Job takes its slot before its Scan can see it and give up its own.
    operator.queue(|queue| queue.set_job(&key, slot));
    let changed = operator.jobs.set(&key, view);
    operator
        .scans
        .wake(changed.map(|job| Key::new(key.namespace(), &job.scan_name)));
}

fn pod_changed(operator: &Operator, change: Change<Pod>) {
    let (key, view) = match change {
        Change::Applied(key, pod) => (key, PodView::of(&pod)),
        Change::Gone(key) => (key, None),
        Change::Synced => return operator.sees_pods.store(true, Ordering::Relaxed),
        Change::Failed { .. } => return,
    };
    let changed = operator.pods.set(&key, view);
    let jobs =
        changed.filter_map(|pod| operator.jobs.get(&Key::new(key.namespace(), &pod.job_name)));
    operator
        .scans
        .wake(jobs.map(|job| Key::new(key.namespace(), &job.scan_name)));
}

fn type_changed<K>(operator: &Operator, change: Change<K>) {
    let Change::Applied(kind, _) = change else {
        return;
    };
    let mut users = Vec::new();
    operator.schedules.for_each(|key, schedule, _| {
        if schedule.spec.retrigger_on_scan_type_change
            && schedule.spec.scan_spec.scan_type == kind.name()
            && ["", key.namespace()].contains(&kind.namespace())
        {
            users.push(key.clone());
        }
    });
    operator.schedules.wake(users);
}

fn config_changed(gate: &Gate, change: Change<ConfigMap>) {
    let config = match change {
        Change::Applied(_, map) => match Config::read(&map) {
            Ok(config) => config,
            Err(problem) => {
                let at_start = gate.progress.borrow().listing > 0;
                gate.update(|progress| progress.lacks_config |= at_start);
                let effect = match gate.progress.borrow().lacks_config {
                    true => "no scan starts until it is mended",
                    false => "the last good settings stay in force",
                };
                let note = format!(
                    "ConfigMap {} is not valid, so {effect}: {problem}",
                    map.name_any()
                );
                tracing::error!("{note}");
                return gate.operator.context.events().warning(
                    &map.object_ref(&()),
                    "InvalidConfig",
                    &note,
                );
            }
        },
        Change::Gone(_) => Config::default(),
        _ => return,
    };
    tracing::info!(limits = ?config.limits, "read the settings");
    *gate.operator.config.lock() = Arc::new(config);
    gate.update(|progress| progress.lacks_config = false);
}
