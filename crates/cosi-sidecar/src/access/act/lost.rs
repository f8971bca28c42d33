//! Ends the key of a grant whose answer was lost.
//!
//! Where the driver invents its account IDs, revoking the request name does nothing. But COSI has a
//! repeat of the request lead to the same account, so the repeat's answer tells its ID.

use cosi_api::{Bucket, BucketAccess, Parameters};
use ctrl_common::{Failure, Meta};
use jiff::Timestamp;

use crate::{
    access::plan::Observed,
    bucket::{id_in_store, is_abandoned},
    driver::{Authentication, Cause, Fault, Grant},
    ledger::{Ledger, Record},
    sidecar::Sidecar,
};

impl Sidecar {
    /// Asks the driver for the open request's key, and first ends what an earlier try may have made.
    pub(super) async fn ask(
        &self,
        access: &BucketAccess,
        seen: &mut Observed,
        authentication: Authentication,
        parameters: &Parameters,
        may_exist: bool,
    ) -> Result<Result<Grant, Fault>, Failure> {
        let (bucket_id, name) = (id_in_store(&seen.bucket), seen.record.request_name());
        if may_exist && let Err(fault) = self.driver.revoke(&bucket_id, &name, parameters).await {
            self.warn_of_stray_key(access, &name, &fault);
        }
        let ask = || {
            self.driver
                .grant(&bucket_id, &name, authentication, parameters)
        };
        let account = match ask().await {
            Ok(Grant { account, .. })
                if may_exist && account != name && !self.is_in_use(&seen.record, &account) =>
            {
                account
            }
            answer => return Ok(answer),
        };
        // The revoke above missed this account, which may hold the lost key beside the new one.
        match self.driver.revoke(&bucket_id, &account, parameters).await {
            Ok(()) => {}
            // Waiting would not help or has not, and the access needs its key.
            Err(fault)
                if fault.cause == Cause::Rejected || seen.ledger().has(access.id(), &account) =>
            {
                self.warn_of_stray_key(access, &account, &fault)
            }
            Err(fault) => {
                let record = &seen.record;
                let version = record.open.as_deref().unwrap_or_default();
                self.record_or_revoke(
                    &mut seen.bucket,
                    record,
                    Some(&account),
                    parameters,
                    |ledger| ledger.end_by(record, &account, version, Timestamp::now()),
                )
                .await?;
                return Err(fault.failure("revoke access"));
            }
        }
        Ok(ask().await)
    }

    /// Ends what the open request may have made, or leaves its account to the ledger.
    pub(super) async fn revoke_open_request(
        &self,
        bucket: &mut Bucket,
        record: &mut Record,
    ) -> Result<(), Failure> {
        let Some(version) = record.open.clone() else {
            return Ok(());
        };
        let (ledger, name) = (Ledger::read(bucket)?, record.request_name());
        let parameters = ledger.parameters_of(&version);
        match self
            .driver
            .revoke(&id_in_store(bucket), &name, &parameters)
            .await
        {
            Ok(()) => {}
            // The driver cannot work with a request name, and we have no more.
            Err(fault) if fault.cause == Cause::Rejected => {
                self.warn_of_stray_key(bucket, &name, &fault)
            }
            Err(fault) => self.give_up_if_abandoned(bucket, &name, &fault)?,
        }
        let takes_request_names = record.request_number(&record.account).is_some();
        let learnt = match takes_request_names || is_abandoned(bucket) {
            true => None,
            false => self.learn_account(bucket, record, &parameters).await?,
        };
        let closed = Record {
            open: None,
            ..record.clone()
        };
        self.record_or_revoke(bucket, &closed, learnt.as_deref(), &parameters, |ledger| {
            if let Some(account) = &learnt {
                ledger.end_by(&closed, account, &version, Timestamp::now());
            }
        })
        .await?;
        *record = closed;
        Ok(())
    }

    /// Repeats the open request, whose name has been revoked, for the ID of its account.
    async fn learn_account(
        &self,
        bucket: &Bucket,
        record: &Record,
        parameters: &Parameters,
    ) -> Result<Option<String>, Failure> {
        let (bucket_id, name) = (id_in_store(bucket), record.request_name());
        let class = self.class(&record.spec.class);
        let kind = class
            .as_ref()
            .map_or(&record.authentication, |class| &class.authentication_type);
        let authentication = Authentication::parse(kind).unwrap_or(Authentication::Key);
        let fault = match self
            .driver
            .grant(&bucket_id, &name, authentication, parameters)
            .await
        {
            Ok(grant) => {
                return Ok(Some(grant.account).filter(|account| !self.is_in_use(record, account)));
            }
            Err(fault) if fault.cause == Cause::NotFound => return Ok(None),
            Err(fault) => fault,
        };
        // A driver that fails every grant must not hold up the deletion.
        self.warn_of_stray_key(bucket, &name, &fault);
        if fault.cause != Cause::Unknown {
            return Ok(None);
        }
        match self.driver.revoke(&bucket_id, &name, parameters).await {
            Err(fault) if fault.cause != Cause::Rejected => Err(fault.failure("revoke access")),
            _ => Ok(None),
        }
    }

    /// Writes a record that tells of `account`. Only this process knows that account's ID, so the
    /// account is revoked if the write fails.
    pub(super) async fn record_or_revoke(
        &self,
        bucket: &mut Bucket,
        record: &Record,
        account: Option<&str>,
        parameters: &Parameters,
        change: impl Fn(&mut Ledger),
    ) -> Result<(), Failure> {
        let written = self.write_record(bucket, record, change).await;
        if written.is_err()
            && let Some(account) = account
            && let Err(fault) = self
                .driver
                .revoke(&id_in_store(bucket), account, parameters)
                .await
        {
            self.warn_of_stray_key(bucket, account, &fault);
        }
        written
    }

    /// A driver may hand out one account for every name. Revoking it would end the keys in use.
    pub(super) fn is_in_use(&self, record: &Record, account: &str) -> bool {
        let is_other = |access: &BucketAccess| {
            access.status.account_id == account && access.id() != record.uid
        };
        // Another driver's account may have the same ID.
        record.account == account
            || self
                .accesses
                .filter(is_other)
                .iter()
                .any(|(_, other)| self.is_ours(other))
    }

    pub(super) fn warn_of_stray_key(
        &self,
        object: &impl ctrl_common::Object,
        account: &str,
        fault: &Fault,
    ) {
        let cause = fault.failure("revoke it").to_string();
        self.events.warn(
            object,
            "PossibleStrayKey",
            &format!("account {account} may still work: {cause}"),
        );
    }
}
