//! Ends the key of a grant whose answer was lost, where the driver invents its account IDs.
//!
//! Revoking the request name does nothing there. But COSI has a repeat of the request lead to the
//! same account, so the repeat's answer tells its ID.

use cosi_api::{Bucket, BucketAccess, Meta, Parameters, reconcile::Problem};
use jiff::Timestamp;
use kube::ResourceExt;

use super::Record;
use crate::{
    driver::{Authentication, Cause, Fault, Grant},
    ledger::PendingRevoke,
    sidecar::Sidecar,
};

impl Sidecar {
    /// A driver may hand out one account for every name. Revoking it would end the keys in use.
    pub(super) fn is_in_use(&self, access: &BucketAccess, account: &str) -> bool {
        let uses_it = |access: &BucketAccess| access.status.account_id == account;
        // Another driver's account may have the same ID.
        let others = self.accesses.mirror.filter(uses_it);
        uses_it(access) || others.iter().any(|other| self.target(other).is_some())
    }

    /// Notes an account that only this process knows of, and whose revoke has failed.
    pub(super) async fn leave_to_ledger(
        &self,
        access: &BucketAccess,
        record: &Record,
        bucket: &mut Bucket,
        account: &str,
        fault: &Fault,
    ) -> Problem {
        let entry = PendingRevoke {
            access: access.name_any(),
            uid: access.id().into(),
            account: account.into(),
            class: record.class.clone(),
            due: Timestamp::now(),
            attempt: record.attempt.clone(),
        };
        let noted = self.edit_ledger(bucket, |_, ledger| ledger.add(entry.clone()));
        if noted.await.is_err() {
            self.warn_of_stray_key(access, account, fault);
        }
        fault.problem("revoke access")
    }

    /// For a deleted access, once its request name has been revoked.
    pub(super) async fn revoke_lost_grant(
        &self,
        access: &BucketAccess,
        record: &Record,
        bucket: &mut Bucket,
        authentication: Authentication,
        parameters: &Parameters,
    ) -> Result<(), Problem> {
        let name = record.request_name(access);
        let repeat = self
            .driver
            .grant(&record.bucket_id, &name, authentication, parameters);
        match repeat.await {
            Ok(grant) if self.is_in_use(access, &grant.account) => Ok(()),
            Ok(Grant { account, .. }) => {
                match self
                    .driver
                    .revoke(&record.bucket_id, &account, parameters)
                    .await
                {
                    Ok(()) => Ok(()),
                    Err(fault) => Err(self
                        .leave_to_ledger(access, record, bucket, &account, &fault)
                        .await),
                }
            }
            Err(fault) if fault.cause == Cause::NotFound => Ok(()),
            // A driver that fails every grant must not hold up the deletion.
            Err(fault) => {
                self.warn_of_stray_key(access, &name, &fault);
                if fault.cause != Cause::Unknown {
                    return Ok(());
                }
                match self
                    .driver
                    .revoke(&record.bucket_id, &name, parameters)
                    .await
                {
                    Err(fault) if fault.cause != Cause::Rejected => {
                        Err(fault.problem("revoke access"))
                    }
                    _ => Ok(()),
                }
            }
        }
    }
}
