//! Ends the accounts of accesses that have gone, however they went and whoever was watching.

use std::collections::BTreeMap;

use cosi_api::{Bucket, BucketAccess, finalizer};
use ctrl_common::{Failure, Key, Meta};
use kube::ResourceExt;

use crate::{
    ledger::{Ledger, Record},
    sidecar::Sidecar,
};

impl Sidecar {
    /// One that fails does not hold up the others.
    pub(super) async fn remove_orphans(&self, bucket: &mut Bucket) -> Result<(), Failure> {
        let mut outcome = Ok(());
        for record in records(bucket)? {
            outcome = outcome.and(match record {
                Ok(record) => self.remove_if_orphan(bucket, record).await,
                Err(damaged) => Err(damaged),
            });
        }
        outcome.map_err(|failure| failure.because("FailedRevokeAccess"))
    }

    async fn remove_if_orphan(&self, bucket: &mut Bucket, record: Record) -> Result<(), Failure> {
        let is_owner = |access: &BucketAccess| access.id() == record.uid;
        let first = self.recorded_bucket(&record.uid);
        let first = first.filter(|first| first.name_any() != bucket.name_any());
        let ends_anyway = first.is_some() || bucket.is_deleted();
        let cached = self
            .accesses
            .get(&Key::new(&record.namespace, &record.name));
        if !ends_anyway && cached.is_some_and(|access| is_owner(&access)) {
            return Ok(());
        }
        // A grant may still be under way for an access that has just gone.
        let _lock = self.access_locks.lock(&record.uid).await;
        let live = self
            .cluster
            .get(&Key::new(&record.namespace, &record.name))
            .await?;
        let live = live.filter(is_owner);
        if !ends_anyway && live.is_some() {
            return Ok(());
        }
        self.cluster.refresh(bucket).await?;
        let mut record = Record::read(bucket, &record.uid)?.unwrap_or(Record {
            account: String::new(),
            open: None,
            ..record
        });
        if let Some(first) = &first {
            self.leave_shared_accounts(bucket, &mut record, first)
                .await?;
        }
        let account = record.account.clone();
        self.revoke_all(bucket, &mut record).await?;
        if !account.is_empty() {
            let note = format!("revoked account {account} of BucketAccess {}", record.key());
            self.events.announce(bucket, "AccessRevoked", &note);
        }
        match first {
            Some(_) => {}
            // Without its record, the access would have the account in its status revoked again.
            None if live.is_some_and(|access| access.has_finalizer(finalizer::ACCESS)) => {
                return Ok(());
            }
            None => {
                self.remove_secret(&record.namespace, &record.spec.secret, &record.uid)
                    .await?
            }
        }
        let ended = Record {
            granted_at: None,
            ..record
        };
        self.write_record(bucket, &ended, |_| {}).await
    }

    /// A copy of a Bucket has the same records, and must not end the keys that are in use.
    async fn leave_shared_accounts(
        &self,
        bucket: &mut Bucket,
        record: &mut Record,
        first: &Bucket,
    ) -> Result<(), Failure> {
        let (theirs, ledger) = (
            Record::read(first, &record.uid)?.unwrap_or_default(),
            Ledger::read(first)?,
        );
        let is_shared =
            |account: &str| account == theirs.account || ledger.has(&theirs.uid, account);
        if is_shared(&record.account) {
            (record.account, record.open) = (String::new(), None);
        }
        self.write_record(bucket, record, |own| {
            own.revokes
                .retain(|revoke| revoke.uid != record.uid || !is_shared(&revoke.account))
        })
        .await
    }
}

/// Every access that the Bucket knows. Version 1 of the ledger has old accounts without a record.
fn records(bucket: &Bucket) -> Result<Vec<Result<Record, Failure>>, Failure> {
    let mut records = BTreeMap::new();
    for revoke in Ledger::read(bucket)?.revokes {
        let record = Record {
            uid: revoke.uid.clone(),
            namespace: bucket.claim()[0].into(),
            name: revoke.access,
            ..Record::default()
        };
        records.insert(revoke.uid, Ok(record));
    }
    for uid in Record::uids(bucket) {
        records.extend(
            Record::read(bucket, uid)
                .transpose()
                .map(|read| (uid.to_owned(), read)),
        );
    }
    Ok(records.into_values().collect())
}
