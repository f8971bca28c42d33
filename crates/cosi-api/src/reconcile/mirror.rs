//! The watched objects of one kind.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use ctrl_common::{Change, Key, watch};
use futures::{Stream, StreamExt};
use kube::runtime::watcher;
use parking_lot::RwLock;
use tokio::sync::SetOnce;

use super::{Cluster, Kind};

/// A cache that is updated before anything is woken, so a reconcile sees what woke it.
pub struct Mirror<K> {
    objects: RwLock<HashMap<Key, Arc<K>>>,
    listed: SetOnce<()>,
    is_forbidden: AtomicBool,
}

impl<K> Default for Mirror<K> {
    fn default() -> Self {
        Self {
            objects: RwLock::default(),
            listed: SetOnce::new(),
            is_forbidden: AtomicBool::new(false),
        }
    }
}

impl<K: Kind> Mirror<K> {
    /// An object as last seen.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.objects.read().get(&Key::new(namespace, name)).cloned()
    }

    /// Any object that is wanted.
    pub fn find(&self, wanted: impl Fn(&K) -> bool) -> Option<Arc<K>> {
        self.objects
            .read()
            .values()
            .find(|object| wanted(object))
            .cloned()
    }

    /// Every object that is wanted.
    pub fn filter(&self, wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        let objects = self.objects.read();
        let matching = objects.values().filter(|object| wanted(object));
        matching.cloned().collect()
    }

    /// Waits for the first list.
    pub async fn listed(&self) {
        self.listed.wait().await;
    }

    /// Whether it is being kept up to date.
    pub fn is_followed(&self) -> bool {
        !self.is_forbidden.load(Ordering::Relaxed)
    }

    /// Keeps it filled, and calls `changed` with each object before and after.
    pub async fn follow(&self, cluster: &Cluster, changed: impl Fn(&Key, Option<&K>, Option<&K>)) {
        self.changes(cluster, watcher::Config::default(), changed)
            .for_each(|_| async {})
            .await;
    }

    /// Like [`follow`](Self::follow) for the objects with a label, but it empties the mirror and
    /// returns if RBAC forbids the watch.
    pub async fn follow_if_allowed(
        &self,
        cluster: &Cluster,
        label: &str,
        changed: impl Fn(&Key, Option<&K>, Option<&K>),
    ) {
        let changes = self.changes(cluster, watcher::Config::default().labels(label), changed);
        changes
            .any(|change| async move {
                matches!(
                    change,
                    Change::Failed {
                        forbidden: true,
                        ..
                    }
                )
            })
            .await;
        self.objects.write().clear();
        self.is_forbidden.store(true, Ordering::Relaxed);
        let _ = self.listed.set(());
    }

    pub(super) fn changes<F: Fn(&Key, Option<&K>, Option<&K>)>(
        &self,
        cluster: &Cluster,
        config: watcher::Config,
        changed: F,
    ) -> impl Stream<Item = Change<Arc<K>>> + use<'_, K, F> {
        watch::<K>(cluster.client(), None, config.page_size(250)).map(move |change| {
            let change = change.map(|_, mut object| {
                object.meta_mut().managed_fields = None;
                Arc::new(object)
            });
            match &change {
                Change::Applied(key, object) => {
                    let before = self.objects.write().insert(key.clone(), object.clone());
                    changed(key, before.as_deref(), Some(object));
                }
                Change::Gone(key) => {
                    let before = self.objects.write().remove(key);
                    changed(key, before.as_deref(), None);
                }
                Change::Synced => drop(self.listed.set(())),
                Change::Failed { .. } => {}
            }
            change
        })
    }
}
