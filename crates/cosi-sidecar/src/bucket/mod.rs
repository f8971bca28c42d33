//! Creates, imports and deletes buckets.

mod act;
mod observe;
mod plan;

use cosi_api::Bucket;
use ctrl_common::{Failure, Group, Key, LastError, Meta, Next, Reconciler};

pub use self::plan::{ABANDON, id_in_store, is_abandoned};
use self::{act::act, observe::observe, plan::plan};
use crate::sidecar::{Sidecar, claim_of_bucket};

impl Reconciler<Bucket> for Sidecar {
    async fn reconcile(&self, bucket: &mut Bucket) -> Result<Next, Failure> {
        if !self.driver.is_named(&bucket.spec.driver_name) {
            return Ok(Next::OnChange);
        }
        let outcome = match observe(self, bucket).await {
            Ok(Some(seen)) => act(self, plan(bucket, seen), bucket).await,
            Ok(None) => return Ok(Next::OnChange),
            Err(failure) => Err(failure),
        };
        let outcome = outcome.map(|()| Next::OnChange);
        let reason = match bucket.is_deleted() {
            true => "FailedDeleteBucket",
            false => "FailedCreateBucket",
        };
        LastError::record(&self.cluster, bucket, outcome, reason, &self.failures).await
    }

    fn group(_: &Key, bucket: &Bucket) -> Group {
        Group::of(&claim_of_bucket(bucket))
    }
}
