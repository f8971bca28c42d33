//! Carries out a claim's plan.

use cosi_api::{Bucket, BucketClaim, finalizer};
use ctrl_common::{Failure, Meta};
use kube::ResourceExt;

use super::{
    Claims,
    plan::{self, Plan},
};

pub async fn act(claims: &Claims, plan: Plan, claim: &mut BucketClaim) -> Result<(), Failure> {
    let cluster = &claims.cluster;
    match plan {
        Plan::AwaitDeletion => Ok(()),
        Plan::Refuse(failure) => Err(failure),
        Plan::Create(bucket) => {
            protect(claims, claim, &bucket).await?;
            bind(claims, claim, cluster.create(&bucket).await?).await
        }
        Plan::Bind(bucket) => bind(claims, claim, bucket).await,
        Plan::Lost(failure) => {
            let not_ready = |claim: &mut BucketClaim| claim.status.bucket_ready = false;
            cluster.update_status(claim, not_ready).await?;
            Err(failure)
        }
        Plan::DeleteBucket(bucket) => cluster.delete(&bucket).await,
        Plan::Release => {
            let release = |claim: &mut BucketClaim| claim.remove_finalizer(finalizer::CLAIM);
            cluster.update(claim, release).await
        }
    }
}

async fn protect(claims: &Claims, claim: &mut BucketClaim, bucket: &Bucket) -> Result<(), Failure> {
    let edit = |claim: &mut BucketClaim| {
        claim.add_finalizer(finalizer::CLAIM);
        claim.annotate(plan::BUCKET, &bucket.name_any());
    };
    claims.cluster.update(claim, edit).await
}

async fn bind(claims: &Claims, claim: &mut BucketClaim, mut bucket: Bucket) -> Result<(), Failure> {
    // The sidecar releases the claim of a deleted Bucket.
    if !bucket.is_deleted() {
        protect(claims, claim, &bucket).await?;
        let refer = |bucket: &mut Bucket| plan::refer_to(claim, bucket);
        claims.cluster.update(&mut bucket, refer).await?;
    }
    let is_new = claim.status.bucket_name.is_empty();
    let follow = |claim: &mut BucketClaim| claim.status = bucket.claim_status();
    claims.cluster.update_status(claim, follow).await?;
    if is_new {
        let note = format!("bound to Bucket {}", bucket.name_any());
        claims.events.announce(claim, "Bound", &note);
    }
    plan::failure_of(&bucket).map_or(Ok(()), Err)
}
