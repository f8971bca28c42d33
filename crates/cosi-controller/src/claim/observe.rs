//! Finds a claim's Bucket and class.

use std::sync::Arc;

use cosi_api::{Bucket, BucketClaim, BucketClass};
use ctrl_common::{Failure, Index, Key, Meta};
use kube::ResourceExt;

use super::{
    Claims,
    plan::{self, Observed},
};

const BY_CLAIM_UID: Index<Bucket> = Index {
    name: "claim UID",
    keys: |bucket| vec![Key::global(bucket.claim()[2])],
};
const BY_CLAIM: Index<Bucket> = Index {
    name: "claim",
    keys: |bucket| vec![Key::new(bucket.claim()[0], bucket.claim()[1])],
};

/// Reads the stores, and the server too where the plan would rest on something being absent.
pub async fn observe(claims: &Claims, claim: &mut BucketClaim) -> Result<Observed, Failure> {
    let class = |claim: &BucketClaim| {
        let key = Key::global(&claim.spec.bucket_class_name);
        claims.classes.get(&key)
    };
    let stored = class(claim);
    let names = candidates(claims, claim, stored.as_deref());
    let seen = Observed {
        bucket: (names.iter().find_map(|name| claims.buckets.get(name))).map(Arc::unwrap_or_clone),
        class: stored,
    };
    if !plan::needs_fresh_read(claim, &seen) {
        return Ok(seen);
    }
    claims.cluster.refresh(claim).await?;
    let (class, mut bucket) = (class(claim), None);
    for name in candidates(claims, claim, class.as_deref()) {
        bucket = claims.cluster.get(&name).await?;
        if bucket.is_some() {
            break;
        }
    }
    Ok(Observed { bucket, class })
}

/// The names that the claim's Bucket may have. One may exist that the status does not record yet.
fn candidates(claims: &Claims, claim: &BucketClaim, class: Option<&BucketClass>) -> Vec<Key> {
    if !claim.status.bucket_name.is_empty() {
        return vec![Key::global(&claim.status.bucket_name)];
    }
    let uid = claim.id();
    let mut names = claims.buckets.keys(&BY_CLAIM_UID, &Key::global(uid));
    if let Some(existing) = named_bucket(claim) {
        names.push(Key::global(existing));
        return names;
    }
    let planned = class.and_then(|class| plan::new_bucket(claim, class).ok());
    names.extend(planned.as_ref().map(Key::of));
    // Up to v0.2.1, upstream's controller put the class's name first.
    let prefixes = [plan::DEFAULT_PREFIX, &claim.spec.bucket_class_name];
    names.extend(prefixes.map(|prefix| Key::global(&format!("{prefix}{uid}"))));
    // A claim that was restored from a backup has a new UID, which no Bucket knows.
    let mut naming = claims.buckets.find(&BY_CLAIM, &Key::of(claim));
    naming.retain(|bucket| !bucket.is_deleted());
    naming.sort_by_key(|bucket| claim.annotation(plan::BUCKET) != Some(&bucket.name_any()));
    names.extend(naming.iter().map(|bucket| Key::of(&**bucket)));
    names.dedup();
    names
}

/// The Bucket that a claim has or asks for by name.
pub fn named_bucket(claim: &BucketClaim) -> Option<&str> {
    [&claim.status.bucket_name, &claim.spec.existing_bucket_name]
        .into_iter()
        .map(String::as_str)
        .find(|name| !name.is_empty())
}
