//! The object store: its buckets, its accounts, and the calls that need both.

mod args;
mod bucket;
mod endpoint;
pub mod error;
mod garage;
mod http;
mod iam;
mod marks;
mod minio;
mod s3;

use std::{sync::Arc, time::Duration};

use cosi_api::{EMPTY_ON_DELETE, NOT_IMPORTED, Parameters};
use tokio::sync::Mutex;
use tonic::{Code, Status, async_trait};

pub use self::{args::Args, bucket::Bucket, marks::Marks};
use self::{
    args::Backend,
    endpoint::PublicUrl,
    error::{half_done, is_missing, untouched},
};
use crate::{
    policy::{Dialect, Scope},
    settings::{EXPIRE_AFTER_DAYS, Quota, Settings},
};

/// Leaves most of a sidecar's default deadline of one minute to the rest of the grant.
const KEY_DELAY: Duration = Duration::from_secs(15);

/// An access key. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Key {
    pub id: String,
    pub secret: String,
}

/// A store's API for accounts and their keys. Every call may be repeated, also after it broke off.
#[async_trait]
pub trait Accounts: Send + Sync {
    /// Asks the API a harmless question, which shows that it is there and accepts the driver.
    async fn verify(&self) -> Result<(), Status>;

    async fn dialect(&self) -> Result<Dialect, Status>;

    /// The names of all accounts, including half-made ones and those of others.
    async fn names(&self) -> Result<Vec<String>, Status>;

    /// Makes the name appear in [`Self::names`], without giving it any right.
    async fn reserve(&self, name: &str) -> Result<(), Status>;

    /// Gives the account a key. `known` is the key that an earlier grant to it returned.
    ///
    /// Any key that the account has may be in a Secret, so none is ended and none changes its scope.
    async fn grant(&self, name: &str, scope: &Scope, known: Option<Key>) -> Result<Key, Status>;

    /// Ends the account's keys, and removes all that belongs to it. Returns whether it existed.
    async fn remove(&self, name: &str) -> Result<bool, Status>;

    /// Undoes what a removed key has left in its bucket's settings, where a key can change those.
    async fn undo_settings(&self, _bucket: &str) -> Result<(), Status> {
        Ok(())
    }

    /// Brings an account that an earlier version of the driver made up to date.
    async fn update(&self, _name: &str) -> Result<(), Status> {
        Ok(())
    }
}

pub struct Created {
    pub bucket: Bucket,
    /// The bucket's marks, if an earlier call created it.
    earlier: Option<Marks>,
}

/// A store's API for creating and deleting buckets.
#[async_trait]
pub trait Buckets: Send + Sync {
    async fn find(&self, name: &str) -> Result<Option<Bucket>, Status>;

    /// Creates a bucket with these marks and the owner's, or finds one that has the owner's.
    async fn create(&self, name: &str, marks: &Marks) -> Result<Created, Status>;

    /// The marks that this driver has given the bucket.
    async fn marks(&self, bucket: &Bucket) -> Result<Marks, Status>;

    async fn add_marks(&self, bucket: &Bucket, marks: &Marks) -> Result<(), Status>;

    /// Gives the driver the right to the objects and settings of a bucket that it created.
    async fn open(&self, bucket: &Bucket) -> Result<Bucket, Status> {
        Ok(bucket.clone())
    }

    /// Fails unless the bucket is empty.
    async fn delete(&self, bucket: &Bucket) -> Result<(), Status>;
}

/// Limits on a bucket's contents, for which S3 has no call.
#[async_trait]
trait Quotas: Send + Sync {
    async fn set(&self, bucket: &str, quota: &Quota) -> Result<(), Status>;
}

pub struct Store {
    pub buckets: Arc<dyn Buckets>,
    pub accounts: Arc<dyn Accounts>,
    pub public_url: PublicUrl,
    /// Whether the store had accepted the back end and its credentials at the start.
    pub is_verified: bool,
    backend: Backend,
    quotas: Option<Arc<dyn Quotas>>,
    /// SeaweedFS keeps the expiry of all buckets in one file, which it rewrites without a lock.
    expiry_turn: Mutex<()>,
}

impl Store {
    pub async fn create(&self, name: &str, settings: &Settings) -> Result<Bucket, Status> {
        let wanted = marks::of(settings);
        if !wanted.is_empty() {
            settings.check(self.accounts.dialect().await.map_err(untouched)?)?;
        }
        let Created { bucket, earlier } = self.buckets.create(name, &wanted).await?;
        if let Some(earlier) = &earlier {
            let parameters = earlier.iter().filter(|it| marks::is_of_parameter(it));
            if !parameters.eq(&wanted) {
                return Err(Status::already_exists(format!(
                    "bucket {name} exists, and was created with other parameters"
                )));
            }
        }
        let is_set_up = earlier
            .as_ref()
            .is_some_and(|it| it.contains(marks::SET_UP));
        if wanted.is_empty() || is_set_up {
            return Ok(bucket);
        }
        // No create has succeeded for this bucket, but someone may have imported and filled it.
        if earlier.is_some() && !self.buckets.open(&bucket).await?.is_empty().await? {
            return Err(Status::already_exists(format!(
                "bucket {name} exists and holds objects, so the parameters are not applied to it"
            )));
        }
        match self.configure(&bucket, settings).await {
            Ok(()) => Ok(bucket),
            Err(status) if status.code() == Code::Unavailable => Err(status),
            // A repeat would be refused too, so the sidecar would never learn of this bucket.
            Err(refusal) => Err(match self.buckets.delete(&bucket).await {
                Ok(()) => untouched(refusal),
                Err(_) => half_done(refusal),
            }),
        }
    }

    async fn may_be_emptied(&self, bucket: &Bucket) -> Result<bool, Status> {
        Ok(self.buckets.marks(bucket).await?.contains(marks::EMPTY))
    }

    async fn configure(&self, bucket: &Bucket, settings: &Settings) -> Result<(), Status> {
        if settings.empty_on_delete && !self.may_be_emptied(bucket).await? {
            return Err(Status::failed_precondition(format!(
                "parameters.{EMPTY_ON_DELETE}: the store has no tags"
            )));
        }
        if settings.versioning {
            self.buckets.open(bucket).await?.keep_versions().await?;
        }
        if let Some(days) = settings.expire_after_days {
            let bucket = self.buckets.open(bucket).await?;
            let _turn = self.expiry_turn.lock().await;
            bucket.set_expiry(days, settings.versioning).await?;
        }
        if let Some(quotas) = &self.quotas
            && settings.quota != Quota::default()
        {
            quotas.set(&bucket.name, &settings.quota).await?;
        }
        // All marks are named again, as AWS may not yet show the tags that were written just now.
        let mut all = marks::of(settings);
        all.extend([marks::OWNER, marks::SET_UP].map(String::from));
        self.buckets.add_marks(bucket, &all).await
    }

    /// `parameters` are not checked, so that a misspelt one cannot hold up a deletion.
    pub async fn delete(&self, name: &str, parameters: &Parameters) -> Result<(), Status> {
        let Some(bucket) = self.buckets.find(name).await? else {
            return Ok(());
        };
        // An imported Bucket inherits its class's parameters, so the parameter alone is not enough.
        let says = |key: &str| parameters.get(key).is_some_and(|it| it == "true");
        if says(EMPTY_ON_DELETE) {
            match says(NOT_IMPORTED) && self.may_be_emptied(&bucket).await? {
                true => self.buckets.open(&bucket).await?.empty().await?,
                false => tracing::warn!(
                    bucket = name,
                    "not emptying a bucket that may be an import, or that this driver did not create with {EMPTY_ON_DELETE}"
                ),
            }
        }
        // SeaweedFS would keep the expiry, and apply it to the next bucket of this name.
        if parameters.contains_key(EXPIRE_AFTER_DAYS)
            && self.accounts.dialect().await? == Dialect::SeaweedFs
            && bucket.is_empty().await?
        {
            let _turn = self.expiry_turn.lock().await;
            bucket.remove_expiry().await?;
        }
        self.buckets.delete(&bucket).await
    }

    /// The bucket that a grant is for.
    pub async fn bucket(&self, name: &str) -> Result<Bucket, Status> {
        let found = self.buckets.find(name).await.map_err(untouched)?;
        found.ok_or_else(|| is_missing(name))
    }

    /// Like [`Accounts::grant`], and waits until a new key works. On AWS that takes some seconds.
    pub async fn grant(
        &self,
        account: &str,
        bucket: &Bucket,
        scope: &Scope,
        known: Option<Key>,
    ) -> Result<Key, Status> {
        let key = self.accounts.grant(account, scope, known.clone()).await?;
        // The key is handed out anyway, as the bucket's policy may refuse only the driver's address.
        if known.as_ref() != Some(&key)
            && tokio::time::timeout(KEY_DELAY, bucket.wait_for(&key))
                .await
                .is_err()
        {
            tracing::warn!(account, "the store still refuses the new key");
        }
        Ok(key)
    }

    /// A sidecar that has lost track of the account's bucket names none.
    pub async fn revoke(&self, account: &str, bucket: Option<&str>) -> Result<(), Status> {
        let existed = self.accounts.remove(account).await?;
        let Some(bucket) = bucket else {
            return Ok(());
        };
        // A sidecar revokes a bucket's keys before it deletes the bucket, so a repeat finds the bucket.
        if !existed && self.buckets.find(bucket).await?.is_none() {
            return Err(Status::failed_precondition(format!(
                "the store has neither account {account} nor bucket {bucket}, so the key may still work in another store: point the driver at the store that granted it"
            )));
        }
        self.accounts.undo_settings(bucket).await
    }
}
