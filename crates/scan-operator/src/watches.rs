//! The stores, their indexes, and the controllers with what wakes them.

use std::{fmt::Debug, sync::Arc, time::Duration};

use ctrl_common::{
    Backoff, Change, Context, Controller, Index, Key, Kind, Limits, Meta, Store, Watch,
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Pod},
};
use kube::{Resource, ResourceExt, core::PartialObjectMeta};

use crate::{
    accepted,
    admission::Admission,
    api::{AcceptedFinding, ClusterScanType, Scan, ScanType, ScheduledScan, label},
    cascade::{self, Cascaded},
    config::Config,
    job::view::{JobView, PodView},
    metrics::Metrics,
    s3::Bucket,
    scan::Scans,
    schedule::{self, Schedules},
    settings::Settings,
};

/// A page of a list is in memory several times over while it is decoded.
pub const PAGE: u32 = 50;
/// The server answers a list without a limit from its cache, which makes a narrow selector cheap.
pub const UNPAGED: u32 = 0;

/// Timers do not follow a step of the wall clock, so none is trusted for longer.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(600);

/// Finds Jobs by their namespace and their Scan's UID. An object in any namespace can name a UID.
pub const JOBS_BY_SCAN: Index<JobView> = Index {
    name: "scan",
    keys: |job| vec![Key::new(&job.namespace, &job.scan_uid)],
};

/// Finds pods by their namespace and their Job's UID.
pub const PODS_BY_JOB: Index<PodView> = Index {
    name: "job",
    keys: |pod| vec![Key::new(&pod.namespace, &pod.job_uid)],
};

/// Finds objects by the global key of their namespace.
pub const fn by_namespace<K: Resource>() -> Index<K> {
    Index {
        name: "namespace",
        keys: |object| Vec::from_iter(object.meta().namespace.as_deref().map(Key::global)),
    }
}

/// Finds Scans by their ScheduledScan's key.
pub const SCANS_BY_SCHEDULE: Index<Scan> = Index {
    name: "schedule",
    keys: |scan| Vec::from_iter(scan.schedule().map(|(_, name)| scan.local_key(name))),
};

/// Finds cascaded Scans by their namespace and their parent's UID.
pub const SCANS_BY_PARENT: Index<Scan> = Index {
    name: "parent",
    keys: |scan| Vec::from_iter(cascade::parent(scan).map(|it| scan.local_key(&it.uid))),
};

/// Finds cascaded Scans by their namespace and their [`cascade::origin`].
pub const SCANS_BY_ORIGIN: Index<Scan> = Index {
    name: "origin",
    keys: |scan| Vec::from_iter(cascade::origin(scan).map(|it| scan.local_key(&it.to_string()))),
};

/// Finds the ScheduledScans that run when a ScanType or ClusterScanType changes, by that type's key.
const SCHEDULES_BY_TYPE: Index<ScheduledScan> = Index {
    name: "type",
    keys: |schedule| {
        let (key, name) = (Key::of(schedule), &schedule.spec.scan_spec.scan_type);
        match schedule.spec.retrigger_on_scan_type_change {
            true => vec![Key::new(key.namespace(), name), Key::global(name)],
            false => Vec::new(),
        }
    },
};

/// The stores that reconciles read.
#[derive(Clone)]
pub struct Stores {
    /// The watched namespaces. `None` is all of them.
    pub namespaces: Vec<Option<&'static str>>,
    pub scans: Store<Scan>,
    pub schedules: Store<ScheduledScan>,
    pub jobs: Store<JobView>,
    pub pods: Store<PodView>,
    /// It is empty if their CRD or the permission is missing.
    pub accepted: Store<AcceptedFinding>,
}

pub async fn run(context: &Context, settings: &'static Settings) -> anyhow::Result<()> {
    let namespaces = settings.flags.namespaces();
    let (key, value) = label::MANAGED_BY;
    let without_pods =
        "pods cannot be listed: sidecars, pull errors and exit codes will go unnoticed";
    let stores = Stores {
        scans: watch::<Scan>(context, &namespaces).summaries(slim),
        schedules: watch::<ScheduledScan>(context, &namespaces).summaries(slim),
        jobs: watch::<Job>(context, &namespaces)
            .labels(label::JOB_TYPE)
            .summaries(|_, job| JobView::of(&job)),
        pods: watch::<Pod>(context, &namespaces)
            .labels(&format!("{key}={value}"))
            .optional(without_pods)
            .summaries(|_, pod| PodView::of(&pod)),
        accepted: accepted::store(context, &namespaces).await,
        namespaces,
    };
    let limits = Limits {
        workers: settings.flags.workers.get(),
        // The end of an outage should not take minutes to be noticed.
        backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(30)),
        ..Limits::default()
    };
    let controller = Controller::new(context, "scan", limits, &stores.scans);
    let metrics = Metrics::new(context.registry())?;
    let scans = Arc::new(Scans {
        context: context.clone(),
        settings,
        stores: stores.clone(),
        bucket: Bucket::new(&settings.store).await,
        admission: Admission::new(context, &stores, &metrics, controller.queue()),
        metrics,
        config: Default::default(),
        memories: Default::default(),
        checked_accounts: Default::default(),
    });
    let schedules = Arc::new(Schedules {
        context: context.clone(),
        scans: stores.scans.clone(),
        spread: settings.flags.schedule_spread,
    });
    let discovery = crate::discovery::start(&scans, &follow_config_map(&scans), limits)?;
    let reports = crate::reports::start(&scans, limits);
    let (for_scans, for_schedules) = (
        wake_scans(controller, &scans),
        wake_schedules(&scans, limits),
    );
    let statuses = accepted::write_statuses(context, limits, &stores.accepted);
    let health = schedule::health::controller(&scans, limits)?;
    tokio::join!(
        for_scans.run(scans),
        for_schedules.run(schedules),
        statuses,
        health,
        discovery,
        reports
    );
    Ok(())
}

fn wake_scans(controller: Controller<Scan>, scans: &Arc<Scans>) -> Controller<Scan> {
    let (stores, jobs, all) = (
        &scans.stores,
        scans.stores.jobs.clone(),
        scans.stores.scans.clone(),
    );
    // This handler comes first, so that a Job takes its slot before its Scan gives up its own.
    let shared = scans.clone();
    jobs.on_change(move |change| {
        let slot = change.after.and_then(|job| job.slot.as_deref().cloned());
        shared.admission.queue(|it| it.set_job(change.key, slot));
    });
    // A list can follow a restore of etcd, which may have put our finalizers back.
    let (shared, work) = (scans.clone(), controller.queue());
    jobs.on_list(move || {
        for (key, memory) in shared.memories.lock().iter_mut() {
            work.wake(memory.released.drain(..).map(|_| key.clone()));
        }
    });
    controller
        .owns(&stores.jobs)
        .watches(&stores.pods, move |change| {
            let key = |name: &str| Key::new(change.key.namespace(), name);
            let scan_of = |pod: &PodView| Some(key(&jobs.get(&key(&pod.job_name))?.scan_name));
            change.versions().filter_map(scan_of).collect()
        })
        .watches(&stores.scans, move |change| ancestors(&all, change))
}

fn wake_schedules(scans: &Scans, limits: Limits) -> Controller<ScheduledScan> {
    let (context, stores, all) = (&scans.context, &scans.stores, scans.stores.scans.clone());
    let schedules = stores.schedules.clone();
    let controller = Controller::new(context, "scheduledscan", limits, &schedules);
    let users = move |change: &Change<()>| match change.after {
        Some(()) => schedules.keys(&SCHEDULES_BY_TYPE, change.key),
        None => Vec::new(),
    };
    let types = changes_of::<ScanType>(context, &stores.namespaces);
    controller
        .watches(&stores.scans, move |change| {
            // The history limit waits for a run's cascaded Scans, so their changes count too.
            match change.alters(Cascaded::of) || change.alters(schedule::relevant_parts) {
                true => cascade::schedules_above(&all, change),
                false => Vec::new(),
            }
        })
        .watches(&types, users.clone())
        .watches(&changes_of::<ClusterScanType>(context, &[None]), users)
}

pub fn watch<K: Kind + Debug>(context: &Context, namespaces: &[Option<&str>]) -> Watch<K> {
    let namespaces = namespaces.iter().copied();
    Watch::new(context).within(namespaces).page_size(PAGE)
}

/// A store that only reports changes. No controller waits for it, as RBAC may refuse it.
fn changes_of<K: Kind + Debug>(context: &Context, namespaces: &[Option<&str>]) -> Store<()> {
    let watch = Watch::<PartialObjectMeta<K>>::new(context).within(namespaces.iter().copied());
    watch.in_background(async {}).summaries(|_, _| Some(()))
}

pub fn slim<K: Resource>(_: &Key, mut object: K) -> Option<K> {
    let metadata = object.meta_mut();
    metadata.managed_fields = None;
    metadata.annotations.take_if(|annotations| {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        annotations.is_empty()
    });
    Some(object)
}

/// The Scans above a cascaded Scan, if the change matters to their TTL.
fn ancestors(scans: &Store<Scan>, change: &Change<Scan>) -> Vec<Key> {
    let versions = change.versions().filter(|_| change.alters(Cascaded::of));
    let above = versions.flat_map(|scan| cascade::above(scans, scan));
    above.map(|scan| Key::of(&*scan)).collect()
}

/// Puts the settings of the operator's ConfigMap in force whenever it changes.
fn follow_config_map(scans: &Arc<Scans>) -> Store<ConfigMap> {
    let (context, name) = (&scans.context, &scans.settings.flags.config_map);
    tracing::info!(
        "the settings are in ConfigMap {}/{name}",
        context.namespace()
    );
    let maps = watch::<ConfigMap>(context, &[Some(context.namespace())])
        .fields(&format!("metadata.name={name}"))
        .optional("the operator's ConfigMap cannot be read: there are no queue limits")
        .store();
    let shared = scans.clone();
    maps.on_change(move |change| read_config(&shared, change.after));
    let (shared, listed) = (scans.clone(), maps.clone());
    maps.on_list(move || {
        if listed.filter(|_| true).is_empty() {
            configure(&shared, Config::default());
        }
    });
    maps
}

fn read_config(scans: &Scans, map: Option<&ConfigMap>) {
    let config = match map.map(|map| (map, Config::read(map))) {
        None => Config::default(),
        Some((_, Ok(config))) => config,
        Some((map, Err(problem))) => {
            let effect = match *scans.config.lock() {
                None => "no scan starts until it is mended",
                Some(_) => "the last good settings stay in force",
            };
            let (name, events) = (map.name_any(), scans.context.events());
            let note = format!("ConfigMap {name} is not valid, so {effect}: {problem}");
            tracing::error!("{note}");
            return events.warning(&map.object_ref(&()), "InvalidConfig", &note);
        }
    };
    tracing::info!(limits = ?config.limits, "read the settings");
    configure(scans, config);
}

fn configure(scans: &Scans, config: Config) {
    let limits = config.limits.clone();
    *scans.config.lock() = Some(Arc::new(config));
    scans.admission.queue(|queue| queue.set_limits(limits));
}
