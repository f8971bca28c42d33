//! The object store: its buckets, its accounts, and the calls that need both.

mod args;
mod bucket;
mod endpoint;
pub mod error;
mod garage;
mod http;
mod iam;
mod minio;
mod s3;

use std::{sync::Arc, time::Duration};

use cosi_api::{EMPTY_ON_DELETE, Parameters};
use tokio::sync::Mutex;
use tonic::{Code, Status, async_trait};

pub use self::{args::Args, bucket::Bucket};
use self::{
    endpoint::PublicUrl,
    error::{half_done, untouched},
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

    /// Ends the account's keys, and removes all that belongs to it.
    async fn remove(&self, name: &str) -> Result<(), Status>;

    /// Brings an account that an earlier version of the driver made up to date.
    async fn update(&self, _name: &str) -> Result<(), Status> {
        Ok(())
    }
}

/// A store's API for creating and deleting buckets.
#[async_trait]
pub trait Buckets: Send + Sync {
    async fn find(&self, name: &str) -> Result<Option<Bucket>, Status>;

    /// Creates a bucket and marks it as this driver's, or returns the one that has the mark.
    async fn create(&self, name: &str, may_be_emptied: bool) -> Result<Bucket, Status>;

    /// Whether this driver created the bucket, and was told then that it may be emptied.
    async fn may_be_emptied(&self, bucket: &Bucket) -> Result<bool, Status>;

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
    quotas: Option<Arc<dyn Quotas>>,
    /// SeaweedFS keeps the expiry of all buckets in one file, which it rewrites without a lock.
    expiry_turn: Mutex<()>,
}

impl Store {
    pub async fn create(&self, name: &str, settings: &Settings) -> Result<Bucket, Status> {
        if *settings != Settings::default() {
            settings.check(self.accounts.dialect().await.map_err(untouched)?)?;
        }
        let bucket = self.buckets.create(name, settings.empty_on_delete).await?;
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

    async fn configure(&self, bucket: &Bucket, settings: &Settings) -> Result<(), Status> {
        if settings.empty_on_delete && !self.buckets.may_be_emptied(bucket).await? {
            return Err(Status::failed_precondition(format!(
                "parameters.{EMPTY_ON_DELETE}: the store has no tags, or the bucket was created without this parameter"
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
        match &self.quotas {
            Some(quotas) if settings.quota != Quota::default() => {
                quotas.set(&bucket.name, &settings.quota).await
            }
            _ => Ok(()),
        }
    }

    /// `parameters` are not checked, so that a misspelt one cannot hold up a deletion.
    pub async fn delete(&self, name: &str, parameters: &Parameters) -> Result<(), Status> {
        let Some(bucket) = self.buckets.find(name).await? else {
            return Ok(());
        };
        // An imported Bucket inherits its class's parameters, so the parameter alone is not enough.
        if parameters
            .get(EMPTY_ON_DELETE)
            .is_some_and(|it| it == "true")
        {
            match self.buckets.may_be_emptied(&bucket).await? {
                true => self.buckets.open(&bucket).await?.empty().await?,
                false => tracing::warn!(
                    bucket = name,
                    "not emptying a bucket that this driver did not create with {EMPTY_ON_DELETE}"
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
        found.ok_or_else(|| Status::not_found(format!("the store has no bucket {name}")))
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
}

/// Not ALREADY_EXISTS, which crashes upstream's sidecar.
fn has_other_scope(account: &str) -> Status {
    Status::failed_precondition(format!(
        "account {account} has a key for another bucket or accessPolicy: revoke it first"
    ))
}

fn is_not_ours(bucket: &str) -> Status {
    Status::already_exists(format!(
        "bucket {bucket} exists, and this driver did not create it"
    ))
}

fn is_not_empty(bucket: &str) -> Status {
    Status::failed_precondition(format!(
        "bucket {bucket} holds objects or versions of objects (BucketNotEmpty)"
    ))
}

/// Nobody else would pick a claim's UID, so an empty bucket of such a name that has no mark is what
/// an interrupted create left.
fn ends_in_uid(name: &str) -> bool {
    const SHAPE: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
    let shape = |c: u8| if c.is_ascii_hexdigit() { b'x' } else { c };
    let start = name.len().saturating_sub(SHAPE.len());
    let end = &name.as_bytes()[start..];
    !end.contains(&b'x') && end.iter().copied().map(shape).eq(SHAPE.iter().copied())
}

/// Marks a bucket as a driver's, with the driver's name as its value.
const OWNER_MARK: &str = "flotilla/driver";
/// Marks a bucket that the driver of this name may empty.
const EMPTY_MARK: &str = "flotilla/empty-on-delete";
