//! Carries out the plans of a live access.

mod grant;
mod lost;
mod remove;
mod revoke;

use std::time::Duration;

use cosi_api::{Bucket, BucketAccess, finalizer};
use ctrl_common::{Failure, Key, Meta, Next};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::{
    adopt::{self, Adoption},
    options,
    plan::{self, Observed, Plan, plan},
};
use crate::{
    ledger::{GrantedSpec, Record},
    secret,
    sidecar::Sidecar,
};

impl Sidecar {
    /// Brings a live access up to date, ends its old keys, and says when it needs work again.
    pub(super) async fn keep_up(
        &self,
        access: &mut BucketAccess,
        mut seen: Observed,
    ) -> Result<Next, Failure> {
        let maintained = self.maintain(access, &mut seen).await;
        // A key must end on time even if its successor is in trouble.
        let retire_at = self
            .retire(access, &mut seen, maintained.as_ref().err())
            .await;
        let now = Timestamp::now();
        let rotate_at = plan::rotate_at(access, &seen).filter(|at| maintained.is_ok() || *at > now);
        let retry_at = plan::later(now, Duration::from_secs(30));
        let times = [rotate_at, retire_at.clone().unwrap_or(Some(retry_at))];
        let timer = times.into_iter().flatten().min();
        let timer = timer.map(|at| Duration::try_from(at.duration_since(now)).unwrap_or_default());
        let awaits_secret = maintained.is_ok()
            || seen
                .secret
                .is_some_and(|secret| secret.is_deleted() || secret.immutable == Some(true));
        let poll = (awaits_secret && !self.secrets.is_current())
            .then_some(self.settings.secret_poll_interval);
        let timer = timer.into_iter().chain(poll).min();
        let failure = match maintained {
            Ok(bad_template) => retire_at.map(|_| bad_template)?,
            Err(failure) => Some(failure),
        };
        match (failure, timer) {
            (Some(failure), Some(timer)) => Err(failure.again_within(timer)),
            (Some(failure), None) => Err(failure),
            (None, _) => Ok(timer.map_or(Next::OnChange, Next::After)),
        }
    }

    pub(super) async fn adopt(
        &self,
        bucket: &mut Bucket,
        adoption: &Adoption,
    ) -> Result<(), Failure> {
        self.write_record(bucket, &adoption.record, |ledger| adoption.enter(ledger))
            .await
    }

    /// The access's record on an up-to-date Bucket. It is made first if an account may exist without one.
    pub async fn record_or_adopt(
        &self,
        access: &BucketAccess,
        bucket: &mut Bucket,
    ) -> Result<Option<Record>, Failure> {
        if let Some(adoption) = self.observe_adoption(access, bucket).await? {
            self.adopt(bucket, &adoption).await?;
        }
        Record::read(bucket, access.id())
    }

    /// Carries out plans until nothing is left to do, and returns what is wrong with a template.
    async fn maintain(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
    ) -> Result<Option<Failure>, Failure> {
        if GrantedSpec::of(&access.spec) != seen.record.spec {
            self.events.warn(
                access,
                "EditIgnored",
                "the spec changed after the grant, which has no effect: make a new BucketAccess",
            );
        }
        // No chain of plans is this long unless something undoes our writes.
        for _ in 0..10 {
            match plan(access, seen, self.driver.name(), Timestamp::now()) {
                Plan::Keep(bad_template) => {
                    return self.mark(access, seen).await.map(|()| bad_template);
                }
                Plan::Refuse(failure) => return Err(failure),
                Plan::Grant(why) => self.grant(access, seen, why).await?,
                Plan::Suspend => {
                    let (bucket, record) = (&mut seen.bucket, &mut seen.record);
                    self.revoke_all(bucket, record).await?;
                    let ended = "its keys have ended, because its BucketClaim is gone or has lost the bucket";
                    self.events.warn(access, "AccessRevoked", ended);
                }
                Plan::SetStatus(account) => self.set_status(access, seen, &account).await?,
                Plan::Discard(uid) => {
                    let Record {
                        namespace, spec, ..
                    } = &seen.record;
                    self.remove_secret(namespace, &spec.secret, &uid).await?;
                    seen.secret = self.cluster.get(&Key::new(namespace, &spec.secret)).await?;
                    seen.secret_left_by = None;
                }
                Plan::Restore(old) => seen.secret = Some(self.restore_secret(access, *old).await?),
                Plan::Rewrite { mut read, wanted } => {
                    self.cluster.update(&mut *read, |it| *it = *wanted).await?;
                    seen.secret = Some(*read);
                }
                Plan::RestoreGrace => {
                    let grace = &seen.record.grace;
                    self.cluster
                        .update(access, |access| access.annotate(options::GRACE, grace))
                        .await?;
                }
                Plan::Note(record) => {
                    self.write_record(&mut seen.bucket, &record, |_| {}).await?;
                    seen.record = *record;
                }
            }
        }
        Err(Failure::retry(
            "settle the Secret",
            "something changes it whenever it is written",
        ))
    }

    async fn mark(&self, access: &mut BucketAccess, seen: &Observed) -> Result<(), Failure> {
        let mark = |access: &mut _| adopt::mark(access, self.driver.name(), &seen.bucket);
        self.cluster.update(access, mark).await
    }

    async fn set_status(
        &self,
        access: &mut BucketAccess,
        seen: &Observed,
        account: &str,
    ) -> Result<(), Failure> {
        let previous = access.status.account_id.clone();
        self.cluster
            .update_status(access, |access| {
                access.status.account_id = account.into();
                access.status.access_granted = !account.is_empty();
            })
            .await?;
        if previous != account && !account.is_empty() {
            let reason = if previous.is_empty() {
                "AccessGranted"
            } else {
                "AccessRotated"
            };
            let secret = &seen.record.spec.secret;
            self.events.announce(
                access,
                reason,
                &format!("Secret {secret} holds the credentials of account {account}"),
            );
        }
        Ok(())
    }

    async fn restore_secret(
        &self,
        access: &BucketAccess,
        mut old: Secret,
    ) -> Result<Secret, Failure> {
        let mut new = Secret {
            data: old.data.clone(),
            ..secret::empty(access, &old.name_any())
        };
        new.metadata.labels.clone_from(&old.metadata.labels);
        new.metadata
            .annotations
            .clone_from(&old.metadata.annotations);
        new.metadata
            .owner_references
            .clone_from(&old.metadata.owner_references);
        // Under OwnerReferencesPermissionEnforcement, blocking takes a permission on each owner.
        for owner in new.metadata.owner_references.iter_mut().flatten() {
            owner.block_owner_deletion = None;
        }
        new.add_finalizer(finalizer::SECRET);

        // In a namespace that is being deleted, the Secret stays until its key is revoked.
        self.cluster.create_dry_run(&new).await?;
        self.cluster
            .update(&mut old, |old| old.remove_finalizer(finalizer::SECRET))
            .await?;
        let new = self.cluster.create(&new).await?;
        self.events.announce(
            access,
            "SecretRestored",
            &format!(
                "Secret {} was deleted and has been made again",
                new.name_any()
            ),
        );
        Ok(new)
    }
}
