//! What a live BucketAccess needs next.

use std::time::Duration;

use cosi_api::{Bucket, BucketAccess, BucketAccessClass, Meta, finalizer, reconcile::Problem};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::{
    options::Options,
    record::{Progress, Record},
};
use crate::{
    ledger::{Ledger, PendingRevoke},
    secret::{self, Stamp},
};

/// Everything about an access that a decision rests on.
#[derive(Clone)]
pub struct Observed {
    pub record: Record,
    pub bucket: Bucket,
    pub class: Option<BucketAccessClass>,
    pub secret: Option<Secret>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Why {
    First,
    /// The last attempt did not reach the Secret.
    Unfinished,
    Lost,
    Asked,
    Aged,
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    /// Nothing is to do before the next scheduled rotation.
    Keep(Option<Timestamp>),
    Refuse(Problem),
    Grant(Why),
    /// The Secret holds this account: the status and the records have to follow.
    Finish(String),
    /// The Secret is being deleted: make it again with the same data.
    Restore,
    /// Bring the Secret's other keys and its metadata up to date.
    Rewrite(Box<Secret>),
}

pub fn plan(access: &BucketAccess, seen: &Observed, now: Timestamp) -> Plan {
    let Observed {
        record,
        bucket,
        class,
        secret,
    } = seen;
    if secret
        .as_ref()
        .is_some_and(|secret| !secret::belongs_to(secret, access))
    {
        let taken = format!(
            "Secret {} exists and does not belong to this BucketAccess",
            record.spec.credentials_secret_name
        );
        // Other people's Secrets are not watched.
        return Plan::Refuse(Problem::retry("write the credentials", taken));
    }
    let contents = secret
        .as_ref()
        .and_then(|secret| Some((secret, secret::contents(secret)?, Stamp::of(secret))));
    if let Some(account) =
        unfinished_account(access, seen, contents.as_ref().map(|(_, _, stamp)| stamp))
    {
        return Plan::Finish(account);
    }
    if let Some(secret) = secret.as_ref().filter(|secret| secret.is_deleted()) {
        return match secret
            .finalizers()
            .iter()
            .find(|held| *held != finalizer::SECRET)
        {
            Some(other) => Plan::Refuse(Problem::wait(format_args!(
                "finalizer {other} to leave the deleted Secret"
            ))),
            None => Plan::Restore,
        };
    }
    let is_granted = !access.status.account_id.is_empty();
    let (secret, mut spec, stamp) = match (record.progress, contents) {
        (Progress::Open, _) => return Plan::Grant(Why::Unfinished),
        _ if !is_granted => return Plan::Grant(Why::First),
        (_, None) => return Plan::Grant(Why::Lost),
        // An old copy of the Secret was put back, and its key is revoked or soon will be.
        (_, Some((_, _, stamp)))
            if !["", &access.status.account_id].contains(&stamp.account.as_str()) =>
        {
            return Plan::Grant(Why::Lost);
        }
        (_, Some(contents)) => contents,
    };
    let options = match class
        .as_ref()
        .map(|class| Options::read(access, class))
        .transpose()
    {
        Ok(options) => options,
        Err(problem) => return Plan::Refuse(problem),
    };
    let mut rotate_at = None;
    if let Some(options) = &options {
        if options
            .rotate
            .iter()
            .zip(&stamp.rotated_for)
            .any(|(asked, done)| !asked.is_empty() && asked != done)
        {
            return Plan::Grant(Why::Asked);
        }
        // A time in the future would put the rotation off.
        let is_credible = stamp.granted_at <= later(now, Duration::from_secs(3600));
        rotate_at = options.every.map(|every| {
            if is_credible {
                later(stamp.granted_at, every)
            } else {
                now
            }
        });
        if rotate_at.is_some_and(|at| at <= now) {
            return Plan::Grant(Why::Aged);
        }
    }
    if let Some(name) = bucket.annotation(secret::BUCKET_NAME) {
        spec.bucket_name = name.into();
    }
    let mut wanted = secret.clone();
    secret::render(
        &mut wanted,
        access,
        &record.driver,
        spec,
        options.as_ref().map(|options| &options.extras),
    );
    if wanted == *secret {
        Plan::Keep(rotate_at)
    } else {
        Plan::Rewrite(Box::new(wanted))
    }
}

/// The account of a grant that reached the Secret and was then interrupted.
fn unfinished_account(
    access: &BucketAccess,
    seen: &Observed,
    stamp: Option<&Stamp>,
) -> Option<String> {
    let (record, status, ledger) = (&seen.record, &access.status, Ledger::of(&seen.bucket));
    let is_incoming = |account: &str| {
        ledger
            .of_access(access.id())
            .any(|revoke| revoke.account == account && is_of_last_attempt(revoke, record))
    };
    if !status.account_id.is_empty()
        && (!status.access_granted || is_incoming(&status.account_id))
        && record.progress == Progress::Granted
    {
        return Some(status.account_id.clone());
    }
    let stamp = stamp.filter(|stamp| {
        record.progress == Progress::Open
            && !stamp.attempt.is_empty()
            && stamp.attempt == record.attempt
    })?;
    (stamp.account == record.request_name(access) || is_incoming(&stamp.account))
        .then(|| stamp.account.clone())
}

pub fn is_of_last_attempt(revoke: &PendingRevoke, record: &Record) -> bool {
    !revoke.attempt.is_empty() && revoke.attempt == record.attempt
}

/// The ledger's accounts that this access no longer needs, soonest first. The one in use and the
/// one that may be in the Secret are never among them.
pub fn retiring(access: &BucketAccess, seen: &Observed) -> Vec<PendingRevoke> {
    let mut revokes = Ledger::of(&seen.bucket).revokes;
    revokes.retain(|revoke| {
        let may_be_in_secret =
            seen.record.progress == Progress::Open && is_of_last_attempt(revoke, &seen.record);
        revoke.uid == access.id() && revoke.account != access.status.account_id && !may_be_in_secret
    });
    revokes.sort_by_key(|revoke| revoke.due);
    revokes
}

pub fn later(time: Timestamp, by: Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Granted at second 0, and due for rotation at second 100.
    fn healthy() -> (BucketAccess, Observed) {
        let access: BucketAccess = from_value(json!({
            "metadata": {"name": "a", "uid": "u", "annotations": {"flotilla/rotate-every": "100s"}},
            "status": {"accountID": "ba-u", "accessGranted": true},
        }))
        .unwrap();
        let mut secret = secret::empty(&access, "s");
        let spec = from_value(json!({"secretS3": {"accessKeyID": "id", "accessSecretKey": "key"}}))
            .unwrap();
        secret::render(&mut secret, &access, "d", spec, None);
        Stamp {
            account: "ba-u".into(),
            attempt: "1".into(),
            ..Stamp::default()
        }
        .write(&mut secret);
        let record = Record {
            attempt: "1".into(),
            ..Record::assumed(&access, "d", None, Progress::Granted)
        };
        (
            access,
            Observed {
                record,
                bucket: Bucket::default(),
                class: Some(Default::default()),
                secret: Some(secret),
            },
        )
    }

    fn secret(seen: &mut Observed) -> &mut Secret {
        seen.secret.as_mut().unwrap()
    }

    fn interrupt(access: &mut BucketAccess, seen: &mut Observed, account: &str) {
        (access.status, seen.record.progress) = (Default::default(), Progress::Open);
        secret(seen).annotate("flotilla/account-id", account);
    }

    fn note(seen: &mut Observed, uid: &str, account: &str, attempt: &str) {
        let mut ledger = Ledger::of(&seen.bucket);
        ledger.add(from_value(json!({"access": "a", "uid": uid, "account": account, "class": "", "due": at(0), "attempt": attempt})).unwrap());
        ledger.write(&mut seen.bucket);
    }

    #[test]
    #[rustfmt::skip]
    fn a_grant_is_made_only_when_needed() {
        type Change = fn(&mut BucketAccess, &mut Observed);
        let cases: &[(&str, i64, Change, &str)] = &[
            ("just before rotation", 99, |_, _| {}, "Keep(Some(1970-01-01T00:01:40Z))"),
            ("at rotation", 100, |_, _| {}, "Grant(Aged)"),
            ("stamped in the future", -4000, |_, _| {}, "Grant(Aged)"),
            ("class gone", 100, |_, seen| seen.class = None, "Keep(None)"),
            ("asked", 0, |access, _| access.annotate("flotilla/rotate", "1"), "Grant(Asked)"),
            ("request withdrawn", 0, |_, seen| secret(seen).annotate("flotilla/rotated-for", "1"), "Keep"),
            ("new format", 0, |access, _| access.annotate("flotilla/secret-format", "env"), "Rewrite"),
            ("bad option", 0, |access, _| access.annotate("flotilla/rotate-grace", "x"), "Refuse"),
            ("Secret gone", 0, |_, seen| seen.secret = None, "Grant(Lost)"),
            ("Secret emptied", 0, |_, seen| secret(seen).data = None, "Grant(Lost)"),
            ("Secret edited", 0, |_, seen| secret(seen).annotate("flotilla/checksum", "0"), "Grant(Lost)"),
            ("old Secret put back", 0, |access, _| access.status.account_id = "ba-u-1".into(), "Grant(Lost)"),
            ("Secret of another", 0, |_, seen| seen.secret = Some(Secret::default()), "Refuse"),
            ("Secret deleted", 0, |_, seen| secret(seen).metadata.deletion_timestamp = from_value(json!(at(0))).unwrap(), "Restore"),
            ("flag reset", 0, |access, _| access.status.access_granted = false, "Finish(\"ba-u\")"),
            ("status unwritten", 0, |access, seen| interrupt(access, seen, "ba-u"), "Finish(\"ba-u\")"),
            ("Secret of an earlier attempt", 0, |access, seen| { interrupt(access, seen, "ba-u"); seen.record.attempt = "2".into() }, "Grant(Unfinished)"),
            ("account only the Secret names", 0, |access, seen| interrupt(access, seen, "7"), "Grant(Unfinished)"),
            ("account of another access", 0, |access, seen| { interrupt(access, seen, "7"); note(seen, "other", "7", "1") }, "Grant(Unfinished)"),
            ("account the Bucket confirms", 0, |access, seen| { interrupt(access, seen, "7"); note(seen, "u", "7", "1") }, "Finish(\"7\")"),
            ("ledger not tidied", 0, |_, seen| note(seen, "u", "ba-u", "1"), "Finish(\"ba-u\")"),
        ];
        for (name, now, change, expected) in cases {
            let (mut access, mut seen) = healthy();
            change(&mut access, &mut seen);
            let found = format!("{:?}", plan(&access, &seen, at(*now)));
            assert!(found.starts_with(expected), "{name}: {found}");
        }
    }

    #[test]
    fn an_account_that_may_be_in_the_secret_is_never_retired() {
        let (access, mut seen) = healthy();
        seen.record.progress = Progress::Open;
        for (uid, account, attempt) in [
            ("u", "ba-u", ""),
            ("u", "incoming", "1"),
            ("u", "superseded", "0"),
            ("u", "old", ""),
            ("v", "foreign", ""),
        ] {
            note(&mut seen, uid, account, attempt);
        }
        let accounts: Vec<_> = retiring(&access, &seen)
            .into_iter()
            .map(|revoke| revoke.account)
            .collect();
        assert_eq!(accounts, ["superseded", "old"]);
    }
}
