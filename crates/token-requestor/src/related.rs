//! Watches the accounts and target Secrets, and wakes the sources that a change concerns.
//!
//! These summaries are only hints. Where one is missing or disagrees, a reconcile reads the object.

use std::{collections::HashMap, pin::pin, sync::Arc};

use ctrl_common::{Change, Key, watch};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::{core::PartialObjectMeta, runtime::watcher};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::{account::Account, content::Content, destination, keys, reconcile::Requestor};

/// Small pages keep the peak of memory low.
pub fn paged() -> watcher::Config {
    watcher::Config::default().page_size(200)
}

#[derive(PartialEq)]
pub struct TargetSecret {
    pub content: Content,
    pub owner: Option<Key>,
}

/// What one watch has shown.
struct Known<T> {
    objects: HashMap<Key, Arc<T>>,
    /// The objects are kept meanwhile: the watch resumes without a list, and only a change to a
    /// known object wakes its sources.
    is_refused: bool,
}

impl<T> Default for Known<T> {
    fn default() -> Self {
        Self {
            objects: HashMap::new(),
            is_refused: false,
        }
    }
}

impl<T> Known<T> {
    fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.objects.get(key).filter(|_| !self.is_refused).cloned()
    }
}

#[derive(Default)]
pub struct Related {
    accounts: Mutex<Known<Account>>,
    targets: Mutex<Known<TargetSecret>>,
    targets_wanted: Notify,
    /// For a source that owns a target Secret, those that wait for it.
    waiting: Mutex<HashMap<Key, Vec<Key>>>,
}

impl Related {
    pub fn account(&self, key: &Key) -> Option<Arc<Account>> {
        self.accounts.lock().get(key)
    }

    pub fn target(&self, key: &Key) -> Option<Arc<TargetSecret>> {
        self.targets.lock().get(key)
    }

    /// Starts the watch on target Secrets, for which an installation without any has no permission.
    pub fn want_targets(&self) {
        self.targets_wanted.notify_one();
    }

    pub fn wake_after(&self, owner: &Key, waiter: &Key) {
        let mut waiting = self.waiting.lock();
        let waiters = waiting.entry(owner.clone()).or_default();
        if !waiters.contains(waiter) {
            waiters.push(waiter.clone());
        }
    }

    pub fn take_waiters(&self, owner: &Key) -> Vec<Key> {
        self.waiting.lock().remove(owner).unwrap_or_default()
    }
}

impl Requestor {
    pub async fn watch_accounts(&self) {
        let namespace = self.settings.target_namespace.as_deref();
        let mut changes = pin!(watch::<PartialObjectMeta<ServiceAccount>>(
            &self.target.client,
            namespace,
            paged()
        ));
        while let Some(change) = changes.next().await {
            let change = change.map(|_, account| Account::read(account.metadata));
            if let Some((key, _)) = self.note(&self.related.accounts, change) {
                self.wake_where(|source, _| {
                    source
                        .request
                        .as_ref()
                        .is_ok_and(|request| request.names.account == key)
                });
            }
        }
    }

    pub async fn watch_targets(&self) {
        self.related.targets_wanted.notified().await;
        let managed = paged().labels(&format!("{}=true", keys::MANAGED));
        let mut changes = pin!(watch::<Secret>(&self.target.client, None, managed));
        while let Some(change) = changes.next().await {
            let change = change.map(|_, secret| TargetSecret {
                content: Content::read(&secret).0,
                owner: destination::owner(&secret.metadata),
            });
            if let Some((_, before)) = self.note(&self.related.targets, change) {
                self.sources.wake(before.owner.clone());
            }
        }
    }

    /// Updates `known`. If a known object changed or went, returns it as it was.
    ///
    /// A new object wakes nobody: as a rule, a reconcile has just created it.
    fn note<T: PartialEq>(
        &self,
        known: &Mutex<Known<T>>,
        change: Change<T>,
    ) -> Option<(Key, Arc<T>)> {
        let mut known = known.lock();
        known.is_refused =
            matches!(change, Change::Failed { forbidden, .. } if forbidden || known.is_refused);
        match change {
            Change::Applied(key, object) => {
                let object = Arc::new(object);
                let before = known.objects.insert(key.clone(), object.clone())?;
                (before != object).then_some((key, before))
            }
            Change::Gone(key) => known.objects.remove_entry(&key),
            // An object may have come and gone unseen.
            Change::Synced => {
                self.wake_unless_blocked();
                None
            }
            Change::Failed { .. } => None,
        }
    }

    /// Wakes `source` once `target` is no longer at `version`. We have not labelled a Secret that
    /// we could not fill, so the common watch does not cover it.
    pub fn wake_on_change(&self, source: &Key, target: &Key, version: Option<String>) {
        let one = watcher::Config::default().fields(&format!("metadata.name={}", target.name()));
        let changes =
            watch::<PartialObjectMeta<Secret>>(&self.target.client, Some(target.namespace()), one);
        let (sources, key, check_after) = (
            self.sources.clone(),
            source.clone(),
            self.options.verify_interval,
        );
        let task = tokio::spawn(async move {
            let (mut changes, mut exists) = (pin!(changes), false);
            while let Some(change) = changes.next().await {
                match change {
                    Change::Applied(_, secret) if secret.metadata.resource_version == version => {
                        exists = true
                    }
                    Change::Synced if exists => {}
                    Change::Failed {
                        forbidden: false, ..
                    } => {}
                    Change::Failed {
                        forbidden: true, ..
                    } => {
                        tokio::time::sleep(check_after).await;
                        break;
                    }
                    _ => break,
                }
            }
            sources.wake([key]);
        });
        self.remember(source, |memory| {
            memory.target_watch = Some(AbortOnDropHandle::new(task))
        });
    }
}
