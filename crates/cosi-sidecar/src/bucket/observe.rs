//! Reads what a Bucket's plan and its steps need.

use cosi_api::{Bucket, BucketClass, finalizer};
use ctrl_common::{Failure, Key, Meta};
use kube::ResourceExt;

use super::plan::{Inheritance, has_delete_policy, inherits, known_id};
use crate::sidecar::{ACCESSES_BY_BUCKET, ACCESSES_BY_CLAIM, Sidecar, claim_of_bucket};

/// Brings a Bucket that needs work up to date. `None` means that it has moved to another driver.
pub async fn observe(
    sidecar: &Sidecar,
    bucket: &mut Bucket,
) -> Result<Option<Inheritance>, Failure> {
    if !bucket.is_usable() {
        sidecar.cluster.refresh(bucket).await?;
    }
    if !sidecar.driver.is_named(&bucket.spec.driver_name) {
        return Ok(None);
    }
    if !inherits(bucket) {
        return Ok(Some(Inheritance::Parameters(None)));
    }
    let class = Key::global(&bucket.spec.bucket_class_name);
    Ok(Some(
        match sidecar.cluster.get::<BucketClass>(&class).await {
            Ok(Some(class)) => Inheritance::Parameters(class.parameters),
            Ok(None) => Inheritance::ClassMissing,
            Err(failure) if failure.code() == Some(403) => Inheritance::ClassForbidden(failure),
            Err(failure) => return Err(failure),
        },
    ))
}

/// Whether an access names the Bucket or its claim.
pub fn is_named_by_access(sidecar: &Sidecar, bucket: &Bucket) -> bool {
    let noted = Key::new(bucket.claim()[0], &bucket.name_any());
    let has = |index, key| !sidecar.accesses.keys(&index, &key).is_empty();
    has(ACCESSES_BY_CLAIM, claim_of_bucket(bucket)) || has(ACCESSES_BY_BUCKET, noted)
}

/// Another Bucket object that still needs the same bucket.
pub fn other_user(sidecar: &Sidecar, bucket: &Bucket) -> Option<String> {
    let others = sidecar.buckets.filter(|other| {
        let is_done = other.is_deleted()
            && has_delete_policy(other)
            && !other.has_finalizer(finalizer::BUCKET_IN_USE);
        known_id(other) == known_id(bucket)
            && other.id() != bucket.id()
            && sidecar.driver.is_named(&other.spec.driver_name)
            && !is_done
    });
    others.first().map(|(key, _)| key.to_string())
}
