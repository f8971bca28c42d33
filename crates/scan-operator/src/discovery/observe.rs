//! What a reconcile knows about a namespace, from the watches or from the server.

use std::{collections::BTreeSet, sync::Arc};

use ctrl_common::{Cluster, Failure, Key, Kind, Store};
use k8s_openapi::api::core::v1::Namespace;
use kube::{api::ListParams, core::PartialObjectMeta};

use super::{
    DISCOVERED_BY, Settings, is_discovered,
    targets::wildcard_over,
    views::{
        Facts, INGRESSES_BY_HOST, IngressFacts, NamespaceView, PodFacts, ServiceFacts, SliceFacts,
        View,
    },
    watches::{NEED_INGRESSES, NEED_PODS, NEED_SERVICES, Stores},
};
use crate::{
    api::{Scan, ScheduledScan},
    watches::{PAGE, SCANS_BY_SCHEDULE, by_namespace},
};

/// Only `schedules` and `scans` are filled for a namespace that has not opted in.
#[derive(Default)]
pub struct Observed {
    pub namespace: NamespaceView,
    pub services: Vec<Arc<View<ServiceFacts>>>,
    pub slices: Vec<Arc<View<SliceFacts>>>,
    pub pods: Vec<Arc<View<PodFacts>>>,
    pub ingresses: Vec<Arc<View<IngressFacts>>>,
    /// The hosts of those Ingresses that an Ingress in another namespace also has.
    pub shared_hosts: BTreeSet<String>,
    /// The ScheduledScans that discovery has made.
    pub schedules: Vec<Arc<ScheduledScan>>,
    /// Their Scans.
    pub scans: Vec<Arc<Scan>>,
}

pub fn watched(stores: &Stores, namespace: &NamespaceView) -> Observed {
    fn within<F: Facts>(store: &Store<View<F>>, key: &Key) -> Vec<Arc<View<F>>> {
        store.find(&View::BY_NAMESPACE, key)
    }
    let key = Key::global(&namespace.name);
    let mut seen = Observed {
        namespace: namespace.clone(),
        schedules: stores.schedules.find(&by_namespace(), &key),
        ..Observed::default()
    };
    if namespace.labels.is_some() {
        seen.services = within(&stores.services, &key);
        seen.slices = within(&stores.slices, &key);
        seen.pods = within(&stores.pods, &key);
        seen.ingresses = within(&stores.ingresses, &key);
    }
    complete(stores, seen)
}

/// The same from the server, except for the Scans and for the Ingresses of other namespaces.
pub async fn live(
    cluster: &Cluster,
    stores: &Stores,
    settings: &Settings,
    watched: &NamespaceView,
) -> Result<Observed, Failure> {
    let (name, key) = (&watched.name, Key::global(&watched.name));
    let namespace = cluster.get::<PartialObjectMeta<Namespace>>(&key).await?;
    let namespace = namespace.ok_or_else(|| Failure::conflict("read the Namespace"))?;
    let ours = ListParams::default().labels(DISCOVERED_BY);
    let mut seen = Observed {
        namespace: NamespaceView::of(&namespace),
        schedules: list(cluster, name, ours, Some::<ScheduledScan>).await?,
        ..Observed::default()
    };
    let has_opted_in = seen.namespace.labels.is_some();
    let all = ListParams::default;
    if has_opted_in && settings.has(NEED_INGRESSES) {
        seen.ingresses = list(cluster, name, all(), View::<IngressFacts>::of).await?;
    }
    if has_opted_in && settings.has(NEED_SERVICES) {
        seen.services = list(cluster, name, all(), View::<ServiceFacts>::of).await?;
        seen.slices = list(cluster, name, all(), View::<SliceFacts>::of).await?;
    }
    // Pods come after the slices, so that the endpoint of a new pod does not look foreign.
    if has_opted_in && settings.has(NEED_PODS) {
        seen.pods = list(cluster, name, all(), View::<PodFacts>::of).await?;
    }
    Ok(complete(stores, seen))
}

async fn list<K: Kind, T>(
    cluster: &Cluster,
    namespace: &str,
    params: ListParams,
    summarize: fn(K) -> Option<T>,
) -> Result<Vec<Arc<T>>, Failure> {
    let mut found = Vec::new();
    let keep = |object| found.extend(summarize(object).map(Arc::new));
    let params = params.limit(PAGE);
    cluster.for_each(Some(namespace), params, keep).await?;
    Ok(found)
}

fn complete(stores: &Stores, mut seen: Observed) -> Observed {
    let is_claimed_elsewhere = |host: &str| {
        let claims = (stores.ingresses).keys(&INGRESSES_BY_HOST, &Key::global(host));
        (claims.iter()).any(|key| key.namespace() != seen.namespace.name)
    };
    let hosts = seen.ingresses.iter().flat_map(|it| &it.facts.hosts);
    let shared =
        hosts.filter(|it| is_claimed_elsewhere(it) || is_claimed_elsewhere(&wildcard_over(it)));
    seen.shared_hosts = shared.cloned().collect();
    seen.schedules.retain(|it| is_discovered(it));
    let keys = seen.schedules.iter().map(|it| Key::of(&**it));
    seen.scans = Vec::from_iter(keys.flat_map(|key| stores.scans.find(&SCANS_BY_SCHEDULE, &key)));
    seen
}
