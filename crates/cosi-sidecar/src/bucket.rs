//! Creates, imports and deletes buckets.

use std::time::Duration;

use cosi_api::{
    Bucket, BucketAccess, BucketClaim, BucketClass, Meta, finalizer,
    reconcile::{Outcome, Problem, Reconciler},
};
use ctrl_common::{Key, Next};
use kube::ResourceExt;

use crate::{
    access::Record,
    driver::{Cause, Fault, RETRY_REJECTED},
    ledger::Ledger,
    sidecar::{Sidecar, claim_key},
};

/// Set by an admin: a driver's errors no longer hold up deletion.
pub const ABANDON: &str = "flotilla/abandon";
const ATTEMPTED: &str = "flotilla/create-attempted";
/// The value of [`ATTEMPTED`] while no call can have made a bucket.
const REFUSED: &str = "refused";
/// Holds the Bucket's UID once its policy is carried out. Some drivers fail on a repeat.
const DISPOSED: &str = "flotilla/disposed";

pub fn is_abandoned(bucket: &Bucket) -> bool {
    bucket.annotation(ABANDON) == Some("true")
}

fn may_exist(bucket: &Bucket) -> bool {
    bucket
        .annotation(ATTEMPTED)
        .is_some_and(|outcome| outcome != REFUSED)
}

fn has_delete_policy(bucket: &Bucket) -> bool {
    bucket.spec.deletion_policy.eq_ignore_ascii_case("Delete")
}

fn known_id(bucket: &Bucket) -> Option<&str> {
    [&bucket.status.bucket_id, &bucket.spec.existing_bucket_id]
        .into_iter()
        .map(String::as_str)
        .find(|id| !id.is_empty())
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

impl Reconciler<Bucket> for Sidecar {
    async fn reconcile(&self, bucket: &mut Bucket) -> Outcome {
        if !self.driver.is_named(&bucket.spec.driver_name) {
            return Ok(None);
        }
        self.listed().await;
        if !bucket.is_usable() {
            self.cluster.refresh(bucket).await?;
        }
        if !self.driver.is_named(&bucket.spec.driver_name) {
            return Ok(None);
        }
        if bucket.is_deleted() {
            self.remove_bucket(bucket).await?;
        } else {
            self.provision(bucket).await?;
            self.tell_claim(bucket).await?;
            self.revoke_orphans(bucket).await?;
            let is_used = [Key::of(bucket), claim_key(bucket)]
                .iter()
                .any(|key| self.accesses_by_use.any(key));
            if !is_used {
                self.release_unused(bucket).await?;
            }
        }
        Ok(Some(Next::OnChange))
    }

    fn reason(bucket: &Bucket) -> &'static str {
        if bucket.is_deleted() {
            "FailedDeleteBucket"
        } else {
            "FailedCreateBucket"
        }
    }

    fn changed(&self, key: &Key, before: Option<&Bucket>, after: Option<&Bucket>) {
        self.bucket_changed(key, before, after);
    }
}

impl Sidecar {
    async fn provision(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        let is_new = bucket.status.bucket_id.is_empty();
        let id = match known_id(bucket).map(str::to_owned) {
            Some(id) => {
                let inherited = if is_new {
                    self.inherited_parameters(bucket).await?
                } else {
                    None
                };
                let edit = |bucket: &mut Bucket| {
                    bucket.hold(finalizer::BUCKET);
                    bucket.spec.parameters = bucket.spec.parameters.take().or(inherited);
                };
                self.cluster.update(bucket, edit).await?;
                id
            }
            None => self
                .create(bucket)
                .await?
                .map_err(|fault| match fault.cause {
                    Cause::AlreadyExists => Problem::retry(
                        "create the bucket",
                        format_args!("its name is taken: {fault}"),
                    )
                    .again_after(RETRY_REJECTED),
                    _ => fault.problem("create the bucket"),
                })?,
        };
        self.cluster
            .update_status(bucket, |bucket| {
                (bucket.status.bucket_id, bucket.status.bucket_ready) = (id, true)
            })
            .await?;
        if is_new {
            self.cluster.announce(
                bucket,
                "BucketReady",
                &format!("bucket {} is ready", bucket.status.bucket_id),
            );
        }
        Ok(())
    }

    async fn inherited_parameters(
        &self,
        bucket: &Bucket,
    ) -> Result<Option<cosi_api::Parameters>, Problem> {
        let name = &bucket.spec.bucket_class_name;
        if name.is_empty() || bucket.spec.parameters.is_some() {
            return Ok(None);
        }
        match self.cluster.get::<BucketClass>("", name).await {
            Ok(Some(class)) => Ok(class.parameters),
            // Classes are not watched, because some vendors' roles do not cover them.
            Ok(None) => Err(Problem::wait(format_args!("BucketClass {name}"))
                .again_after(Duration::from_secs(10))),
            Err(problem) if problem.is_forbidden() => {
                let warning = format!(
                    "importing without the parameters of BucketClass {name}: {}",
                    problem.message()
                );
                self.cluster
                    .warn(bucket, "ParametersNotInherited", &warning);
                Ok(None)
            }
            Err(problem) => Err(problem),
        }
    }

    /// The bucket's ID, or why the driver gave none.
    async fn create(&self, bucket: &mut Bucket) -> Result<Result<String, Fault>, Problem> {
        self.driver.ensure_present()?;
        let (name, may_exist) = (bucket.name_any(), may_exist(bucket));
        self.cluster
            .update(bucket, |bucket| {
                bucket.hold(finalizer::BUCKET);
                bucket.annotate(ATTEMPTED, "true");
            })
            .await?;
        let fault = match self
            .driver
            .create(&name, &bucket.spec.parameters.clone().unwrap_or_default())
            .await
        {
            Ok(id) => return Ok(Ok(id)),
            Err(fault) => fault,
        };
        // Nobody else would choose a name with this claim's UID in it.
        let is_unique =
            matches!(bucket.claim(), [_, _, uid] if !uid.is_empty() && name.contains(uid));
        if fault.cause == Cause::AlreadyExists && may_exist && is_unique {
            let note = format!(
                "an earlier call made the bucket and its answer was lost: taking {name} as its ID"
            );
            self.cluster.announce(bucket, "BucketRecovered", &note);
            return Ok(Ok(name));
        }
        if fault.cause != Cause::Unknown && !may_exist {
            self.edit_ledger(bucket, |bucket, _| bucket.annotate(ATTEMPTED, REFUSED))
                .await?;
        }
        Ok(Err(fault))
    }

    /// Upstream's controller leaves this to the sidecar, and can undo it.
    async fn tell_claim(&self, bucket: &Bucket) -> Result<(), Problem> {
        let [namespace, name, _] = bucket.claim();
        let status = bucket.claim_status();
        let is_behind = |claim: &BucketClaim| {
            bucket.is_bound_to(claim)
                && claim.status != status
                && ["", &status.bucket_name].contains(&claim.status.bucket_name.as_str())
        };
        match self
            .claims
            .get(namespace, name)
            .filter(|claim| is_behind(claim))
        {
            Some(claim) => {
                self.cluster
                    .update_status(&mut (*claim).clone(), |claim| claim.status = status.clone())
                    .await
            }
            None => Ok(()),
        }
    }

    /// Revokes the ledger's accounts whose access has gone without doing so.
    async fn revoke_orphans(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        let (ledger, namespace) = (Ledger::read(bucket)?, bucket.claim()[0].to_owned());
        for revoke in &ledger.revokes {
            let is_owner = |access: &BucketAccess| {
                access.id() == revoke.uid && access.is_held(finalizer::ACCESS)
            };
            let is_cached = self
                .accesses
                .mirror
                .get(&namespace, &revoke.access)
                .is_some_and(|access| is_owner(&access));
            if (is_cached && !bucket.is_deleted())
                || self
                    .cluster
                    .get(&namespace, &revoke.access)
                    .await?
                    .as_ref()
                    .is_some_and(is_owner)
            {
                continue;
            }
            // The access may have revoked it on its way out.
            self.cluster.refresh(bucket).await?;
            if Ledger::read(bucket)?.revokes.contains(revoke) {
                self.revoke_pending(bucket, revoke).await?;
            }
        }
        Ok(())
    }

    async fn release_unused(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        let edit = |bucket: &mut Bucket| {
            bucket.release(finalizer::BUCKET_IN_USE);
            Ledger {
                parameters: Default::default(),
                ..Ledger::of(bucket)
            }
            .write(bucket);
        };
        self.cluster.update(bucket, edit).await
    }

    async fn remove_bucket(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        if !bucket.is_held(finalizer::BUCKET) && !bucket.is_held(finalizer::BUCKET_IN_USE) {
            return Ok(());
        }
        let key = claim_key(bucket);
        let claim = self
            .cluster
            .get::<BucketClaim>(key.namespace(), key.name())
            .await?;
        self.remove_accesses(bucket, claim.as_ref()).await?;
        self.revoke_orphans(bucket).await?;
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
        bucket: &Bucket,
        claim: Option<&BucketClaim>,
    ) -> Result<(), Problem> {
        let [namespace, claim_name, claim_uid] = bucket.claim();
        // A newer claim of the same name has accesses of its own.
        let speaks_for_claim =
            claim.map_or(!claim_uid.is_empty(), |claim| bucket.is_bound_to(claim));
        let uses_it = |access: &BucketAccess| match Record::of(access) {
            Some(record) => bucket.metadata.name.as_ref() == Some(&record.bucket),
            None => speaks_for_claim && access.spec.bucket_claim_name == claim_name,
        };
        let accesses = self.cluster.list(namespace, uses_it).await?;
        for access in accesses.iter().filter(|access| !access.is_deleted()) {
            self.cluster.delete(access).await?;
        }
        match accesses
            .iter()
            .find(|access| access.is_held(finalizer::ACCESS))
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
        let id = known_id(bucket).map_or_else(|| bucket.name_any(), str::to_owned);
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
