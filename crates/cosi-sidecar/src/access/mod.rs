//! Grants, rotates and revokes credentials.
//!
//! An account is always known before it can exist: the Bucket records the request's name before
//! the call, and the account before its key reaches a Secret.

mod act;
mod adopt;
mod observe;
mod options;
mod plan;

use cosi_api::BucketAccess;
use ctrl_common::{Failure, Group, Key, LastError, Meta, Next, Reconciler};

pub use self::adopt::{BUCKET as NOTED_BUCKET, may_have_account};
use self::{observe::Found, plan::waiting_for_bucket};
use crate::sidecar::{Sidecar, claim_of_access};

impl Reconciler<BucketAccess> for Sidecar {
    async fn reconcile(&self, access: &mut BucketAccess) -> Result<Next, Failure> {
        if !self.is_ours(access) {
            return Ok(Next::OnChange);
        }
        let outcome = observe_and_act(self, access).await;
        let reason = match access.is_deleted() {
            true => "FailedRevokeAccess",
            false => "FailedGrantAccess",
        };
        LastError::record(&self.cluster, access, outcome, reason, &self.failures).await
    }

    /// An access shares a shard with its claim's Bucket, and so with that Bucket's other accesses.
    fn group(_: &Key, access: &BucketAccess) -> Group {
        Group::of(&claim_of_access(access))
    }
}

async fn observe_and_act(sidecar: &Sidecar, access: &mut BucketAccess) -> Result<Next, Failure> {
    let _lock = sidecar.access_locks.lock(access.id()).await;
    // An access that has just been given its record is observed once more.
    for _ in 0..2 {
        match sidecar.observe(access).await? {
            Found::Live(seen) => return sidecar.keep_up(access, *seen).await,
            Found::Unrecorded(mut bucket, adoption) => {
                sidecar.adopt(&mut bucket, &adoption).await?
            }
            Found::KeyWithoutBucket => {
                sidecar.revoke_without_bucket(access).await?;
                return Err(waiting_for_bucket(&access.spec.bucket_claim_name));
            }
            Found::Deleted => return sidecar.remove_access(access).await.map(|()| Next::OnChange),
        }
    }
    Err(Failure::conflict("record the access"))
}
