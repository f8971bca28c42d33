//! Ends accounts: each on its time, or all of an access's at once.

use cosi_api::{Bucket, BucketAccess};
use ctrl_common::{Failure, Meta};
use jiff::Timestamp;

use crate::{
    access::plan::{Observed, deadline, latest_end},
    bucket::{id_in_store, is_abandoned},
    driver::Fault,
    ledger::{Ledger, Record, has_room_for_old_key},
    sidecar::Sidecar,
};

impl Sidecar {
    /// Revokes the accounts that are due, and returns when the next one is. `obstacle` is what
    /// kept the access from being brought up to date.
    pub(super) async fn retire(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
        obstacle: Option<&Failure>,
    ) -> Result<Option<Timestamp>, Failure> {
        if let Some(failure) = obstacle {
            let presence = self.driver.ensure_present();
            // A write whose answer was lost may have changed which account is in use.
            self.cluster.refresh(&mut seen.bucket).await?;
            let Some(record) = Record::read(&seen.bucket, access.id())? else {
                return Ok(None);
            };
            seen.record = record;
            if let Some(due) = deadline(access, seen, failure, Timestamp::now()) {
                self.end_unreplaced(access, seen, due).await?;
            }
            // Once the driver is back, the new key gets its try before the old one is revoked.
            presence?;
        }
        let latest = latest_end(access, seen, Timestamp::now());
        if seen
            .ledger()
            .of_access(access.id())
            .iter()
            .any(|revoke| revoke.due > latest)
        {
            let shorten = |ledger: &mut Ledger| ledger.end_old_by(access.id(), latest);
            self.write_record(&mut seen.bucket, &seen.record, shorten)
                .await?;
        }
        let (due, later): (Vec<_>, _) = (seen.ledger().of_access(access.id()).into_iter())
            .partition(|revoke| revoke.due <= Timestamp::now());
        for revoke in &due {
            let (bucket, record) = (&mut seen.bucket, &mut seen.record);
            self.revoke(bucket, record, &revoke.account, &revoke.class)
                .await?;
            self.events.announce(
                access,
                "AccessRevoked",
                &format!("revoked the old account {}", revoke.account),
            );
        }
        // This comes last, because a tenant can make it fail.
        if due
            .iter()
            .any(|revoke| revoke.account == access.status.account_id)
        {
            self.set_status(access, seen, "").await?;
        }
        Ok(later.first().map(|revoke| revoke.due))
    }

    async fn end_unreplaced(
        &self,
        access: &BucketAccess,
        seen: &mut Observed,
        due: Timestamp,
    ) -> Result<(), Failure> {
        // A Bucket that a tenant has filled may take no further entry.
        if !has_room_for_old_key(&seen.bucket) {
            return self.revoke_all(&mut seen.bucket, &mut seen.record).await;
        }
        let (before, record) = (seen.ledger(), &seen.record);
        let end = |ledger: &mut Ledger| ledger.end_all_by(record, due);
        self.write_record(&mut seen.bucket, record, end).await?;
        if seen.ledger().of_access(access.id()) != before.of_access(access.id()) {
            let warning = format!(
                "account {} is due for rotation and cannot be replaced: it ends at {due:.0} all the same",
                record.account
            );
            self.events.warn(access, "RotationBlocked", &warning);
        }
        Ok(())
    }

    /// Revokes every account that an access may have. The caller holds the access's lock.
    pub async fn revoke_all(
        &self,
        bucket: &mut Bucket,
        record: &mut Record,
    ) -> Result<(), Failure> {
        // One account that cannot be revoked must not keep the others alive.
        let mut outcome = self.revoke_open_request(bucket, record).await;
        let mut ledger = Ledger::read(bucket)?;
        ledger.end_all_by(record, Timestamp::MIN);
        for revoke in ledger.of_access(&record.uid) {
            outcome = outcome.and(
                self.revoke(bucket, record, &revoke.account, &revoke.class)
                    .await,
            );
        }
        outcome
    }

    /// Revokes one account and removes it from the ledger, because some drivers fail on a repeat.
    async fn revoke(
        &self,
        bucket: &mut Bucket,
        record: &mut Record,
        account: &str,
        version: &str,
    ) -> Result<(), Failure> {
        let parameters = Ledger::read(bucket)?.parameters_of(version);
        if let Err(fault) = self
            .driver
            .revoke(&id_in_store(bucket), account, &parameters)
            .await
        {
            self.give_up_if_abandoned(bucket, account, &fault)?;
        }
        if record.account == account {
            record.account.clear();
        }
        self.write_record(bucket, record, |ledger| ledger.forget(&record.uid, account))
            .await
    }

    pub(super) fn give_up_if_abandoned(
        &self,
        bucket: &Bucket,
        account: &str,
        fault: &Fault,
    ) -> Result<(), Failure> {
        let failure = fault.failure("revoke access").because("FailedRevokeAccess");
        if !is_abandoned(bucket) {
            return Err(failure);
        }
        self.events.warn(
            bucket,
            "Abandoned",
            &format!("account {account} may still work: {failure}"),
        );
        Ok(())
    }
}
