//! What the reconcilers share, and their start.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

use ctrl_common::{Backoff, Cache, Context, Controller, Key, Limits, Need, Term};
use futures::StreamExt;
use k8s_openapi::{NamespaceResourceScope, api::batch::v1::Job};
use kube::{Api, Resource};
use parking_lot::Mutex;

use crate::{
    admission,
    api::{Scan, ScheduledScan},
    cascade::Cascaded,
    config::Config,
    index::Index,
    job::view::{JobView, PodView},
    metrics::Metrics,
    queue::Queue,
    scan::{self, Memo},
    schedule::{self, Child},
    settings::Settings,
    store::Store,
    watches,
};

pub struct Operator {
    pub context: Context,
    pub settings: &'static Settings,
    pub store: Store,
    pub metrics: Metrics,
    pub config: Mutex<Arc<Config>>,
    pub scans: Cache<Scan>,
    pub schedules: Cache<ScheduledScan>,
    pub jobs: Index<JobView>,
    pub pods: Index<PodView>,
    pub sees_pods: AtomicBool,
    pub children: Index<Child>,
    pub cascaded: Index<Cascaded>,
    pub memos: Mutex<HashMap<Key, Memo>>,
    /// When each ServiceAccount was last found in order.
    pub ensured_accounts: Mutex<HashMap<Key, Instant>>,
    queue: Mutex<Queue>,
    /// The hold on the first shard in which the queue was last lined up.
    pub queue_term: tokio::sync::Mutex<Option<Term>>,
}

impl Operator {
    pub fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        Api::namespaced(self.context.client().clone(), namespace)
    }

    /// Changes the queue, and wakes the Scans that it then admits.
    pub fn queue<T>(&self, change: impl FnOnce(&mut Queue) -> T) -> T {
        let mut queue = self.queue.lock();
        let result = change(&mut queue);
        let (waiting, held) = queue.size();
        self.metrics.queued.set(waiting as i64);
        self.metrics.slots.set(held as i64);
        self.scans.wake(queue.take_admitted());
        result
    }

    pub fn forget(&self, scan: &Key) {
        self.memos.lock().remove(scan);
        self.queue(|queue| queue.leave(scan));
    }

    /// The namespaces to serve. `None` is all of them.
    pub fn namespaces(&self) -> Vec<Option<&'static str>> {
        let named = self
            .settings
            .flags
            .watch_namespace
            .iter()
            .map(|name| Some(name.as_str()));
        let named = std::collections::BTreeSet::from_iter(named);
        if named.is_empty() {
            vec![None]
        } else {
            named.into_iter().collect()
        }
    }
}

pub async fn run(context: Context, settings: Settings) -> anyhow::Result<()> {
    let settings = &*Box::leak(Box::new(settings));
    let mut limits = Limits::default();
    limits.workers = settings.flags.workers.get();
    // The end of an outage should not take minutes to be noticed.
    limits.backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));
    let mut scans = Controller::new(&context, "scan", limits);
    let mut schedules = Controller::new(&context, "scheduledscan", limits);
    let operator = &*Box::leak(Box::new(Operator {
        context: context.clone(),
        settings,
        store: Store::new(&settings.store).await,
        metrics: Metrics::new(context.registry())?,
        config: Mutex::default(),
        scans: scans.cache(),
        schedules: schedules.cache(),
        jobs: Index::default(),
        pods: Index::default(),
        sees_pods: AtomicBool::new(false),
        children: Index::default(),
        cascaded: Index::default(),
        memos: Mutex::default(),
        ensured_accounts: Mutex::default(),
        queue: Mutex::default(),
        queue_term: Default::default(),
    }));
    context.require(&needs(operator)).await;

    let gate = watches::Gate::new(operator);
    for namespace in operator.namespaces() {
        scans = scans.watching(watches::scans(operator, namespace, &gate));
        schedules = schedules.watching(watches::schedules(operator, namespace));
    }
    // Neither may act on an index that is still filling.
    let scans = scans
        .watching(gate.opened())
        .grouped_by(admission::group)
        .when_elsewhere(|key, scan| operator.let_go(key, scan));
    let schedules = schedules.watching(gate.opened());
    let others = watches::others(operator, &gate).for_each(async |()| ());
    tokio::select! {
        () = others => anyhow::bail!("the watches have ended"),
        _ = futures::future::join(
            scans.run(move |scan| scan::reconcile(operator, scan)),
            schedules.run(move |schedule| schedule::reconcile(operator, schedule)),
        ) => Ok(()),
    }
}

/// What nothing works without. Upstream's chart grants all of it.
fn needs(operator: &Operator) -> Vec<Need> {
    let ours = |resource, verbs| Need::new("execution.securecodebox.io", "v1", resource, verbs);
    let needs = [
        ours("scans", &["list", "watch", "patch"]),
        ours("scans/status", &["patch"]),
        ours("scheduledscans", &["list", "watch"]),
        ours("scantypes", &["get"]),
        ours("parsedefinitions", &["get"]),
        ours("scancompletionhooks", &["list"]),
        Need::of::<Job>(&["list", "watch", "create", "patch"]),
    ];
    let within = |namespace| needs.clone().map(|need| need.within(namespace));
    operator.namespaces().into_iter().flat_map(within).collect()
}
