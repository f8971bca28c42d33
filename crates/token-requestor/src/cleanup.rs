//! Opt-in clean-up: a finalizer, under which we delete what we created and no other source names.

use std::{
    collections::HashSet,
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use ctrl_common::{Failure, Key, Next};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    Api, Resource,
    api::{DeleteParams, ListParams, ObjectMeta, Preconditions},
    core::PartialObjectMeta,
};
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::{
    account, content::Changes, destination, keys, listing, reconcile::Requestor, request::Names,
    source::Source,
};

/// Sources that are deleted together share one list, if it is no older than this.
const CENSUS_LIFE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    RemoveFinalizer,
    CleanUp,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AddFinalizer => "add the finalizer",
            Self::RemoveFinalizer => "remove the finalizer",
            Self::CleanUp => "clean up",
        })
    }
}

/// What must happen before anything else does.
pub fn step(source: &Source) -> Option<Step> {
    match (source.wants_cleanup, source.deleting) {
        (false, _) => source.has_finalizer.then_some(Step::RemoveFinalizer),
        (true, true) => source.has_finalizer.then_some(Step::CleanUp),
        (true, false) => {
            let is_guarded = source.has_finalizer && source.has_finalizer_label;
            (!is_guarded && source.workable().is_ok()).then_some(Step::AddFinalizer)
        }
    }
}

/// What the sources that are not being deleted name, in every class.
pub struct Census {
    began: Instant,
    accounts: HashSet<Key>,
    targets: HashSet<Key>,
}

impl Requestor {
    pub async fn take(&self, step: Step, secret: &Secret, cached: &Source) -> Result<(), Failure> {
        if step == Step::CleanUp {
            match Names::authorised(&cached.key, &secret.metadata, &self.settings) {
                Ok(names) => self.delete_unshared(&names, cached).await?,
                Err(refusal) => self.warn_once(cached, "NotCleanedUp", &refusal.to_string()),
            }
        }
        self.set_finalizer(&secret.metadata, step == Step::AddFinalizer)
            .await
    }

    /// Frees a Secret that has our finalizer and is no longer our request. Nothing is deleted.
    pub async fn release_stray(self: Arc<Self>, secret: Arc<Stray>) -> Result<Next, Failure> {
        if !self.settings.selects(&secret.metadata) {
            self.set_finalizer(&secret.metadata, false).await?;
        }
        Ok(Next::OnChange)
    }

    async fn set_finalizer(&self, read: &ObjectMeta, present: bool) -> Result<(), Failure> {
        let others = read
            .finalizers
            .iter()
            .flatten()
            .map(String::as_str)
            .filter(|name| *name != keys::FINALIZER);
        let finalizers: Vec<_> = others.chain(present.then_some(keys::FINALIZER)).collect();
        let metadata = json!({"finalizers": finalizers, "labels": {keys::FINALIZED_BY: present.then(|| self.settings.class())}});
        match destination::patch(self.context.client(), read, metadata, &Changes::new()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map_err(Failure::retry("write the finalizer")),
        }
    }

    async fn delete_unshared(&self, names: &Names, cached: &Source) -> Result<(), Failure> {
        // If the cache does not show the deletion yet, no earlier list need show it either.
        let census = self
            .census(if cached.deleting {
                cached.seen
            } else {
                Instant::now()
            })
            .await;
        let census = census.map_err(Failure::retry("list the other requests"))?;
        let mut account_is_named = census.accounts.contains(&names.account);
        self.sources.for_each(|_, other, _| {
            let is_newer = other.seen > census.began && !other.deleting && other.key != cached.key;
            account_is_named |= is_newer
                && other
                    .request
                    .as_ref()
                    .is_ok_and(|request| request.names.account == names.account);
        });
        let client = &self.target.client;
        if let Some(target) = names
            .target
            .as_ref()
            .filter(|target| !census.targets.contains(target))
        {
            let is_ours =
                |metadata: &ObjectMeta| destination::owner(metadata).as_ref() == Some(&cached.key);
            let deleted =
                delete_if_created(destination::secrets(client, target), target, is_ours).await;
            deleted.map_err(Failure::retry("delete the target Secret"))?;
        }
        if !account_is_named {
            let deleted =
                delete_if_created(account::api(client, &names.account), &names.account, |_| {
                    true
                })
                .await;
            deleted.map_err(Failure::retry("delete the ServiceAccount"))?;
        }
        Ok(())
    }

    /// A live list that began after `since`.
    async fn census(&self, since: Instant) -> kube::Result<Arc<Census>> {
        let mut last = self.census.lock().await;
        if let Some(census) = last
            .clone()
            .filter(|census| census.began > since && census.began.elapsed() < CENSUS_LIFE)
        {
            return Ok(census);
        }
        let mut census = Census {
            began: Instant::now(),
            accounts: HashSet::new(),
            targets: HashSet::new(),
        };
        let selector = format!("{}={}", keys::PURPOSE, keys::PROGRAM);
        for scope in self.settings.scopes() {
            let count = |PartialObjectMeta::<Secret> { metadata, .. }| {
                if metadata.deletion_timestamp.is_none() {
                    census
                        .accounts
                        .extend(Names::account_of(&metadata, &self.settings));
                    census
                        .targets
                        .extend(Names::target_of(&metadata).ok().flatten());
                }
            };
            let params = ListParams::default().labels(&selector);
            listing::for_each(self.context.client(), scope, params, count).await?;
        }
        Ok(last.insert(Arc::new(census)).clone())
    }
}

/// A Secret with the finalizer's label.
pub type Stray = PartialObjectMeta<Secret>;

/// Drops what [`Requestor::release_stray`] does not need.
pub fn trim(mut secret: Stray) -> Stray {
    (secret.metadata.annotations, secret.metadata.managed_fields) = (None, None);
    secret
}

async fn delete_if_created<K>(
    api: Api<K>,
    key: &Key,
    is_ours: impl Fn(&ObjectMeta) -> bool,
) -> kube::Result<()>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + fmt::Debug,
{
    let found = api
        .get_metadata_opt(key.name())
        .await?
        .map(|object| object.metadata);
    let Some(metadata) =
        found.filter(|metadata| keys::is_on(metadata, keys::CREATED) && is_ours(metadata))
    else {
        return Ok(());
    };
    let unchanged = Preconditions {
        uid: metadata.uid,
        resource_version: metadata.resource_version,
    };
    match api
        .delete(
            key.name(),
            &DeleteParams::default().preconditions(unchanged),
        )
        .await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        result => result.map(|_| tracing::info!("deleted the {} {key}", K::kind(&()))),
    }
}
