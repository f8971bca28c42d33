//! What a live BucketAccess needs next.
//!
//! The record and the class decide when a key ends. What a tenant can edit can only bring that forward.

use std::time::Duration;

use cosi_api::{Bucket, BucketAccess, BucketAccessClass, finalizer};
use ctrl_common::{Failure, Meta};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::options::Options;
use crate::{
    ledger::{GrantedSpec, Ledger, Record},
    secret::{self, Stamp},
};

/// Everything about an access that a decision rests on.
#[derive(Clone)]
pub struct Observed {
    pub record: Record,
    pub bucket: Bucket,
    /// Whether the claim that the access was granted on exists and still has this Bucket.
    pub is_claimed: bool,
    /// The recorded class, unless that is gone.
    pub class: Option<BucketAccessClass>,
    pub secret: Option<Secret>,
    /// The UID of an access that has gone and left that Secret, as after a restore from a backup.
    pub secret_left_by: Option<String>,
}

impl Observed {
    /// The class, unless it has moved on to another driver since the grant. Its parameters, its CA
    /// and its templates are then meant for another store, and only its rotations still apply.
    pub fn class_of_store(&self) -> Option<&BucketAccessClass> {
        let driver = &self.bucket.spec.driver_name;
        self.class.as_ref().filter(|class| {
            self.record.granted_at.is_none() || class.driver_name.eq_ignore_ascii_case(driver)
        })
    }

    /// The class that decides the Secret's further keys. One that is in doubt must not change them.
    pub fn class_of_secret(&self) -> Option<&BucketAccessClass> {
        self.class_of_store()
            .filter(|_| !self.record.is_unconfirmed)
    }

    pub fn options(&self, access: &BucketAccess) -> Options {
        let mut options = Options::read(access, self.class.as_ref());
        options.extras = options.extras.filter(|_| self.class_of_secret().is_some());
        options
    }

    /// A damaged ledger is reported when the access is observed, and by every write.
    pub fn ledger(&self) -> Ledger {
        Ledger::read(&self.bucket).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    /// The access has no key.
    First,
    /// The last request did not reach the Secret.
    Unfinished,
    Lost,
    Asked,
    Aged,
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    /// Nothing is to write. A bad template is reported, and holds nothing up.
    Keep(Option<Failure>),
    Refuse(Failure),
    Grant(Why),
    /// The claim is gone: end every key.
    Suspend,
    /// The status has to name this account, or none.
    SetStatus(String),
    /// Delete the Secret, which the access with this UID left behind.
    Discard(String),
    /// The Secret is being deleted: make it again with the same data.
    Restore(Box<Secret>),
    /// Bring the Secret's other keys and its metadata up to date.
    Rewrite {
        read: Box<Secret>,
        wanted: Box<Secret>,
    },
    /// Take back the grace of zero that came with the last rotation.
    RestoreGrace,
    /// Store this record, which differs in no account.
    Note(Box<Record>),
}

pub fn plan(access: &BucketAccess, seen: &Observed, driver: &str, now: Timestamp) -> Plan {
    let (record, status, ledger) = (&seen.record, &access.status, seen.ledger());
    let has_keys = !record.account.is_empty()
        || record.open.is_some()
        || !ledger.of_access(&record.uid).is_empty();
    if !seen.is_claimed && has_keys {
        return Plan::Suspend;
    }
    let contents = seen.secret.as_ref().and_then(|secret| {
        let contents = secret::contents(secret).filter(|_| holds_account(access, record, secret));
        Some((
            secret,
            contents.filter(|_| secret::belongs_to(secret, &record.uid))?,
        ))
    });
    if contents.is_some() && (status.account_id != record.account || !status.access_granted) {
        return Plan::SetStatus(record.account.clone());
    }
    let is_revoked =
        status.account_id != record.account && !ledger.has(&record.uid, &status.account_id);
    if is_revoked && !status.account_id.is_empty() {
        return Plan::SetStatus(String::new());
    }
    if !seen.is_claimed {
        return Plan::Refuse(waiting_for_bucket(&record.spec.claim));
    }
    if record.is_unconfirmed && record.spec.gives_same_rights(&access.spec) {
        return Plan::Note(Box::new(Record {
            is_unconfirmed: false,
            ..record.clone()
        }));
    }
    if let Some(uid) = &seen.secret_left_by {
        return Plan::Discard(uid.clone());
    }
    if let Some(plan) = seen
        .secret
        .as_ref()
        .and_then(|secret| unusable(secret, record))
    {
        return plan;
    }
    let (secret, mut spec) = match contents {
        _ if record.open.is_some() => return Plan::Grant(Why::Unfinished),
        _ if record.account.is_empty() => return Plan::Grant(Why::First),
        None if status.account_id != record.account => return Plan::Grant(Why::Unfinished),
        None => return Plan::Grant(Why::Lost),
        Some(contents) => contents,
    };
    if let Some(why) = due_rotation(access, seen, now) {
        return Plan::Grant(why);
    }
    let options = seen.options(access);
    if record.restores_grace && options.own_grace == Some(Duration::ZERO) {
        return Plan::RestoreGrace;
    }
    if record.restores_grace || record.grace != options.own_grace_text {
        return Plan::Note(Box::new(Record {
            grace: options.own_grace_text,
            restores_grace: false,
            ..record.clone()
        }));
    }
    if let Some(name) = seen.bucket.annotation(secret::BUCKET_NAME) {
        spec.bucket_name = name.into();
    }
    let mut wanted = secret.clone();
    secret::render(&mut wanted, access, driver, spec, options.extras.as_ref());
    let bad_template = secret::render_templates(&mut wanted, access, seen.class_of_secret());
    if wanted != *secret {
        return Plan::Rewrite {
            read: secret.clone().into(),
            wanted: wanted.into(),
        };
    }
    let unconfirmed = record.is_unconfirmed.then(|| unconfirmed(record));
    unconfirmed
        .or(options.failure)
        .map_or(Plan::Keep(bad_template), Plan::Refuse)
}

/// What to do about a Secret that cannot take a key as it is.
fn unusable(secret: &Secret, record: &Record) -> Option<Plan> {
    if !secret::belongs_to(secret, &record.uid) {
        let taken = format!(
            "Secret {} exists and does not belong to this BucketAccess",
            record.spec.secret
        );
        // Other people's Secrets are not watched.
        return Some(Plan::Refuse(Failure::retry("write the credentials", taken)));
    }
    let mut finalizers = secret.finalizers().iter();
    let other = finalizers.find(|other| *other != finalizer::SECRET);
    secret.is_deleted().then(|| match other {
        Some(other) => Plan::Refuse(Failure::wait(format_args!(
            "finalizer {other} to leave the deleted Secret"
        ))),
        None => Plan::Restore(secret.clone().into()),
    })
}

/// Whether a Secret is from the record's last grant, and not an older one that was put back.
fn holds_account(access: &BucketAccess, record: &Record, secret: &Secret) -> bool {
    let stamp = Stamp::of(secret);
    let is_from_it = match stamp.granted_at {
        // Upstream's Secrets have no stamp.
        None => access.status.account_id == record.account,
        Some(_) => stamp.granted_at == record.granted_at && stamp.account == record.account,
    };
    is_from_it && !record.account.is_empty()
}

pub fn waiting_for_bucket(claim: &str) -> Failure {
    Failure::wait(format_args!(
        "BucketClaim {claim} to exist and its bucket to be ready"
    ))
    .because("WaitingForBucket")
}

pub fn unconfirmed(record: &Record) -> Failure {
    let GrantedSpec { claim, class, .. } = &record.spec;
    Failure::stall(
        "spec",
        format_args!(
            "differs from what was granted (BucketClaim {claim}, BucketAccessClass {class}), so the key cannot be renewed: undo the edit, or make a new BucketAccess"
        ),
    )
}

/// When the account in use is rotated for its age.
pub fn rotate_at(access: &BucketAccess, seen: &Observed) -> Option<Timestamp> {
    let granted_at = seen.record.granted_at?;
    let every = seen.options(access).every?;
    (!seen.record.account.is_empty()).then(|| later(granted_at, every))
}

/// Why the account in use has to be replaced now, whatever state its Secret is in.
pub fn due_rotation(access: &BucketAccess, seen: &Observed, now: Timestamp) -> Option<Why> {
    let record = &seen.record;
    if record.account.is_empty() {
        return None;
    }
    if seen.options(access).asked(&record.rotated_for) != [false; 2] {
        return Some(Why::Asked);
    }
    let has_end = seen.ledger().has(&record.uid, &record.account);
    (has_end || rotate_at(access, seen).is_some_and(|at| at <= now)).then_some(Why::Aged)
}

/// When the account in use ends although `failure` keeps it from being replaced.
///
/// A tenant must not keep a key by blocking its rotation. Where the driver or the class is at fault,
/// the application keeps its key, unless someone asked to end that at once.
pub fn deadline(
    access: &BucketAccess,
    seen: &Observed,
    failure: &Failure,
    now: Timestamp,
) -> Option<Timestamp> {
    let (why, grace) = (due_rotation(access, seen, now)?, seen.options(access).grace);
    let is_urgent = why == Why::Asked && grace.is_zero();
    (is_urgent || !failure.is_for_admin()).then(|| later(now, grace))
}

/// No old key may end later than this, whatever its grace was when it was replaced.
pub fn latest_end(access: &BucketAccess, seen: &Observed, now: Timestamp) -> Timestamp {
    let grace = seen.options(access).longest_grace;
    grace.map_or(Timestamp::MAX, |grace| later(now, grace))
}

pub fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests;
