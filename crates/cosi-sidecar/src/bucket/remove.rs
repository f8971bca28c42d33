//! Carries out the deletion of a Bucket: its accesses first, then its policy.

use cosi_api::{Bucket, BucketAccess, BucketClaim, Meta, finalizer, reconcile::Problem};
use ctrl_common::Key;
use kube::ResourceExt;

use super::{id_in_store, is_abandoned, known_id, may_exist};
use crate::{
    access::may_have_account,
    driver::Cause,
    ledger::Record,
    sidecar::{Sidecar, claim_key},
};

/// Holds the Bucket's UID once its policy is carried out. Some drivers fail on a repeat.
const DISPOSED: &str = "flotilla/disposed";

fn has_delete_policy(bucket: &Bucket) -> bool {
    bucket.spec.deletion_policy.eq_ignore_ascii_case("Delete")
}

/// What becomes of the bucket in the store when its object is deleted.
#[derive(Debug, PartialEq)]
enum Disposal {
    Nothing,
    Retain,
    /// A call may have made it, and only repeating that call tells its ID.
    LearnId,
    Delete,
}

fn disposal(bucket: &Bucket) -> Disposal {
    let is_done =
        !bucket.is_held(finalizer::BUCKET) || bucket.annotation(DISPOSED) == Some(bucket.id());
    match known_id(bucket) {
        _ if is_done => Disposal::Nothing,
        None if !may_exist(bucket) => Disposal::Nothing,
        _ if !has_delete_policy(bucket) => Disposal::Retain,
        None => Disposal::LearnId,
        Some(_) => Disposal::Delete,
    }
}

impl Sidecar {
    pub(super) async fn remove_bucket(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        if !bucket.is_held(finalizer::BUCKET) && !bucket.is_held(finalizer::BUCKET_IN_USE) {
            return Ok(());
        }
        let key = claim_key(bucket);
        let claim = self
            .cluster
            .get::<BucketClaim>(key.namespace(), key.name())
            .await?;
        // The keys end even if a tenant keeps one of its accesses from going.
        let removed = self.remove_accesses(bucket, claim.as_ref()).await;
        removed.and(self.remove_orphans(bucket).await)?;
        self.release_unused(bucket).await?;
        match self.dispose(bucket).await {
            Err(problem) if is_abandoned(bucket) => {
                self.cluster.warn(
                    bucket,
                    "Abandoned",
                    &format!("the bucket may be left in the store: {}", problem.message()),
                );
            }
            outcome => outcome?,
        }
        let claim = self
            .cluster
            .get::<BucketClaim>(key.namespace(), key.name())
            .await?;
        if let Some(mut claim) = claim.filter(|claim| bucket.is_bound_to(claim)) {
            if !claim.is_deleted() {
                self.cluster
                    .update_status(&mut claim, |claim| claim.status = bucket.claim_status())
                    .await?;
            }
            self.cluster
                .update(&mut claim, |claim| claim.release(finalizer::CLAIM))
                .await?;
        }
        self.cluster
            .update(bucket, |bucket| bucket.release(finalizer::BUCKET))
            .await
    }

    /// Succeeds once no access can have a key to the bucket.
    async fn remove_accesses(
        &self,
        bucket: &mut Bucket,
        claim: Option<&BucketClaim>,
    ) -> Result<(), Problem> {
        let [namespace, claim_name, claim_uid] = bucket.claim();
        // A newer claim of the same name has accesses of its own.
        let speaks_for_claim =
            claim.map_or(!claim_uid.is_empty(), |claim| bucket.is_bound_to(claim));
        let uses_it = |access: &BucketAccess| match self.bucket_of(access) {
            _ if Record::uids(bucket).any(|uid| uid == access.id()) => true,
            Some(used) if !access.status.account_id.is_empty() => used.id() == bucket.id(),
            _ => speaks_for_claim && access.spec.bucket_claim_name == claim_name,
        };
        let accesses = self.cluster.list(namespace, uses_it).await?;
        for access in accesses.iter().filter(|access| !access.is_deleted()) {
            // Without our finalizer, the access would take the only word of its account with it.
            if !access.is_held(finalizer::ACCESS) {
                let _turn = self.access_turns.lock(access.id()).await;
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
            .find(|access| access.is_held(finalizer::ACCESS) && had_key(access))
        {
            Some(access) => Err(Problem::wait(format_args!(
                "BucketAccess {} to be revoked",
                Key::of(access)
            ))
            .because("WaitingForRevoke")),
            None => Ok(()),
        }
    }

    async fn dispose(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        if disposal(bucket) == Disposal::LearnId {
            match self.create(bucket).await? {
                Ok(id) => {
                    self.cluster
                        .update_status(bucket, |bucket| bucket.status.bucket_id = id)
                        .await?
                }
                Err(fault) if fault.cause == Cause::AlreadyExists => {
                    self.cluster.warn(
                        bucket,
                        "BucketRetained",
                        "a bucket of this name exists, but may be someone else's: leaving it",
                    );
                    return Ok(());
                }
                Err(fault) => return Err(fault.problem("learn the ID of the bucket")),
            }
        }
        let id = id_in_store(bucket);
        match (disposal(bucket), self.other_user(bucket)) {
            (Disposal::Nothing | Disposal::LearnId, _) => {}
            (Disposal::Retain, _) => self.cluster.announce(
                bucket,
                "BucketRetained",
                &format!("bucket {id} stays in the store"),
            ),
            (Disposal::Delete, Some(other)) => {
                self.cluster.warn(
                    bucket,
                    "BucketRetained",
                    &format!("bucket {id} stays in the store, as Bucket {other} names it too"),
                );
            }
            (Disposal::Delete, None) => {
                let deleted = self
                    .driver
                    .delete(&id, &bucket.spec.parameters.clone().unwrap_or_default())
                    .await;
                deleted.map_err(|fault| fault.problem("delete the bucket"))?;
                self.cluster
                    .announce(bucket, "BucketDeleted", &format!("deleted bucket {id}"));
                let uid = bucket.id().to_owned();
                self.edit_ledger(bucket, |bucket, _| bucket.annotate(DISPOSED, &uid))
                    .await?;
            }
        }
        Ok(())
    }

    /// Another Bucket object that still needs the same bucket.
    fn other_user(&self, bucket: &Bucket) -> Option<String> {
        let other = self.buckets.mirror.find(|other| {
            let is_done = other.is_deleted()
                && has_delete_policy(other)
                && !other.is_held(finalizer::BUCKET_IN_USE);
            known_id(other) == known_id(bucket)
                && other.id() != bucket.id()
                && self.driver.is_named(&other.spec.driver_name)
                && !is_done
        });
        other.map(|other| other.name_any())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bucket::{ATTEMPTED, REFUSED};

    #[test]
    fn only_the_delete_policy_deletes() {
        use Disposal::*;
        let cases = [
            ("Delete", "id", ("", ""), Delete),
            ("delete", "id", ("", ""), Delete),
            ("Retain", "id", ("", ""), Retain),
            ("Deleet", "id", ("", ""), Retain),
            ("", "id", ("", ""), Retain),
            ("Delete", "", ("", ""), Nothing),
            ("Delete", "", (ATTEMPTED, "true"), LearnId),
            ("Retain", "", (ATTEMPTED, "true"), Retain),
            ("Delete", "", (ATTEMPTED, REFUSED), Nothing),
            ("Delete", "id", (DISPOSED, "uid"), Nothing),
            ("Delete", "id", (DISPOSED, "of a copy"), Delete),
        ];
        for (policy, id, (key, value), expected) in cases {
            let mut bucket = Bucket::default();
            (
                bucket.metadata.uid,
                bucket.spec.deletion_policy,
                bucket.status.bucket_id,
            ) = (Some("uid".into()), policy.into(), id.into());
            bucket.hold(finalizer::BUCKET);
            bucket.annotate(key, value);
            assert_eq!(disposal(&bucket), expected, "{policy} {id} {key}={value}");
        }
    }
}
