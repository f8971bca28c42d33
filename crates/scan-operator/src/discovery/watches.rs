//! Discovery's stores, each of which starts to watch only once a template needs it.

use std::{fmt::Debug, sync::Arc};

use ctrl_common::{Change, Controller, Key, Limits, Store, Watch};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{Resource, ResourceExt, core::PartialObjectMeta};
use prometheus::{IntGaugeVec, Opts};
use tokio::sync::watch;

use super::{
    DISCOVERED_BY, Discovery, Settings, is_discovered,
    settings::Kind,
    unchecked::Unchecked,
    views::{Facts, IngressFacts, NamespaceView, PodFacts, ServiceFacts, SliceFacts, View},
};
use crate::{
    api::{Scan, ScheduledScan},
    scan::Scans,
    text::quotable,
    watches::{PAGE, SCANS_BY_SCHEDULE},
};

/// The kinds of template that need each kind of object. Services come with their EndpointSlices.
pub const NEED_INGRESSES: &[Kind] = &[Kind::Ingress];
pub const NEED_SERVICES: &[Kind] = &[Kind::Ingress, Kind::Service];
pub const NEED_PODS: &[Kind] = &[Kind::Ingress, Kind::Service, Kind::Image];

pub struct Stores {
    pub namespaces: Store<NamespaceView>,
    pub schedules: Store<ScheduledScan>,
    pub scans: Store<Scan>,
    pub services: Store<View<ServiceFacts>>,
    pub slices: Store<View<SliceFacts>>,
    pub pods: Store<View<PodFacts>>,
    pub ingresses: Store<View<IngressFacts>>,
}

impl Stores {
    pub fn have_listed(&self, settings: &Settings) -> bool {
        let services = self.services.is_current() && self.slices.is_current();
        self.namespaces.is_current()
            && (self.ingresses.is_current() || !settings.has(NEED_INGRESSES))
            && (services || !settings.has(NEED_SERVICES))
            && (self.pods.is_current() || !settings.has(NEED_PODS))
    }
}

/// Sets discovery up, and returns its controller's work. `maps` holds the operator's ConfigMap.
pub fn start(
    scans: &Arc<Scans>,
    maps: &Store<ConfigMap>,
    limits: Limits,
) -> prometheus::Result<impl Future<Output = ()> + use<>> {
    let (context, served) = (&scans.context, scans.stores.namespaces.clone());
    let settings = watch::Sender::new(None);
    let lazy = Lazy {
        scans,
        settings: &settings,
    };
    let namespaces = lazy.watch::<PartialObjectMeta<Namespace>>(&[None], None);
    let among = served.clone();
    let namespaces = namespaces.summaries(move |key, namespace| {
        let is_served = among.iter().any(|it| it.is_none_or(|it| it == key.name()));
        is_served.then(|| NamespaceView::of(&namespace))
    });
    let stores = Stores {
        namespaces: namespaces.clone(),
        schedules: scans.stores.schedules.clone(),
        scans: scans.stores.scans.clone(),
        services: lazy.views(&served, NEED_SERVICES),
        slices: lazy.views(&served, NEED_SERVICES),
        pods: lazy.views(&served, NEED_PODS),
        // A namespace that the operator does not serve can claim a host too.
        ingresses: lazy.views(&[None], NEED_INGRESSES),
    };
    let controller = wake(
        Controller::new(context, "discovery", limits, &namespaces),
        &stores,
    );

    let queue = controller.queue();
    namespaces.on_list(move || queue.wake_all());
    let guard = Controller::new(context, "unchecked", limits, &stores.schedules);
    let guard = guard.watches(&stores.scans, |change| {
        new_run(change).map_or(Vec::new(), SCANS_BY_SCHEDULE.keys)
    });

    let queue = guard.queue();
    namespaces.on_change(move |change| {
        if change.after.is_some_and(|it| it.is_unclear) {
            queue.wake_all();
        }
    });

    // These handlers run after those that read the ConfigMap.
    let (shared, sender) = (scans.clone(), settings.clone());
    let queues = [controller.queue(), guard.queue()];
    maps.on_change(move |change| {
        read_settings(&shared, &sender, change.after);
        queues.iter().for_each(|queue| queue.wake_all());
    });
    let queue = guard.queue();
    maps.on_list(move || queue.wake_all());

    // Prometheus gives the label `namespace` the operator's own namespace.
    let targets = IntGaugeVec::new(
        Opts::new(
            "flotilla_discovery_targets",
            "What discovery has found: scheduled, not_ready, unsafe, refused, over_limit or unchecked.",
        ),
        &["schedule_namespace", "state"],
    )?;
    context.registry().register(Box::new(targets.clone()))?;
    let discovery = Arc::new(Discovery {
        context: context.clone(),
        settings,
        stores,
        memories: Default::default(),
        targets,
    });
    let unchecked = Arc::new(Unchecked::new(scans.clone(), discovery.clone()));
    Ok(async move {
        tokio::join!(controller.run(discovery), guard.run(unchecked));
    })
}

fn read_settings(
    scans: &Scans,
    settings: &watch::Sender<Option<Arc<Settings>>>,
    map: Option<&ConfigMap>,
) {
    let config = scans.config.lock().clone();
    let section = config.as_ref().and_then(|it| it.discovery.as_ref());
    match section.map(Settings::read).transpose() {
        Ok(read) => _ = settings.send_replace(read.map(Arc::new)),
        Err(problem) => {
            let effect = match settings.borrow().is_some() {
                true => "discovery keeps its last good settings",
                false => "discovered schedules are suspended",
            };
            let note = format!("{effect}, as these are not valid: {}", quotable(&problem));
            tracing::error!("{note}");
            if let Some(map) = map {
                let events = scans.context.events();
                events.warning(&map.object_ref(&()), "InvalidConfig", &note);
            }
        }
    }
}

/// A run can start just before its schedule is suspended.
fn new_run<'a>(change: &'a Change<Scan>) -> Option<&'a Scan> {
    let new = change.after.filter(|_| change.before.is_none());
    new.filter(|scan| scan.labels().contains_key(DISCOVERED_BY))
}

struct Lazy<'a> {
    scans: &'a Scans,
    settings: &'a watch::Sender<Option<Arc<Settings>>>,
}

impl Lazy<'_> {
    /// Starts once there is a template of one of `kinds` or, with `None`, once discovery is on.
    fn watch<K: ctrl_common::Kind + Debug>(
        &self,
        namespaces: &[Option<&str>],
        kinds: Option<&'static [Kind]>,
    ) -> Watch<K> {
        let mut settings = self.settings.subscribe();
        let is_needed = move |settings: &Option<Arc<Settings>>| {
            (settings.as_ref()).is_some_and(|it| kinds.is_none_or(|kinds| it.has(kinds)))
        };
        Watch::new(&self.scans.context)
            .within(namespaces.iter().copied())
            .page_size(PAGE)
            .in_background(async move { _ = settings.wait_for(is_needed).await })
    }

    fn views<F: Facts>(
        &self,
        namespaces: &[Option<&str>],
        kinds: &'static [Kind],
    ) -> Store<View<F>> {
        let watch = self.watch::<F::Of>(namespaces, Some(kinds));
        watch.summaries(|_, object| View::of(object))
    }
}

fn wake(controller: Controller<NamespaceView>, stores: &Stores) -> Controller<NamespaceView> {
    fn follow<T: Send + Sync + 'static>(
        controller: Controller<NamespaceView>,
        store: &Store<T>,
        matters: fn(&Change<T>) -> bool,
    ) -> Controller<NamespaceView> {
        let queue = controller.queue();
        store.on_list(move || queue.wake_all());
        controller.watches(store, move |change| {
            Vec::from_iter(matters(change).then(|| Key::global(change.key.namespace())))
        })
    }
    let (queue, ingresses) = (controller.queue(), stores.ingresses.clone());
    stores.ingresses.on_change(move |change| {
        // A host that comes or goes can be another namespace's too.
        if ingresses.is_current() && change.alters(|it| &it.facts.hosts) {
            queue.wake_all();
        }
    });
    let controller = follow(controller, &stores.services, |it| it.before != it.after);
    let controller = follow(controller, &stores.slices, |it| it.before != it.after);
    let controller = follow(controller, &stores.pods, |it| it.before != it.after);
    let controller = follow(controller, &stores.ingresses, |it| it.before != it.after);
    let controller = follow(controller, &stores.schedules, |change| {
        change.versions().any(is_discovered)
            && change.alters(|it| {
                (
                    &it.metadata.uid,
                    it.metadata.generation,
                    it.labels(),
                    it.annotations(),
                )
            })
    });
    follow(controller, &stores.scans, |change| {
        new_run(change).is_some()
    })
}
