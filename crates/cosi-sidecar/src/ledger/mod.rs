//! Every account that may exist, and what it was granted with. It lives on the Bucket, which only
//! admins can write, because a tenant can edit or remove its BucketAccess and its Secret.

mod record;

use std::collections::BTreeMap;

use cosi_api::{Bucket, BucketAccessClass, Parameters, finalizer};
use ctrl_common::{Failure, Meta};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

pub use self::record::{GrantedSpec, Record};
use crate::sidecar::Sidecar;

const REVOKES: &str = "flotilla/pending-revokes";
const PARAMETERS: &str = "flotilla/grant-parameters";

/// An object's annotations hold 256 KiB. Past this size a Bucket takes no new access, so that
/// those that it has can still rotate.
const FULL_FOR_ACCESSES: usize = 208 << 10;
/// Past this size a replaced key gets no grace, so that its entry leaves again at once.
const FULL_FOR_OLD_KEYS: usize = 248 << 10;

/// An account that ends at a set time: usually one that was rotated out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PendingRevoke {
    pub access: String,
    pub uid: String,
    pub account: String,
    /// A key of [`Ledger::parameters`].
    pub class: String,
    pub due: Timestamp,
    /// In version 1 of the records, this marks an account on its way into a Secret.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub attempt: String,
}

/// The parts of a Bucket's ledger that its accesses share. Each also has a [`Record`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ledger {
    pub revokes: Vec<PendingRevoke>,
    /// What was sent with grants, by [`class_version`]. The class may change or go before the revoke.
    pub parameters: BTreeMap<String, Parameters>,
}

pub fn class_version(class: &BucketAccessClass) -> String {
    format!(
        "{}/{}",
        class.id(),
        class.metadata.generation.unwrap_or_default()
    )
}

fn size(bucket: &Bucket) -> usize {
    let annotations = bucket.annotations().iter();
    annotations
        .map(|(key, value)| key.len() + value.len())
        .sum()
}

pub fn ensure_room_for_access(bucket: &Bucket) -> Result<(), Failure> {
    if size(bucket) < FULL_FOR_ACCESSES {
        return Ok(());
    }
    let full = format!(
        "its Bucket has no room for more than the {} accesses that it has",
        Record::uids(bucket).count()
    );
    Err(Failure::retry("record the access", full))
}

pub fn has_room_for_old_key(bucket: &Bucket) -> bool {
    size(bucket) < FULL_FOR_OLD_KEYS
}

/// Fails if the annotation is damaged: writing over it would forget live accounts.
fn read_annotation<T: DeserializeOwned>(bucket: &Bucket, key: &str) -> Result<Option<T>, Failure> {
    let parsed = bucket.annotation(key).map(serde_json::from_str).transpose();
    parsed.map_err(|error| {
        let damaged = format!("{key} is damaged on Bucket {}: {error}", bucket.name_any());
        Failure::retry("read the records", damaged)
    })
}

impl Ledger {
    pub fn read(bucket: &Bucket) -> Result<Self, Failure> {
        Ok(Self {
            revokes: read_annotation(bucket, REVOKES)?.unwrap_or_default(),
            parameters: read_annotation(bucket, PARAMETERS)?.unwrap_or_default(),
        })
    }

    fn write(&self, bucket: &mut Bucket) {
        fn json(value: &impl Serialize, is_empty: bool) -> String {
            if is_empty {
                String::new()
            } else {
                serde_json::to_string(value).unwrap_or_default()
            }
        }
        bucket.annotate(REVOKES, &json(&self.revokes, self.revokes.is_empty()));
        bucket.annotate(
            PARAMETERS,
            &json(&self.parameters, self.parameters.is_empty()),
        );
    }

    /// Soonest first.
    pub fn of_access(&self, uid: &str) -> Vec<PendingRevoke> {
        let own = self.revokes.iter().filter(|revoke| revoke.uid == uid);
        let mut own: Vec<_> = own.cloned().collect();
        own.sort_by_key(|revoke| revoke.due);
        own
    }

    pub fn has(&self, uid: &str, account: &str) -> bool {
        let mut revokes = self.revokes.iter();
        revokes.any(|revoke| revoke.uid == uid && revoke.account == account)
    }

    pub fn parameters_of(&self, version: &str) -> Parameters {
        self.parameters.get(version).cloned().unwrap_or_default()
    }

    pub fn forget(&mut self, uid: &str, account: &str) {
        self.revokes
            .retain(|revoke| revoke.uid != uid || revoke.account != account);
    }

    /// Has the old accounts of an access end at `due` at the latest.
    pub fn end_old_by(&mut self, uid: &str, due: Timestamp) {
        for revoke in self.revokes.iter_mut().filter(|revoke| revoke.uid == uid) {
            revoke.due = revoke.due.min(due);
        }
    }

    /// Likewise, and the record's own account too. No old key outlives the one that replaced it.
    pub fn end_all_by(&mut self, record: &Record, due: Timestamp) {
        if !record.account.is_empty() {
            self.end_by(record, &record.account, &record.parameters, due);
        }
        self.end_old_by(&record.uid, due);
    }

    /// Has an account of an access end at `due`, unless it ends sooner already.
    pub fn end_by(&mut self, record: &Record, account: &str, parameters: &str, due: Timestamp) {
        let mut revokes = self.revokes.iter_mut();
        match revokes.find(|revoke| revoke.uid == record.uid && revoke.account == account) {
            Some(revoke) => revoke.due = revoke.due.min(due),
            None => self.revokes.push(PendingRevoke {
                access: record.name.clone(),
                uid: record.uid.clone(),
                account: account.into(),
                class: parameters.into(),
                due,
                attempt: String::new(),
            }),
        }
    }
}

/// Applies an edit to a Bucket and its ledger.
pub fn edit(
    bucket: &mut Bucket,
    edit: impl FnOnce(&mut Bucket, &mut Ledger),
) -> Result<(), Failure> {
    let mut ledger = Ledger::read(bucket)?;
    edit(bucket, &mut ledger);
    ledger.write(bucket);
    if Record::uids(bucket).next().is_some() {
        bucket.add_finalizer(finalizer::BUCKET_IN_USE);
    }
    Ok(())
}

impl Sidecar {
    /// Edits the newest version of a Bucket and its ledger, and leaves the result in `bucket`.
    pub async fn edit_ledger(
        &self,
        bucket: &mut Bucket,
        change: impl Fn(&mut Bucket, &mut Ledger),
    ) -> Result<(), Failure> {
        let _lock = self.bucket_locks.lock(&bucket.name_any()).await;
        // The first try saves a read: the server refuses the write if this copy is stale.
        let mut tries = 0;
        loop {
            let mut edited = bucket.clone();
            edit(&mut edited, &change)?;
            if tries > 0 || edited != *bucket {
                let written = self.cluster.update(bucket, |bucket| *bucket = edited).await;
                if written.is_ok() || tries == 3 {
                    return written;
                }
            }
            tries += 1;
            self.cluster.refresh(bucket).await?;
        }
    }

    /// Stores a record together with a change to the ledger. The caller holds the access's lock, but
    /// that excludes no other replica: the write fails if the record has changed since `bucket` was read.
    pub async fn write_record(
        &self,
        bucket: &mut Bucket,
        record: &Record,
        change: impl Fn(&mut Ledger),
    ) -> Result<(), Failure> {
        let before = Record::read(bucket, &record.uid)?;
        let is_foreign = |bucket: &Bucket| {
            let stored = Record::read(bucket, &record.uid).ok().flatten();
            stored.is_some_and(|stored| stored != *record && Some(stored) != before)
        };
        self.edit_ledger(bucket, |bucket, ledger| {
            if is_foreign(bucket) {
                return;
            }
            change(ledger);
            let is_needed = record.granted_at.is_some()
                || record.open.is_some()
                || !ledger.of_access(&record.uid).is_empty();
            match is_needed {
                true => record.write(bucket),
                // After a first request that came to nothing, the tenant may still correct the spec.
                false => Record::remove(bucket, &record.uid),
            }
        })
        .await?;
        match is_foreign(bucket) {
            true => Err(Failure::conflict("record the access")),
            false => Ok(()),
        }
    }
}
