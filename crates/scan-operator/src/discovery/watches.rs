//! Discovery's stores, each of which starts to watch only once a template needs it.

use std::{fmt::Debug, sync::Arc};

use ctrl_common::{Change, Controller, Key, Limits, Store, Watch};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{ResourceExt, core::PartialObjectMeta};
use prometheus::{IntGaugeVec, Opts};
use tokio::sync::watch;

use super::{
    DISCOVERED_BY, Discovery, Settings,
    settings::Kind,
    views::{Facts, IngressFacts, NamespaceView, PodFacts, ServiceFacts, SliceFacts, View},
};
use crate::{
    api::{Scan, ScheduledScan},
    scan::Scans,
    watches::{PAGE, slim},
};

/// The kinds of template that need each kind of object. Services come with their EndpointSlices.
pub const NEED_INGRESSES: &[Kind] = &[Kind::Ingress];
pub const NEED_SERVICES: &[Kind] = &[Kind::Ingress, Kind::Service];
pub const NEED_PODS: &[Kind] = &[Kind::Ingress, Kind::Service, Kind::Image];

pub struct Stores {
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
        self.schedules.is_current()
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
    let stores = Stores {
        schedules: (lazy.watch::<ScheduledScan>(&served, None))
            .labels(DISCOVERED_BY)
            .summaries(slim),
        scans: scans.stores.scans.clone(),
        services: lazy.views(&served, NEED_SERVICES),
        slices: lazy.views(&served, NEED_SERVICES),
        pods: lazy.views(&served, NEED_PODS),
        // A namespace that the operator does not serve can claim a host too.
        ingresses: lazy.views(&[None], NEED_INGRESSES),
    };
    let namespaces = lazy.watch::<PartialObjectMeta<Namespace>>(&[None], None);
    let namespaces = namespaces.summaries(move |key, namespace| {
        let is_served = served.iter().any(|it| it.is_none_or(|it| it == key.name()));
        is_served.then(|| NamespaceView::of(&namespace))
    });
    let controller = wake(
        Controller::new(context, "discovery", limits, &namespaces),
        &stores,
    );

    // This handler runs after the one that reads the ConfigMap.
    let (shared, sender, queue) = (scans.clone(), settings.clone(), controller.queue());
    maps.on_change(move |_| {
        let config = shared.config.lock().clone();
        sender.send_replace(config.and_then(|config| config.discovery.clone()));
        queue.wake_all();
    });

    let targets = IntGaugeVec::new(
        Opts::new(
            "flotilla_discovery_targets",
            "What discovery has found: scheduled, not_ready, refused or over_limit.",
        ),
        &["namespace", "state"],
    )?;
    context.registry().register(Box::new(targets.clone()))?;
    Ok(controller.run(Arc::new(Discovery {
        context: context.clone(),
        settings,
        stores,
        unused_since: Default::default(),
        targets,
    })))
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
        change.alters(|it| {
            (
                &it.metadata.uid,
                it.metadata.generation,
                it.labels(),
                it.annotations(),
            )
        })
    });
    // A run can start just before its schedule is suspended.
    follow(controller, &stores.scans, |change| {
        let is_discovered = |scan: &Scan| scan.labels().contains_key(DISCOVERED_BY);
        change.before.is_none() && change.after.is_some_and(is_discovered)
    })
}
