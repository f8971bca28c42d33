//! Gives each claim its Bucket, and deletes the Bucket with the claim.

mod act;
mod observe;
mod plan;

use cosi_api::{Bucket, BucketClaim, BucketClass};
use ctrl_common::{Cluster, Events, Failure, LastError, Meta, Next, Reconciler, Store};
use prometheus::IntCounterVec;

pub use self::observe::named_bucket;
use self::{act::act, observe::observe, plan::plan};

pub struct Claims {
    pub cluster: Cluster,
    pub events: Events,
    pub buckets: Store<Bucket>,
    pub classes: Store<BucketClass>,
    pub failures: IntCounterVec,
}

impl Reconciler<BucketClaim> for Claims {
    async fn reconcile(&self, claim: &mut BucketClaim) -> Result<Next, Failure> {
        let outcome = async {
            let seen = observe(self, claim).await?;
            act(self, plan(claim, &seen), claim).await?;
            Ok(Next::OnChange)
        }
        .await;
        let reason = match claim.is_deleted() {
            true => "FailedDeleteBucket",
            false => "FailedCreateBucket",
        };
        LastError::record(&self.cluster, claim, outcome, reason, &self.failures).await
    }
}
