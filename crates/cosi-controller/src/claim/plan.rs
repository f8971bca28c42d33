//! What a claim needs next, given its Bucket and its class.

use ctrl_common::{Failure, LastError, Meta};
use std::sync::Arc;

use cosi_api::{Bucket, BucketClaim, BucketClass};
use flotilla_text::names::is_name;
use kube::ResourceExt;

const PREFIX: &str = "flotilla/bucket-name-prefix";
/// On a claim: the name of its Bucket. A backup keeps this, and loses the claim's UID and status.
pub const BUCKET: &str = "flotilla/bucket";
pub const DEFAULT_PREFIX: &str = "bucket-";
/// With a UID after it, this makes the 63 characters that S3 allows.
const LONGEST_PREFIX: usize = 27;

pub struct Observed {
    /// The first Bucket that exists under a name that the claim's may have.
    pub bucket: Option<Bucket>,
    pub class: Option<Arc<BucketClass>>,
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    Create(Bucket),
    /// Take the Bucket if that is still to do, and copy its state to the claim.
    Bind(Bucket),
    /// The claim had a Bucket and has it no more.
    Lost(Failure),
    Refuse(Failure),
    DeleteBucket(Bucket),
    AwaitDeletion,
    /// Remove the claim's finalizer.
    Release,
}

pub fn plan(claim: &BucketClaim, seen: &Observed) -> Plan {
    let bucket = seen.bucket.as_ref();
    let bound = bucket.filter(|bucket| bucket.is_bound_to(claim));
    let had_one = !claim.status.bucket_name.is_empty();
    match (claim.is_deleted(), bound, bucket) {
        (true, Some(bucket), _) if bucket.is_deleted() => {
            failure_of(bucket).map_or(Plan::AwaitDeletion, Plan::Refuse)
        }
        (true, Some(bucket), _) => Plan::DeleteBucket(bucket.clone()),
        (true, None, _) => Plan::Release,
        (false, Some(bucket), _) => Plan::Bind(bucket.clone()),
        (false, None, Some(bucket)) if !had_one || is_restored(claim, bucket) => {
            may_bind(claim, bucket).map_or_else(Plan::Refuse, |()| Plan::Bind(bucket.clone()))
        }
        (false, None, _) if had_one => {
            let name = &claim.status.bucket_name;
            let loss = format!("Bucket {name} is gone or no longer bound to this claim");
            Plan::Lost(Failure::stall("status.bucketName", loss).because("BucketLost"))
        }
        (false, None, _) => {
            first_bucket(claim, seen.class.as_deref()).map_or_else(Plan::Refuse, Plan::Create)
        }
    }
}

/// Whether the plan rests on something being absent or not ready, which a store cannot prove.
pub fn needs_fresh_read(claim: &BucketClaim, seen: &Observed) -> bool {
    match plan(claim, seen) {
        Plan::Create(_) | Plan::Lost(_) | Plan::Release => true,
        // The sidecar marks the claim ready too, and may be ahead of our watch.
        Plan::Bind(bucket) if claim.status.bucket_ready && !bucket.is_usable() => true,
        // The stored claim may be the earlier one, and the Bucket its successor's.
        Plan::Bind(bucket) => !bucket.is_reserved_for(claim),
        Plan::Refuse(_) | Plan::DeleteBucket(_) | Plan::AwaitDeletion => false,
    }
}

/// The Bucket's own failure, for the claim, whose owner usually may not read Buckets.
pub fn failure_of(bucket: &Bucket) -> Option<Failure> {
    let error = LastError::of(bucket)?;
    let what = format!("Bucket {}: {}", bucket.name_any(), error.message);
    Some(Failure::wait(what).because(error.reason))
}

/// The Bucket to create for a claim that has none.
fn first_bucket(claim: &BucketClaim, class: Option<&BucketClass>) -> Result<Bucket, Failure> {
    let (existing, class_name) = (
        &claim.spec.existing_bucket_name,
        &claim.spec.bucket_class_name,
    );
    if !existing.is_empty() {
        return Err(Failure::wait(format_args!("Bucket {existing}")).because("WaitingForBucket"));
    }
    if let Some(name) = had_bucket(claim) {
        return Err(not_restored(name));
    }
    if class_name.is_empty() {
        let need = "is needed unless spec.existingBucketName is set";
        return Err(Failure::stall("spec.bucketClassName", need));
    }
    let missing = || Failure::wait(format_args!("BucketClass {class_name}"));
    new_bucket(claim, class.ok_or_else(missing)?)
}

/// The Bucket that an earlier claim had, of which this one is a copy.
fn had_bucket(claim: &BucketClaim) -> Option<&str> {
    claim
        .annotation(BUCKET)
        .filter(|name| !name.ends_with(claim.id()))
}

fn names(bucket: &Bucket, claim: &BucketClaim) -> bool {
    let [namespace, name, _] = bucket.claim();
    claim.namespace().as_deref() == Some(namespace) && claim.name_any() == name
}

/// Whether the Bucket and the claim name each other. Only an admin can write the Bucket's reference.
/// The claim's annotation tells a copy of the earlier claim from another claim of the same name.
fn is_restored(claim: &BucketClaim, bucket: &Bucket) -> bool {
    names(bucket, claim) && claim.annotation(BUCKET) == bucket.metadata.name.as_deref()
}

fn not_restored(name: &str) -> Failure {
    let problem = format!(
        "this is a copy of a claim that had Bucket {name}, and no Bucket names it now: an admin has to restore or import that Bucket, or remove this annotation to get a new, empty bucket"
    );
    Failure::stall(BUCKET, problem).because("BucketLost")
}

fn may_bind(claim: &BucketClaim, bucket: &Bucket) -> Result<(), Failure> {
    let refuse = |field, why: &str| {
        Err(Failure::stall(
            field,
            format_args!("Bucket {} {why}", bucket.name_any()),
        ))
    };
    match bucket.claim() {
        _ if bucket.is_reserved_for(claim) => {}
        // The sidecar recovers a lost creation by the claim's UID in the Bucket's name, so the old
        // UID has to stay until the Bucket is ready.
        _ if is_restored(claim, bucket) && !bucket.is_usable() && !bucket.is_deleted() => {
            let ready = format!("Bucket {} to be ready", bucket.name_any());
            return Err(Failure::wait(ready).because("WaitingForBucket"));
        }
        _ if is_restored(claim, bucket) => {}
        // The Bucket's name is left out, because knowing it is what tells a copy of that claim.
        _ if names(bucket, claim) => {
            return Err(Failure::stall(
                "metadata.name",
                "an earlier claim of this name still has a Bucket: an admin can hand that over by removing its spec.bucketClaim.uid, or choose another name",
            ));
        }
        ["", ..] => {
            return refuse(
                "spec.existingBucketName",
                "names no namespace: an admin has to set its spec.bucketClaim.namespace",
            );
        }
        _ => return refuse("spec.existingBucketName", "belongs to another claim"),
    }
    if bucket.is_deleted() {
        return refuse("spec.existingBucketName", "is being deleted");
    }
    let offers = |wanted: &str| {
        bucket
            .spec
            .protocols
            .iter()
            .any(|offered| offered.eq_ignore_ascii_case(wanted))
    };
    match claim.spec.protocols.iter().find(|wanted| !offers(wanted)) {
        Some(missing) => refuse("spec.protocols", &format!("does not offer {missing}")),
        None => Ok(()),
    }
}

pub fn new_bucket(claim: &BucketClaim, class: &BucketClass) -> Result<Bucket, Failure> {
    let prefix = class.annotation(PREFIX).unwrap_or(DEFAULT_PREFIX);
    let name = format!("{prefix}{}", claim.id());
    if prefix.len() > LONGEST_PREFIX || !is_name(&name) {
        return Err(Failure::stall(
            PREFIX,
            format_args!(
                "on BucketClass {}, expected at most {LONGEST_PREFIX} lower-case letters, digits, dots and dashes",
                class.name_any()
            ),
        ));
    }
    let mut bucket = Bucket::default();
    bucket.metadata.name = Some(name);
    bucket.spec.driver_name.clone_from(&class.driver_name);
    bucket
        .spec
        .deletion_policy
        .clone_from(&class.deletion_policy);
    bucket.spec.parameters.clone_from(&class.parameters);
    bucket.spec.bucket_class_name = class.name_any();
    bucket.spec.protocols.clone_from(&claim.spec.protocols);
    refer_to(claim, &mut bucket);
    Ok(bucket)
}

pub fn refer_to(claim: &BucketClaim, bucket: &mut Bucket) {
    let reference = &mut bucket.spec.bucket_claim;
    (reference.namespace, reference.name, reference.uid) =
        (claim.namespace(), claim.metadata.name.clone(), claim.uid());
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const DELETED: &str = "2030-01-01T00:00:00Z";

    fn claim(existing: &str, bound: &str, deleted: bool) -> BucketClaim {
        from_value(json!({
            "metadata": {"namespace": "n", "name": "c", "uid": "u", "deletionTimestamp": deleted.then_some(DELETED)},
            "spec": {"bucketClassName": "gold", "existingBucketName": existing, "protocols": ["s3"]},
            "status": {"bucketName": bound},
        }))
        .unwrap()
    }

    fn bucket(reference: &Value, protocol: &str, deleted: bool) -> Option<Bucket> {
        from_value(json!({
            "metadata": {"name": "b", "deletionTimestamp": deleted.then_some(DELETED)},
            "spec": {"bucketClaim": reference, "protocols": [protocol]},
        }))
        .unwrap()
    }

    fn seen(bucket: Option<Bucket>) -> Observed {
        Observed {
            bucket,
            class: Some(Arc::default()),
        }
    }

    #[test]
    #[rustfmt::skip]
    fn a_claim_takes_and_deletes_only_its_own_bucket() {
        let of = |namespace, uid| json!({"namespace": namespace, "name": "c", "uid": uid});
        let (free, own, reserved, earlier, foreign) = (&json!({}), &of("n", "u"), &of("n", ""), &of("n", "old"), &of("other", ""));
        let open = &json!({"namespace": "n"});
        let copy = |had| { let mut claim = claim("", "", false); claim.annotate(BUCKET, had); claim };
        let ready = |reference| bucket(reference, "S3", false).map(|mut bucket| { (bucket.status.bucket_id, bucket.status.bucket_ready) = ("id".into(), true); bucket });
        let cases = [
            ("new", claim("", "", false), None, "Create"),
            ("made, not yet recorded", claim("", "", false), bucket(own, "S3", false), "Bind"),
            ("import is absent", claim("b", "", false), None, "Refuse"),
            ("import names no namespace", claim("b", "", false), bucket(free, "S3", false), "Refuse"),
            ("import names only its name", claim("b", "", false), bucket(&json!({"name": "c"}), "S3", false), "Refuse"),
            ("import is for its namespace", claim("b", "", false), bucket(open, "S3", false), "Bind"),
            ("restored", copy("b"), ready(earlier), "Bind"),
            ("restored before its Bucket is ready", copy("b"), bucket(earlier, "S3", false), "Refuse"),
            ("restored, Bucket imported again", copy("old"), ready(reserved), "Bind"),
            ("restored without a Bucket", copy("b"), None, "Refuse"),
            ("restored into another namespace", copy("b"), ready(foreign), "Refuse"),
            ("interrupted before its Bucket was made", copy("bucket-u"), None, "Create"),
            ("a stranger of the same name", claim("", "", false), ready(earlier), "Refuse"),
            ("a stranger that guesses", copy("other"), ready(earlier), "Refuse"),
            ("import is reserved for it", claim("b", "", false), bucket(reserved, "S3", false), "Bind"),
            ("import of an earlier namesake", claim("b", "", false), bucket(earlier, "S3", false), "Refuse"),
            ("import of another namespace", claim("b", "", false), bucket(foreign, "S3", false), "Refuse"),
            ("import lacks the protocol", claim("b", "", false), bucket(open, "Azure", false), "Refuse"),
            ("import is being deleted", claim("b", "", false), bucket(open, "S3", true), "Refuse"),
            ("vanished", claim("", "b", false), None, "Lost"),
            ("given away", claim("", "b", false), bucket(foreign, "S3", false), "Lost"),
            ("deleted", claim("", "b", true), bucket(own, "S3", false), "DeleteBucket"),
            ("both deleted", claim("", "b", true), bucket(own, "S3", true), "AwaitDeletion"),
            ("deleted, no Bucket", claim("", "b", true), None, "Release"),
            ("deleted before binding", claim("b", "", true), bucket(reserved, "S3", false), "Release"),
            ("deleted, names another's", claim("b", "b", true), bucket(foreign, "S3", false), "Release"),
        ];
        for (name, claim, bucket, expected) in cases {
            let found = format!("{:?}", plan(&claim, &seen(bucket)));
            assert!(found.starts_with(expected), "{name}: {found}");
        }
    }

    #[test]
    fn a_ready_claim_is_not_reset_on_the_word_of_a_cache() {
        for (claim_is_ready, bucket_is_ready, expected) in [
            (true, false, true),
            (true, true, false),
            (false, true, false),
            (false, false, false),
        ] {
            let mut claim = claim("", "b", false);
            let mut bucket = bucket(
                &json!({"namespace": "n", "name": "c", "uid": "u"}),
                "S3",
                false,
            )
            .unwrap();
            claim.status.bucket_ready = claim_is_ready;
            (bucket.status.bucket_id, bucket.status.bucket_ready) = ("id".into(), bucket_is_ready);
            assert_eq!(needs_fresh_read(&claim, &seen(Some(bucket))), expected);
        }
    }

    #[test]
    fn a_prefix_must_make_a_valid_name() {
        for (prefix, valid) in [
            ("a".repeat(27), true),
            ("a".repeat(28), false),
            ("Team-".into(), false),
        ] {
            let mut class = BucketClass::default();
            class.annotate(PREFIX, &prefix);
            assert_eq!(
                new_bucket(&claim("", "", false), &class).is_ok(),
                valid,
                "{prefix}"
            );
        }
    }
}
