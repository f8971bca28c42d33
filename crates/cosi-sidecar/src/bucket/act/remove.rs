//! Carries out the deletion of a Bucket: its accesses first, then its policy.

use cosi_api::{Bucket, BucketAccess, BucketClaim, EMPTY_ON_DELETE, NOT_IMPORTED, finalizer};
use ctrl_common::{Failure, Key, Meta};

use crate::{
    access::may_have_account,
    bucket::{
        observe::other_user,
        plan::{DISPOSED, Disposal, disposal, has_unique_name, id_in_store, is_abandoned},
    },
    driver::Cause,
    ledger::Record,
    sidecar::{Sidecar, claim_of_bucket},
};

impl Sidecar {
    pub(super) async fn remove_bucket(&self, bucket: &mut Bucket) -> Result<(), Failure> {
        let key = claim_of_bucket(bucket);
        let claim = self.cluster.get::<BucketClaim>(&key).await?;
        // The keys end even if a tenant keeps one of its accesses from going.
        let removed = self.remove_accesses(bucket, claim.as_ref()).await;
        removed.and(self.remove_orphans(bucket).await)?;
        self.release_unused(bucket).await?;
        match self.dispose(bucket).await {
            Err(failure) if is_abandoned(bucket) => {
                self.events.warn(
                    bucket,
                    "Abandoned",
                    &format!("the bucket may be left in the store: {failure}"),
                );
            }
            outcome => outcome?,
        }
        let claim = self.cluster.get::<BucketClaim>(&key).await?;
        if let Some(mut claim) = claim.filter(|claim| bucket.is_bound_to(claim)) {
            if !claim.is_deleted() {
                self.cluster
                    .update_status(&mut claim, |claim| claim.status = bucket.claim_status())
                    .await?;
            }
            self.cluster
                .update(&mut claim, |claim| claim.remove_finalizer(finalizer::CLAIM))
                .await?;
        }
        self.cluster
            .update(bucket, |bucket| bucket.remove_finalizer(finalizer::BUCKET))
            .await
    }

    /// Succeeds once no access can have a key to the bucket.
    async fn remove_accesses(
        &self,
        bucket: &mut Bucket,
        claim: Option<&BucketClaim>,
    ) -> Result<(), Failure> {
        let [namespace, claim_name, claim_uid] = bucket.claim();
        // A newer claim of the same name has accesses of its own.
        let is_claims_bucket =
            claim.map_or(!claim_uid.is_empty(), |claim| bucket.is_bound_to(claim));
        let uses_it = |access: &BucketAccess| match self.bucket_of(access) {
            _ if Record::uids(bucket).any(|uid| uid == access.id()) => true,
            Some(used) if !access.status.account_id.is_empty() => used.id() == bucket.id(),
            _ => is_claims_bucket && access.spec.bucket_claim_name == claim_name,
        };
        let accesses = self.cluster.list(namespace, uses_it).await?;
        for access in accesses.iter().filter(|access| !access.is_deleted()) {
            // Without our finalizer, the access would go, and nothing else names its account.
            if !access.has_finalizer(finalizer::ACCESS) {
                let _lock = self.access_locks.lock(access.id()).await;
                self.cluster.refresh(bucket).await?;
                self.record_or_adopt(access, bucket).await?;
            }
            self.cluster.delete(access).await?;
        }
        let had_key = |access: &BucketAccess| {
            may_have_account(access) || Record::uids(bucket).any(|uid| uid == access.id())
        };
        match accesses
            .iter()
            .find(|access| access.has_finalizer(finalizer::ACCESS) && had_key(access))
        {
            Some(access) => Err(Failure::wait(format_args!(
                "BucketAccess {} to be revoked",
                Key::of(access)
            ))
            .because("WaitingForRevoke")),
            None => Ok(()),
        }
    }

    async fn dispose(&self, bucket: &mut Bucket) -> Result<(), Failure> {
        const RETAINED: &str = "BucketRetained";
        match disposal(bucket) {
            Disposal::Nothing => return Ok(()),
            Disposal::Retain => {
                let note = format!("bucket {} stays in the store", id_in_store(bucket));
                self.events.announce(bucket, RETAINED, &note);
                return Ok(());
            }
            Disposal::LearnId => match self.create(bucket).await? {
                Ok(id) => {
                    let learn = |bucket: &mut Bucket| bucket.status.bucket_id = id;
                    self.cluster.update_status(bucket, learn).await?;
                }
                Err(fault) if fault.cause == Cause::AlreadyExists => {
                    let note =
                        "a bucket of this name exists, but may be someone else's: leaving it";
                    self.events.warn(bucket, RETAINED, note);
                    return Ok(());
                }
                // A create whose parameters are refused would never tell the ID.
                Err(fault)
                    if fault.id_is_name
                        && fault.cause != Cause::Unknown
                        && has_unique_name(bucket) => {}
                Err(fault) => return Err(fault.failure("learn the ID of the bucket")),
            },
            Disposal::Delete => {}
        }
        let (id, uid) = (id_in_store(bucket), bucket.id().to_owned());
        if let Some(other) = other_user(self, bucket) {
            let note = format!("bucket {id} stays in the store, as Bucket {other} names it too");
            self.events.warn(bucket, RETAINED, &note);
            return Ok(());
        }
        let mut parameters = bucket.spec.parameters.clone().unwrap_or_default();
        // The driver cannot tell an import from the Bucket that the bucket was first made for.
        parameters.remove(NOT_IMPORTED);
        if bucket.spec.existing_bucket_id.is_empty() && parameters.contains_key(EMPTY_ON_DELETE) {
            parameters.insert(NOT_IMPORTED.into(), "true".into());
        }
        let deleted = self.driver.delete(&id, &parameters).await;
        deleted.map_err(|fault| fault.failure("delete the bucket"))?;
        let note = format!("deleted bucket {id}");
        self.events.announce(bucket, "BucketDeleted", &note);
        self.edit_ledger(bucket, |bucket, _| bucket.annotate(DISPOSED, &uid))
            .await
    }
}
