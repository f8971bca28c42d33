//! Ends accounts: old ones after their grace, and all of them when the access is deleted.

use cosi_api::{Bucket, BucketAccess, Meta, Parameters, finalizer, reconcile::Problem};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::{
    Target,
    plan::{Observed, is_of_last_attempt, retiring},
    record::{Progress, Record},
};
use crate::{
    bucket::is_abandoned,
    driver::{Authentication, Cause, Fault},
    ledger::{Ledger, PendingRevoke},
    secret,
    sidecar::Sidecar,
};

/// Holds the access's UID once its accounts are gone. Some drivers fail on a repeat.
const REVOKED: &str = "flotilla/revoked";

impl Sidecar {
    /// Revokes the old accounts that are due, and returns when the next one is.
    pub(super) async fn retire(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
    ) -> Result<Option<Timestamp>, Problem> {
        for revoke in retiring(access, seen) {
            if revoke.due > Timestamp::now() {
                return Ok(Some(revoke.due));
            }
            // A write whose answer was lost may have made it the account in use.
            let mut live = access.clone();
            self.cluster.refresh(&mut live).await?;
            if live.resource_version() != access.resource_version() {
                return Err(Problem::conflict("revoke an old account"));
            }
            self.revoke_pending(&mut seen.bucket, &revoke).await?;
            self.cluster.announce(
                access,
                "AccessRevoked",
                &format!("revoked the old account {}", revoke.account),
            );
        }
        Ok(None)
    }

    /// Revokes one of the ledger's accounts and strikes it out.
    pub async fn revoke_pending(
        &self,
        bucket: &mut Bucket,
        revoke: &PendingRevoke,
    ) -> Result<(), Problem> {
        let parameters = Ledger::of(bucket)
            .parameters
            .remove(&revoke.class)
            .unwrap_or_default();
        if let Err(fault) = self
            .driver
            .revoke(&bucket.status.bucket_id, &revoke.account, &parameters)
            .await
        {
            self.give_up_if_abandoned(Some(bucket), &revoke.account, &fault)?;
        }
        self.edit_ledger(bucket, |_, ledger| {
            ledger.forget(&revoke.uid, &revoke.account)
        })
        .await
    }

    fn give_up_if_abandoned(
        &self,
        bucket: Option<&Bucket>,
        account: &str,
        fault: &Fault,
    ) -> Result<(), Problem> {
        let problem = fault.problem("revoke access").because("FailedRevokeAccess");
        let Some(bucket) = bucket.filter(|bucket| is_abandoned(bucket)) else {
            return Err(problem);
        };
        self.cluster.warn(
            bucket,
            "Abandoned",
            &format!("account {account} may still work: {}", problem.message()),
        );
        Ok(())
    }

    pub(super) async fn remove_access(&self, access: &mut BucketAccess) -> Result<(), Problem> {
        if !access.is_held(finalizer::ACCESS) {
            return Ok(());
        }
        self.cluster.refresh(access).await?;
        let Some(mut target) = self.target(access) else {
            return Ok(());
        };
        let namespace = access.namespace().unwrap_or_default();
        if access.annotation(REVOKED) != Some(access.id()) {
            target.bucket = self.cluster.get("", &target.record.bucket).await?;
            if target
                .bucket
                .as_ref()
                .is_some_and(|bucket| !target.record.fits(bucket, &namespace))
            {
                return Err(Problem::conflict("read the Bucket"));
            }
            self.revoke_all(access, &mut target).await?;
            let uid = access.id().to_owned();
            self.cluster
                .record(access, |access| access.annotate(REVOKED, &uid))
                .await?;
        }
        let secret = self
            .cluster
            .get::<Secret>(&namespace, &target.record.spec.credentials_secret_name)
            .await?;
        if let Some(mut secret) = secret.filter(|secret| secret::belongs_to(secret, access)) {
            self.cluster
                .update(&mut secret, |secret| secret.release(finalizer::SECRET))
                .await?;
            if !secret.is_deleted() {
                self.cluster.delete(&secret).await?;
            }
        }
        self.cluster
            .update(access, |access| access.release(finalizer::ACCESS))
            .await
    }

    async fn revoke_all(&self, access: &BucketAccess, target: &mut Target) -> Result<(), Problem> {
        let Target {
            record,
            bucket,
            class,
            ..
        } = target;
        if bucket
            .as_ref()
            .is_some_and(|bucket| !self.driver.is_named(&bucket.spec.driver_name))
        {
            return Ok(());
        }
        let mut ledger = bucket
            .as_ref()
            .map(Ledger::read)
            .transpose()?
            .unwrap_or_default();
        let (current, request) = (&access.status.account_id, record.request_name(access));
        let mut is_attempt_known = false;
        if let Some(bucket) = bucket {
            for revoke in ledger
                .of_access(access.id())
                .filter(|revoke| revoke.account != *current)
            {
                self.revoke_pending(bucket, revoke).await?;
                is_attempt_known |= revoke.account == request || is_of_last_attempt(revoke, record);
            }
        }
        let of_class = class.as_ref().map(|class| class.parameters.clone());
        let parameters: Parameters = ledger
            .parameters
            .remove(&record.class)
            .or(of_class)
            .unwrap_or_default();
        let unfinished =
            (record.progress == Progress::Open && !is_attempt_known).then_some(&request);
        for account in unfinished
            .into_iter()
            .chain([current])
            .filter(|account| !account.is_empty())
        {
            match self
                .driver
                .revoke(&record.bucket_id, account, &parameters)
                .await
            {
                Ok(()) => self.cluster.announce(
                    access,
                    "AccessRevoked",
                    &format!("revoked account {account}"),
                ),
                // The driver cannot work with a request name or without a bucket, and we have no more.
                Err(fault)
                    if fault.cause == Cause::Rejected
                        && (account != current || record.bucket_id.is_empty()) =>
                {
                    self.warn_of_stray_key(access, account, &fault);
                }
                Err(fault) => self.give_up_if_abandoned(bucket.as_ref(), account, &fault)?,
            }
        }
        // Without a Bucket to check it against, the record's bucket ID is only its owner's word.
        if let Some(bucket) = bucket
            && unfinished.is_some()
            && !is_abandoned(bucket)
            && !Record::is_named_by_request(access)
        {
            let authentication = class
                .as_ref()
                .and_then(|class| Authentication::parse(&class.authentication_type))
                .unwrap_or(Authentication::Key);
            self.revoke_lost_grant(access, record, bucket, authentication, &parameters)
                .await?;
        }
        match bucket {
            Some(bucket)
                if ledger
                    .of_access(access.id())
                    .any(|revoke| revoke.account == *current) =>
            {
                self.edit_ledger(bucket, |_, ledger| ledger.forget(access.id(), current))
                    .await
            }
            _ => Ok(()),
        }
    }
}
