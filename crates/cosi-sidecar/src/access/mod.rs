//! Grants, rotates and revokes credentials.
//!
//! An account is always known before it can exist: the Bucket records the request's name before
//! the call, and the account before its key reaches a Secret.

mod adopt;
mod grant;
mod lost;
mod observe;
mod options;
mod plan;
mod remove;
mod revoke;

use std::time::Duration;

use cosi_api::{
    BucketAccess, Meta, finalizer,
    reconcile::{Outcome, Problem, Reconciler},
};
use ctrl_common::{Group, Key, Next};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

pub use self::adopt::{BUCKET as NOTED_BUCKET, may_have_account};
use self::plan::{Observed, Plan, plan};
use crate::{
    ledger::{GrantedSpec, Record},
    secret,
    sidecar::Sidecar,
};

impl Reconciler<BucketAccess> for Sidecar {
    async fn reconcile(&self, access: &mut BucketAccess) -> Outcome {
        self.listed().await;
        if !self.is_ours(access) {
            return Ok(None);
        }
        let _turn = self.access_turns.lock(access.id()).await;
        if !access.is_deleted() {
            if self.has_key_without_claim(access).await? {
                self.revoke_without_bucket(access).await?;
            }
            let seen = self.observe(access).await?;
            // That may have read a newer access.
            if !access.is_deleted() {
                return self.keep_up(access, seen).await.map(Some);
            }
        }
        self.remove_access(access).await?;
        Ok(Some(Next::OnChange))
    }

    fn reason(access: &BucketAccess) -> &'static str {
        if access.is_deleted() {
            "FailedRevokeAccess"
        } else {
            "FailedGrantAccess"
        }
    }

    /// That of its claim, and so of its Bucket and of the Bucket's other accesses.
    fn group(access: &BucketAccess) -> Group {
        let namespace = access.namespace().unwrap_or_default();
        Group::of(&Key::new(&namespace, &access.spec.bucket_claim_name))
    }

    fn changed(&self, key: &Key, before: Option<&BucketAccess>, after: Option<&BucketAccess>) {
        self.access_changed(key, before, after);
    }
}

impl Sidecar {
    async fn keep_up(
        &self,
        access: &mut BucketAccess,
        mut seen: Observed,
    ) -> Result<Next, Problem> {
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
        let poll = (awaits_secret && !self.secrets.is_followed())
            .then_some(self.settings.secret_poll_interval);
        let next = timer
            .into_iter()
            .chain(poll)
            .min()
            .map_or(Next::OnChange, Next::After);
        maintained.map_err(|problem| problem.keeping(next))?;
        retire_at.map(|_| next)
    }

    /// Carries out plans until nothing is left to do.
    async fn maintain(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
    ) -> Result<(), Problem> {
        if GrantedSpec::of(&access.spec) != seen.record.spec {
            self.cluster.warn(
                access,
                "EditIgnored",
                "the spec changed after the grant, which has no effect: make a new BucketAccess",
            );
        }
        // No chain of plans is this long unless something undoes our writes.
        for _ in 0..10 {
            match plan(access, seen, self.driver.name(), Timestamp::now()) {
                Plan::Keep => return self.mark(access, seen).await,
                Plan::Refuse(problem) => return Err(problem),
                Plan::Grant(why) => self.grant(access, seen, why).await?,
                Plan::Suspend => {
                    let (bucket, record) = (&mut seen.bucket, &mut seen.record);
                    self.revoke_all(bucket, record).await?;
                    let ended = "its keys have ended, because its BucketClaim is gone or has lost the bucket";
                    self.cluster.warn(access, "AccessRevoked", ended);
                }
                Plan::SetStatus(account) => self.set_status(access, seen, &account).await?,
                Plan::Discard(uid) => {
                    let Record {
                        namespace, spec, ..
                    } = &seen.record;
                    self.remove_secret(namespace, &spec.secret, &uid).await?;
                    seen.secret = self.cluster.get(namespace, &spec.secret).await?;
                    seen.secret_left_by = None;
                }
                Plan::Restore => self.restore_secret(access, seen).await?,
                Plan::Rewrite(wanted) => {
                    if let Some(secret) = &mut seen.secret {
                        self.cluster
                            .update(secret, |secret| *secret = *wanted)
                            .await?;
                    }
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
        Err(Problem::retry(
            "settle the Secret",
            "something changes it whenever it is written",
        ))
    }

    async fn mark(&self, access: &mut BucketAccess, seen: &Observed) -> Result<(), Problem> {
        let mark = |access: &mut _| adopt::mark(access, self.driver.name(), &seen.bucket);
        self.cluster.update(access, mark).await
    }

    async fn set_status(
        &self,
        access: &mut BucketAccess,
        seen: &Observed,
        account: &str,
    ) -> Result<(), Problem> {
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
            self.cluster.announce(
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
        seen: &mut Observed,
    ) -> Result<(), Problem> {
        let Some(mut old) = seen.secret.take() else {
            return Ok(());
        };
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
        new.hold(finalizer::SECRET);

        // In a namespace that is being deleted, the Secret stays until its key is revoked.
        self.cluster.rehearse_create(&new).await?;
        self.cluster
            .update(&mut old, |old| old.release(finalizer::SECRET))
            .await?;
        seen.secret = Some(self.cluster.create(&new).await?);
        self.cluster.announce(
            access,
            "SecretRestored",
            &format!(
                "Secret {} was deleted and has been made again",
                new.name_any()
            ),
        );
        Ok(())
    }
}

fn waiting_for_bucket(claim: &str) -> Problem {
    Problem::wait(format_args!(
        "BucketClaim {claim} to exist and its bucket to be ready"
    ))
    .because("WaitingForBucket")
}
