//! Creates and imports buckets, and keeps their claims and ledgers in order.

mod orphans;
mod remove;

use std::time::Duration;

use cosi_api::{
    Bucket, BucketClaim, BucketClass, Meta, finalizer,
    reconcile::{Outcome, Problem, Reconciler},
};
use ctrl_common::{Group, Key, Next};
use kube::ResourceExt;

use crate::{
    driver::{Cause, Fault, RETRY_REJECTED},
    ledger::{self, Record},
    sidecar::{Sidecar, claim_key},
};

/// Set by an admin: a driver's errors no longer hold up deletion.
pub const ABANDON: &str = "flotilla/abandon";
const ATTEMPTED: &str = "flotilla/create-attempted";
/// The value of [`ATTEMPTED`] while no call can have made a bucket.
const REFUSED: &str = "refused";

pub fn is_abandoned(bucket: &Bucket) -> bool {
    bucket.annotation(ABANDON) == Some("true")
}

fn may_exist(bucket: &Bucket) -> bool {
    bucket
        .annotation(ATTEMPTED)
        .is_some_and(|outcome| outcome != REFUSED)
}

fn known_id(bucket: &Bucket) -> Option<&str> {
    [&bucket.status.bucket_id, &bucket.spec.existing_bucket_id]
        .into_iter()
        .map(String::as_str)
        .find(|id| !id.is_empty())
}

/// What calls to the driver name it by. A Bucket that was restored without its status has only its name.
pub fn id_in_store(bucket: &Bucket) -> String {
    known_id(bucket).map_or_else(|| bucket.name_any(), str::to_owned)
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
            // Neither waits for the other, since a tenant can make each fail.
            let removed = self.remove_orphans(bucket).await;
            self.tell_claim(bucket).await.and(removed)?;
            // An access that has no record yet needs the parameters that are kept for it.
            let is_named = Key::new(bucket.claim()[0], &bucket.name_any());
            if !self.accesses_by_claim.any(&claim_key(bucket))
                && !self.accesses_by_bucket.any(&is_named)
            {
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

    fn group(bucket: &Bucket) -> Group {
        Group::of(&claim_key(bucket))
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

    async fn release_unused(&self, bucket: &mut Bucket) -> Result<(), Problem> {
        if Record::uids(bucket).next().is_some() {
            return Ok(());
        }
        let mut released = bucket.clone();
        ledger::edit(&mut released, |bucket, ledger| {
            bucket.release(finalizer::BUCKET_IN_USE);
            ledger.parameters.clear();
        })?;
        self.cluster
            .update(bucket, |bucket| *bucket = released)
            .await
    }
}
