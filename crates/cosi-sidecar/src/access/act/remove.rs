//! Cleans up after a BucketAccess that is deleted: its accounts, its Secret, then its finalizer.
//!
//! Its record stays until the access has gone, and the Bucket then drops it.

use cosi_api::{Bucket, BucketAccess, finalizer};
use ctrl_common::{Failure, Key, Meta};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::{access::adopt, driver::Cause, ledger::Record, secret, sidecar::Sidecar};

impl Sidecar {
    /// It does not matter whether the access still has our finalizer: a tenant can remove that,
    /// and hold the access with one of its own.
    pub async fn remove_access(&self, access: &mut BucketAccess) -> Result<(), Failure> {
        let name = self.bucket_of(access).map(|bucket| bucket.name_any());
        let bucket = self
            .cluster
            .get::<Bucket>(&Key::global(&name.unwrap_or_default()))
            .await?;
        let record = match bucket.filter(|bucket| self.driver.is_named(&bucket.spec.driver_name)) {
            Some(bucket) => self.revoke_recorded(access, bucket).await?,
            None => self.revoke_without_bucket(access).await?,
        };
        self.remove_secret(&record.namespace, &record.spec.secret, &record.uid)
            .await?;
        // An access that lingers would have the account in its status revoked again once its record is gone.
        if access
            .finalizers()
            .iter()
            .any(|other| other != finalizer::ACCESS)
        {
            self.cluster
                .update_status(access, |access| access.status = Default::default())
                .await?;
        }
        self.cluster
            .update(access, |access| access.remove_finalizer(finalizer::ACCESS))
            .await
    }

    async fn revoke_recorded(
        &self,
        access: &mut BucketAccess,
        mut bucket: Bucket,
    ) -> Result<Record, Failure> {
        // The cached access may be one that has gone and whose record was dropped.
        if Record::read(&bucket, access.id())?.is_none() {
            self.cluster.refresh(access).await?;
        }
        let Some(mut record) = self.record_or_adopt(access, &mut bucket).await? else {
            return Ok(Record::new(access));
        };
        let account = record.account.clone();
        self.revoke_all(&mut bucket, &mut record).await?;
        if !account.is_empty() {
            self.events.announce(
                access,
                "AccessRevoked",
                &format!("revoked account {account}"),
            );
        }
        Ok(record)
    }

    /// An admin has removed the Bucket by force, and the records with it. The status still names an account.
    pub async fn revoke_without_bucket(
        &self,
        access: &mut BucketAccess,
    ) -> Result<Record, Failure> {
        self.cluster.refresh(access).await?;
        let (record, account) = (Record::new(access), &access.status.account_id);
        // The driver's name comes from an annotation here, which the tenant can edit, and two drivers may use the same ID.
        let is_released = access.is_deleted() && !access.has_finalizer(finalizer::ACCESS);
        if account.is_empty() || is_released || self.is_in_use(&record, account) {
            return Ok(record);
        }
        let bucket_id = access.annotation(adopt::BUCKET_ID).unwrap_or_default();
        let class = self.class(&record.spec.class).unwrap_or_default();
        match self
            .driver
            .revoke(bucket_id, account, &class.parameters)
            .await
        {
            Ok(()) => self.events.announce(
                access,
                "AccessRevoked",
                &format!("revoked account {account}"),
            ),
            // The driver cannot work without a bucket, and we have no more.
            Err(fault) if fault.cause == Cause::Rejected && bucket_id.is_empty() => {
                self.warn_of_stray_key(access, account, &fault)
            }
            Err(fault) => return Err(fault.failure("revoke access")),
        }
        self.cluster
            .update_status(access, |access| access.status = Default::default())
            .await?;
        Ok(record)
    }

    /// Deletes a Secret if it is that of the access with this UID.
    pub async fn remove_secret(
        &self,
        namespace: &str,
        name: &str,
        uid: &str,
    ) -> Result<(), Failure> {
        let secret = self
            .cluster
            .get::<Secret>(&Key::new(namespace, name))
            .await?;
        let Some(mut secret) = secret.filter(|secret| secret::belongs_to(secret, uid)) else {
            return Ok(());
        };
        self.cluster
            .update(&mut secret, |secret| {
                secret.remove_finalizer(finalizer::SECRET)
            })
            .await?;
        if secret.is_deleted() {
            return Ok(());
        }
        self.cluster.delete(&secret).await
    }
}
