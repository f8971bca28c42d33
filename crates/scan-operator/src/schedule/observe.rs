//! What a reconcile knows about a ScheduledScan: its watched Scans, and the answers to its reads.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ctrl_common::{Context, Failure, Key, Kind, Meta};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, ListParams},
};
use serde_json::Value;

use super::{Schedules, due};
use crate::{
    api::{Scan, ScanTypeSpec, ScheduledScan, annotation, label},
    cascade::{self, Cascade},
    definitions::Scope,
    run::Run,
    watches::UNPAGED,
};

/// The fields after `children` hold the answers to each [`Read`] that has been made.
#[derive(Default)]
pub struct Observed {
    pub spread: Duration,
    /// The watched runs of the schedule, the newest first.
    pub runs: Vec<Run>,
    /// The Scan at the top of each.
    pub children: Vec<Arc<Scan>>,
    pub scan_spec: Option<Result<Option<Value>, Failure>>,
    pub live_children: Option<Result<Vec<Arc<Scan>>, Failure>>,
    pub type_hash: Option<Result<String, Failure>>,
    /// By the UID of the Scan at the top.
    pub cascades: HashMap<String, Result<Cascade, Failure>>,
}

/// A read that can cost a call.
pub enum Read {
    /// `spec.scanSpec` as it was written, or `None` if the watched ScheduledScan is out of date.
    ScanSpec,
    /// The Scans with our label as the server has them, and the others as the watch has them.
    Children,
    TypeHash,
    Cascade(Arc<Scan>),
}

/// The parts of a Scan that its ScheduledScan's plan reads. Only a change of these wakes it.
pub fn relevant_parts(scan: &Scan) -> impl PartialEq {
    let outcome = Some(scan.state()).filter(|state| state.is_finished());
    let progress = (outcome, scan.is_at_rest(), scan.is_deleted());
    let identity = (scan.id(), scan.schedule(), scan.spec.cascades.is_some());
    let mark = scan.annotation(annotation::FOLLOWS);
    (identity, progress, mark, &scan.stored().findings)
}

/// Gathers what costs no call.
pub fn stores(schedules: &Schedules, schedule: &ScheduledScan) -> Observed {
    let runs = Run::of_schedule(&schedules.scans, &Key::of(schedule), schedule.id());
    Observed {
        spread: schedules.spread,
        children: Vec::from_iter(runs.iter().map(|run| run.scans[0].clone())),
        runs,
        ..Observed::default()
    }
}

fn is_child(scan: &Scan, schedule: &ScheduledScan) -> bool {
    scan.schedule().is_some_and(|(uid, _)| uid == schedule.id())
}

/// Makes one read, and keeps its answer.
pub async fn read(
    schedules: &Schedules,
    schedule: &ScheduledScan,
    seen: &mut Observed,
    read: Read,
) {
    let (context, cluster) = (&schedules.context, schedules.context.cluster());
    let (key, version) = (Key::of(schedule), schedule.resource_version());
    match read {
        Read::ScanSpec => {
            let api = untyped::<ScheduledScan>(context, schedule);
            let spec = api.get_opt(key.name()).await.map(|live| {
                let live = live.filter(|live| live.resource_version() == version);
                live.map(|live| live.data["spec"]["scanSpec"].clone())
            });
            seen.scan_spec = Some(spec.map_err(Failure::during("read the ScheduledScan")));
        }
        Read::Children => {
            let selector = format!("{}={}", label::SCHEDULE_UID, schedule.id());
            let params = ListParams::default().labels(&selector).limit(UNPAGED);
            let mut children = seen.children.clone();
            let keep = |live: Scan| {
                children.retain(|watched| watched.id() != live.id());
                children.extend(is_child(&live, schedule).then(|| Arc::new(live)));
            };
            let listed = cluster.for_each(Some(key.namespace()), params, keep).await;
            seen.live_children = Some(listed.map(|()| children));
        }
        Read::TypeHash => {
            let spec = &schedule.spec.scan_spec;
            let (scope, name) = (Scope::new(context, key.namespace(), spec), &spec.scan_type);
            seen.type_hash = Some(match scope.get(name).await {
                Ok(Some(kind)) => Ok(due::type_hash(&kind)),
                Ok(None) => Err(Failure::wait(scope.describe::<ScanTypeSpec>(name))),
                Err(error) => Err(Failure::during("read the scan type")(error)),
            });
        }
        Read::Cascade(scan) => {
            let cascade = cascade::below(cluster, &schedules.scans, &scan).await;
            seen.cascades.insert(scan.id().to_owned(), cascade);
        }
    }
}

/// The objects of kind `K` in a ScheduledScan's namespace, with every field as it was written.
pub fn untyped<K: Kind>(context: &Context, schedule: &ScheduledScan) -> Api<DynamicObject> {
    let (client, kind) = (context.client().clone(), ApiResource::erase::<K>(&()));
    Api::namespaced_with(client, Key::of(schedule).namespace(), &kind)
}
