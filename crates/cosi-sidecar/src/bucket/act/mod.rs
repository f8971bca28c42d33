//! Carries out a Bucket's plan, and keeps its claim and its ledger in order.

mod orphans;
mod remove;

use cosi_api::{Bucket, BucketClaim, finalizer};
use ctrl_common::{Failure, Key, Meta};
use kube::ResourceExt;

use super::{
    observe::is_named_by_access,
    plan::{ATTEMPTED, Plan, REFUSED, has_unique_name, may_exist},
};
use crate::{
    driver::{Cause, Fault, RETRY_REJECTED},
    ledger::{self, Record},
    sidecar::Sidecar,
};

/// A Bucket keeps the parameters that its class had when the Bucket was made.
const AFTER_CLASS_EDIT: &str =
    "If you correct the class, also create the claim again or edit the Bucket's spec.parameters";

pub async fn act(sidecar: &Sidecar, plan: Plan, bucket: &mut Bucket) -> Result<(), Failure> {
    const CREATE: &str = "create the bucket";
    let id = match plan {
        Plan::Leave => return Ok(()),
        Plan::Refuse(failure) => return Err(failure),
        Plan::Remove => return sidecar.remove_bucket(bucket).await,
        Plan::Create => match sidecar.create(bucket).await? {
            Ok(id) => id,
            Err(fault) if fault.cause == Cause::AlreadyExists => {
                let taken = Failure::retry(CREATE, format_args!("its name is taken: {fault}"));
                return Err(taken.again_after(RETRY_REJECTED));
            }
            Err(fault) if fault.cause == Cause::Rejected && bucket.spec.parameters.is_some() => {
                let advised = Fault::new(fault.cause, format_args!("{fault}. {AFTER_CLASS_EDIT}"));
                return Err(advised.failure(CREATE));
            }
            Err(fault) => return Err(fault.failure(CREATE)),
        },
        Plan::MarkReady {
            id,
            parameters,
            warning,
        } => {
            if let Some(warning) = warning {
                sidecar
                    .events
                    .warn(bucket, "ParametersNotInherited", &warning);
            }
            let edit = |bucket: &mut Bucket| {
                bucket.add_finalizer(finalizer::BUCKET);
                bucket.spec.parameters = bucket.spec.parameters.take().or(parameters);
            };
            sidecar.cluster.update(bucket, edit).await?;
            id
        }
    };
    sidecar.set_ready(bucket, id).await?;
    // Neither waits for the other, since a tenant can make each fail.
    let removed = sidecar.remove_orphans(bucket).await;
    sidecar.tell_claim(bucket).await.and(removed)?;
    // An access that has no record yet needs the parameters that are kept for it.
    if !is_named_by_access(sidecar, bucket) {
        sidecar.release_unused(bucket).await?;
    }
    Ok(())
}

impl Sidecar {
    async fn set_ready(&self, bucket: &mut Bucket, id: String) -> Result<(), Failure> {
        let is_new = bucket.status.bucket_id.is_empty();
        let ready = |it: &mut Bucket| (it.status.bucket_id, it.status.bucket_ready) = (id, true);
        self.cluster.update_status(bucket, ready).await?;
        if is_new {
            let note = format!("bucket {} is ready", bucket.status.bucket_id);
            self.events.announce(bucket, "BucketReady", &note);
        }
        Ok(())
    }

    /// The bucket's ID, or why the driver gave none.
    async fn create(&self, bucket: &mut Bucket) -> Result<Result<String, Fault>, Failure> {
        self.driver.ensure_present()?;
        let (name, may_exist) = (bucket.name_any(), may_exist(bucket));
        self.cluster
            .update(bucket, |bucket| {
                bucket.add_finalizer(finalizer::BUCKET);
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
        if fault.cause == Cause::AlreadyExists && may_exist && has_unique_name(bucket) {
            let note = format!(
                "an earlier call made the bucket and its answer was lost: taking {name} as its ID"
            );
            self.events.announce(bucket, "BucketRecovered", &note);
            return Ok(Ok(name));
        }
        if fault.cause != Cause::Unknown && !may_exist {
            self.edit_ledger(bucket, |bucket, _| bucket.annotate(ATTEMPTED, REFUSED))
                .await?;
        }
        Ok(Err(fault))
    }

    /// Upstream's controller leaves this to the sidecar, and can undo it.
    async fn tell_claim(&self, bucket: &Bucket) -> Result<(), Failure> {
        let [namespace, name, _] = bucket.claim();
        let status = bucket.claim_status();
        let is_behind = |claim: &BucketClaim| {
            bucket.is_bound_to(claim)
                && claim.status != status
                && ["", &status.bucket_name].contains(&claim.status.bucket_name.as_str())
        };
        match self
            .claims
            .get(&Key::new(namespace, name))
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

    async fn release_unused(&self, bucket: &mut Bucket) -> Result<(), Failure> {
        if Record::uids(bucket).next().is_some() {
            return Ok(());
        }
        let mut released = bucket.clone();
        ledger::edit(&mut released, |bucket, ledger| {
            bucket.remove_finalizer(finalizer::BUCKET_IN_USE);
            ledger.parameters.clear();
        })?;
        self.cluster
            .update(bucket, |bucket| *bucket = released)
            .await
    }
}
