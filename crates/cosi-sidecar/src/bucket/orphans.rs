//! Ends the accounts of accesses that have gone, however they went and whoever was watching.

use std::collections::BTreeMap;

use cosi_api::{Bucket, BucketAccess, Meta, reconcile::Problem};
use kube::ResourceExt;

use crate::{
    ledger::{Ledger, Record},
    sidecar::Sidecar,
};

impl Sidecar {
    /// One that fails does not hold up the others.
    pub(super) async fn remove_orphans(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        let mut outcome = Ok(());
        for record in records(bucket)? {
            outcome = outcome.and(match record {
                Ok(record) => self.remove_if_orphan(bucket, record).await,
                Err(damaged) => Err(damaged),
            });
        }
        outcome.map_err(|problem| problem.because("FailedRevokeAccess"))
    }

    async fn remove_if_orphan(&self, bucket: &mut Bucket, record: Record) -> Result<(), Problem> {
        let is_owner = |access: &BucketAccess| access.id() == record.uid;
        let chosen = self.recorded_bucket(&record.uid);
        let is_second = chosen.is_some_and(|chosen| chosen.name_any() != bucket.name_any());
        let ends_anyway = is_second || bucket.is_deleted();
        let cached = self.accesses.mirror.get(&record.namespace, &record.name);
        if !ends_anyway && cached.is_some_and(|access| is_owner(&access)) {
            return Ok(());
        }
        // A grant may still be under way for an access that has just gone.
        let _turn = self.access_turns.lock(&record.uid).await;
        let live = self.cluster.get(&record.namespace, &record.name).await?;
        if !ends_anyway && live.as_ref().is_some_and(is_owner) {
            return Ok(());
        }
        self.cluster.refresh(bucket).await?;
        let mut record = Record::read(bucket, &record.uid)?.unwrap_or(Record {
            account: String::new(),
            open: None,
            ..record
        });
        let account = record.account.clone();
        self.revoke_all(bucket, &mut record).await?;
        if !account.is_empty() {
            let note = format!("revoked account {account} of BucketAccess {}", record.key());
            self.cluster.announce(bucket, "AccessRevoked", &note);
        }
        if !is_second {
            self.remove_secret(&record).await?;
        }
        self.edit_ledger(bucket, |bucket, _| Record::remove(bucket, &record.uid))
            .await
    }
}

/// Every access that the Bucket knows. Version 1 of the ledger has old accounts without a record.
fn records(bucket: &Bucket) -> Result<Vec<Result<Record, Problem>>, Problem> {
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
