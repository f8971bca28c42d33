//! Opt-in clean-up: a finalizer, under which we delete what we created and no other source names.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use ctrl_common::{Cluster, Failure, Key, Kind};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::{
    api::{ListParams, ObjectMeta},
    core::PartialObjectMeta,
};
use serde_json::json;

use crate::{
    content::Changes,
    destination, keys,
    request::Names,
    requestor::{Requestor, SOURCES_BY_ACCOUNT},
    secret::plan::FinalizerStep,
    source::Source,
};

/// Sources that are deleted together share one list, if it is no older than this.
const LIST_LIFE: Duration = Duration::from_secs(5);

/// What the sources that are not being deleted name, in every class.
pub struct NamesInUse {
    began: Instant,
    accounts: HashSet<Key>,
    targets: HashSet<Key>,
}

impl Requestor {
    pub async fn apply_finalizer_step(
        &self,
        step: FinalizerStep,
        secret: &Secret,
        stored: &Source,
    ) -> Result<(), Failure> {
        if step == FinalizerStep::CleanUp {
            match Names::authorised(&stored.key, &secret.metadata, &self.settings) {
                Ok(names) => self.delete_unshared(&names, stored).await?,
                Err(refusal) => self.warn_once(stored, "NotCleanedUp", &refusal.to_string()),
            }
        }
        self.set_finalizer(&secret.metadata, step == FinalizerStep::Add)
            .await
    }

    pub async fn set_finalizer(&self, read: &ObjectMeta, present: bool) -> Result<(), Failure> {
        let others = read
            .finalizers
            .iter()
            .flatten()
            .map(String::as_str)
            .filter(|name| *name != keys::FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(keys::FINALIZER)).collect();
        let metadata = json!({"finalizers": finalizers, "labels": {keys::FINALIZED_BY: present.then(|| self.settings.class())}});
        destination::patch(self.context.cluster(), read, metadata, &Changes::new()).await
    }

    async fn delete_unshared(&self, names: &Names, stored: &Source) -> Result<(), Failure> {
        // If the store does not show the deletion yet, no earlier list need show it either.
        let since = if stored.deleting {
            stored.seen
        } else {
            Instant::now()
        };
        let in_use = self.list_names(since).await?;
        let others = self.sources.find(&SOURCES_BY_ACCOUNT, &names.account);
        let is_newer = |other: &Arc<Source>| {
            other.seen > in_use.began && !other.deleting && other.key != stored.key
        };
        let account_is_named =
            in_use.accounts.contains(&names.account) || others.iter().any(is_newer);
        if let Some(target) = names
            .target
            .as_ref()
            .filter(|it| !in_use.targets.contains(it))
        {
            let is_ours =
                |metadata: &ObjectMeta| destination::owner(metadata).as_ref() == Some(&stored.key);
            delete_if_created::<PartialObjectMeta<Secret>>(&self.target.secrets, target, is_ours)
                .await?;
        }
        if !account_is_named {
            let (cluster, account) = (&self.target.cluster, &names.account);
            delete_if_created::<PartialObjectMeta<ServiceAccount>>(cluster, account, |_| true)
                .await?;
        }
        Ok(())
    }

    /// The result of a live list that began after `since`.
    async fn list_names(&self, since: Instant) -> Result<Arc<NamesInUse>, Failure> {
        let mut last = self.names_in_use.lock().await;
        if let Some(names) = last
            .clone()
            .filter(|it| it.began > since && it.began.elapsed() < LIST_LIFE)
        {
            return Ok(names);
        }
        let mut names = NamesInUse {
            began: Instant::now(),
            accounts: HashSet::new(),
            targets: HashSet::new(),
        };
        let params = ListParams::default().labels(&format!("{}={}", keys::PURPOSE, keys::PROGRAM));
        for scope in self.settings.scopes() {
            let add = |PartialObjectMeta::<Secret> { metadata, .. }| {
                if metadata.deletion_timestamp.is_none() {
                    names
                        .accounts
                        .extend(Names::account_of(&metadata, &self.settings));
                    names
                        .targets
                        .extend(Names::target_of(&metadata).ok().flatten());
                }
            };
            self.context
                .cluster()
                .for_each(scope, params.clone(), add)
                .await?;
        }
        Ok(last.insert(Arc::new(names)).clone())
    }
}

async fn delete_if_created<K: Kind>(
    cluster: &Cluster,
    key: &Key,
    is_ours: impl Fn(&ObjectMeta) -> bool,
) -> Result<(), Failure> {
    let found = cluster.get::<K>(key).await?;
    if let Some(object) =
        found.filter(|it| keys::is_on(it.meta(), keys::CREATED) && is_ours(it.meta()))
    {
        cluster.delete(&object).await?;
        tracing::info!("deleted the {} {key}", K::kind(&()));
    }
    Ok(())
}
