use serde_json::{from_value, json};

use super::*;
use crate::ledger;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Granted at second 0, and due for rotation by its class at second 100.
fn healthy() -> (BucketAccess, Observed) {
    let access: BucketAccess = from_value(json!({
        "metadata": {"name": "a", "uid": "u"},
        "status": {"accountID": "ba-u", "accessGranted": true},
    }))
    .unwrap();
    let record = Record {
        request: 1,
        account: "ba-u".into(),
        granted_at: Some(at(0)),
        ..Record::new(&access)
    };
    let mut secret = secret::empty(&access, "s");
    let spec = json!({"secretS3": {"accessKeyID": "id", "accessSecretKey": "key"}});
    secret::render(&mut secret, &access, "d", from_value(spec).unwrap(), None);
    Stamp::of_record(&record).write(&mut secret);
    let mut class = BucketAccessClass::default();
    class.annotate("flotilla/rotate-every", "100s");
    class.annotate("flotilla/access-templates", "true");
    let seen = Observed {
        record,
        bucket: Bucket::default(),
        is_claimed: true,
        class: Some(class),
        secret: Some(secret),
        secret_left_by: None,
    };
    (access, seen)
}

fn secret(seen: &mut Observed) -> &mut Secret {
    seen.secret.as_mut().unwrap()
}

fn end(seen: &mut Observed, account: &str) {
    let end =
        |_: &mut Bucket, ledger: &mut Ledger| ledger.end_by(&seen.record, account, "", at(50));
    ledger::edit(&mut seen.bucket, end).unwrap();
}

fn leaked(access: &mut BucketAccess) {
    access.annotate("flotilla/rotate", "1");
    access.annotate("flotilla/rotate-grace", "0s");
}

/// Gives the class a driver, with a CA and a template for that driver's store.
fn set_store(seen: &mut Observed, driver: &str) {
    seen.bucket.spec.driver_name = "d".into();
    let class = seen.class.as_mut().unwrap();
    class.driver_name = driver.into();
    class.annotate("flotilla/ca-bundle", "-----BEGIN CERTIFICATE-----");
    class.annotate("flotilla/template.a", "a");
}

type Change = fn(&mut BucketAccess, &mut Observed);

#[test]
#[rustfmt::skip]
fn a_grant_is_made_only_when_needed() {
    let cases: &[(&str, i64, Change, &str)] = &[
        ("just before rotation", 99, |_, _| {}, "Keep"),
        ("at rotation", 100, |_, _| {}, "Grant(Aged)"),
        ("class gone", 100, |_, seen| seen.class = None, "Keep"),
        ("asked", 0, |access, _| access.annotate("flotilla/rotate", "1"), "Grant(Asked)"),
        ("asked, class gone", 0, |access, seen| { leaked(access); seen.class = None }, "Grant(Asked)"),
        ("request withdrawn", 0, |_, seen| seen.record.rotated_for[0] = "1".into(), "Keep"),
        ("request withdrawn, key ending", 0, |_, seen| end(seen, "ba-u"), "Grant(Aged)"),
        ("new format", 0, |access, _| access.annotate("flotilla/secret-format", "env"), "Rewrite"),
        ("new template", 0, |access, _| access.annotate("flotilla/template.a", "{{ region }}"), "Rewrite"),
        ("bad template", 0, |access, _| access.annotate("flotilla/template.a", "{{"), "Keep(Some"),
        ("bad template at rotation", 100, |access, _| access.annotate("flotilla/template.a", "{{"), "Grant(Aged)"),
        ("new CA and template", 0, |_, seen| set_store(seen, "D"), "Rewrite"),
        ("class moved", 0, |_, seen| set_store(seen, "other"), "Keep(None)"),
        ("class moved, at rotation", 100, |_, seen| set_store(seen, "other"), "Grant(Aged)"),
        ("bad option", 0, |access, _| access.annotate("flotilla/rotate-grace", "x"), "Refuse"),
        ("bad option at rotation", 100, |access, _| access.annotate("flotilla/rotate-grace", "x"), "Grant(Aged)"),
        ("new grace", 0, |access, _| access.annotate("flotilla/rotate-grace", "0s"), "Note"),
        ("grace has served", 0, |access, seen| { access.annotate("flotilla/rotate-grace", "0s"); seen.record.restores_grace = true }, "RestoreGrace"),
        ("Secret gone", 0, |_, seen| seen.secret = None, "Grant(Lost)"),
        ("Secret emptied", 0, |_, seen| secret(seen).data = None, "Grant(Lost)"),
        ("Secret edited", 0, |_, seen| secret(seen).annotate("flotilla/checksum", "0"), "Grant(Lost)"),
        ("Secret made to look new", 100, |_, seen| secret(seen).annotate("flotilla/granted-at", &at(90).to_string()), "Grant(Lost)"),
        ("Secret without a stamp", 100, |_, seen| secret(seen).annotate("flotilla/granted-at", ""), "Grant(Aged)"),
        ("Secret of another", 0, |_, seen| seen.secret = Some(Secret::default()), "Refuse"),
        ("Secret of an access that has gone", 0, |_, seen| seen.secret_left_by = Some("v".into()), "Discard"),
        ("Secret deleted", 0, |_, seen| secret(seen).metadata.deletion_timestamp = from_value(json!(at(0))).unwrap(), "Restore"),
        ("flag reset", 0, |access, _| access.status.access_granted = false, "SetStatus(\"ba-u\")"),
        ("status unwritten", 0, |access, _| access.status = Default::default(), "SetStatus(\"ba-u\")"),
        ("Secret unwritten", 0, |_, seen| { end(seen, "ba-u"); seen.record.account = "7".into() }, "Grant(Unfinished)"),
        ("answer lost", 0, |_, seen| seen.record.open = Some("class".into()), "Grant(Unfinished)"),
        ("key ended", 0, |_, seen| seen.record.account.clear(), "SetStatus(\"\")"),
        ("no key", 0, |access, seen| { seen.record.account.clear(); access.status = Default::default() }, "Grant(First)"),
        ("claim gone", 0, |_, seen| seen.is_claimed = false, "Suspend"),
        ("claim and key gone", 0, |access, seen| { seen.is_claimed = false; seen.record.account.clear(); access.status = Default::default() }, "Refuse"),
        ("spec in doubt", 0, |_, seen| { seen.record.is_unconfirmed = true; seen.record.spec.class = "other".into() }, "Refuse"),
        ("spec put back", 0, |_, seen| seen.record.is_unconfirmed = true, "Note"),
    ];
    for (name, now, change, expected) in cases {
        let (mut access, mut seen) = healthy();
        change(&mut access, &mut seen);
        let found = format!("{:?}", plan(&access, &seen, "d", at(*now)));
        assert!(found.starts_with(expected), "{name}: {found}");
    }
}

#[test]
#[rustfmt::skip]
fn a_key_that_cannot_be_replaced_ends_unless_an_admin_has_to_act() {
    // The time, whether the failure is for an admin, and the key's end.
    let cases: &[(&str, i64, bool, Change, Option<i64>)] = &[
        ("not due", 99, false, |_, _| {}, None),
        ("blocked by the tenant", 100, false, |_, _| {}, Some(3700)),
        ("with a long grace of its own", 100, false, |access, _| access.annotate("flotilla/rotate-grace", "99h"), Some(3700)),
        ("the driver fails", 100, true, |_, _| {}, None),
        ("the driver fails, no grace", 100, true, |access, _| access.annotate("flotilla/rotate-grace", "0s"), None),
        ("the driver fails, key leaked", 7, true, |access, _| leaked(access), Some(7)),
    ];
    for (name, now, is_for_admin, change, expected) in cases {
        let (mut access, mut seen) = healthy();
        change(&mut access, &mut seen);
        let failure = Failure::wait("something");
        let failure = if *is_for_admin { failure.for_admin() } else { failure };
        assert_eq!(deadline(&access, &seen, &failure, at(*now)), expected.map(at), "{name}");
    }
}
