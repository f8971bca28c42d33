//! Grants, rotates and revokes credentials.
//!
//! An account is always known before it can exist: by the request name that the access records
//! before the call, then by the Bucket's ledger or the status.

mod grant;
mod lost;
mod options;
mod plan;
mod record;
mod revoke;

use std::{sync::Arc, time::Duration};

use cosi_api::{
    Bucket, BucketAccess, BucketAccessClass, Meta, finalizer,
    reconcile::{Outcome, Problem, Reconciler},
};
use ctrl_common::{Group, Key, Next};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use self::plan::{Observed, Plan, plan};
pub use self::record::{Progress, Record};
use crate::{ledger::class_version, secret, sidecar::Sidecar};

/// Whose an access is, and what it was or will be granted on.
struct Target {
    record: Record,
    is_recorded: bool,
    bucket: Option<Bucket>,
    class: Option<BucketAccessClass>,
}

impl Reconciler<BucketAccess> for Sidecar {
    async fn reconcile(&self, access: &mut BucketAccess) -> Outcome {
        self.listed().await;
        if self.target(access).is_none() {
            return Ok(None);
        }
        if access.is_deleted() {
            self.remove_access(access).await?;
            return Ok(Some(Next::OnChange));
        }
        let mut seen = self.observe(access).await?;
        let maintained = self.maintain(access, &mut seen).await;
        // An old key must end on time even if its successor is in trouble.
        let retire_at = self.retire(access, &mut seen).await;
        let timer = |times: [Option<Timestamp>; 2]| {
            let soonest = times.into_iter().flatten().min();
            soonest.map(|at| {
                Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default()
            })
        };
        let poll = (!self.secrets.is_followed()).then_some(self.settings.secret_poll_interval);
        let rotate_at = maintained.map_err(|problem| {
            let retire = retire_at
                .as_ref()
                .map_or(Some(Duration::from_secs(30)), |at| timer([*at, None]));
            let awaits_secret = seen
                .secret
                .as_ref()
                .is_some_and(|secret| secret.is_deleted() || secret.immutable == Some(true));
            let delay = retire
                .into_iter()
                .chain(poll.filter(|_| awaits_secret))
                .min();
            problem.keeping(delay.map_or(Next::OnChange, Next::After))
        })?;
        let delay = timer([rotate_at, retire_at?]).into_iter().chain(poll).min();
        Ok(Some(delay.map_or(Next::OnChange, Next::After)))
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
        let record = Record::of(access);
        let spec = record.as_ref().map_or(&access.spec, |record| &record.spec);
        let namespace = access.namespace().unwrap_or_default();
        Group::of(&Key::new(&namespace, &spec.bucket_claim_name))
    }

    fn changed(&self, key: &Key, before: Option<&BucketAccess>, after: Option<&BucketAccess>) {
        self.access_changed(key, before, after);
    }
}

impl Sidecar {
    /// `None` if the access is another driver's, or there is no telling.
    fn target(&self, access: &BucketAccess) -> Option<Target> {
        let namespace = access.namespace().unwrap_or_default();
        let class = |name| self.classes.get("", name).map(Arc::unwrap_or_clone);
        if let Some(record) = Record::of(access) {
            let bucket = self
                .buckets
                .mirror
                .get("", &record.bucket)
                .map(Arc::unwrap_or_clone);
            if bucket
                .as_ref()
                .is_none_or(|bucket| record.fits(bucket, &namespace))
            {
                let driver = bucket
                    .as_ref()
                    .map_or(&record.driver, |bucket| &bucket.spec.driver_name);
                let class = self
                    .classes
                    .get("", &record.spec.bucket_access_class_name)
                    .map(Arc::unwrap_or_clone);
                let is_ours = self.driver.is_named(driver);
                let record = Record {
                    driver: self.driver.name().into(),
                    ..record
                };
                return is_ours.then_some(Target {
                    record,
                    is_recorded: true,
                    bucket,
                    class,
                });
            }
        }
        let (class, bucket) = (
            class(&access.spec.bucket_access_class_name),
            self.bucket_of_claim(&namespace, &access.spec.bucket_claim_name),
        );
        let refused_by = Record::refused_by(access);
        let progress = match () {
            () if !access.status.account_id.is_empty() => Progress::Granted,
            // Upstream's sidecar adds its finalizer after the call.
            () if access.is_held(finalizer::ACCESS) && refused_by.is_none() => Progress::Open,
            () => Progress::Refused,
        };
        let of_class = class.as_ref().map(|class| class.driver_name.as_str());
        let of_bucket = bucket
            .as_ref()
            .map(|bucket| bucket.spec.driver_name.as_str());
        let driver = match progress {
            Progress::Refused if access.is_deleted() => refused_by.or(of_class).or(of_bucket),
            Progress::Granted => of_bucket.or(of_class),
            _ => of_class.or(of_bucket),
        }?;
        let mut record = Record::assumed(access, self.driver.name(), bucket.as_ref(), progress);
        record.class = class.as_ref().map(class_version).unwrap_or_default();
        self.driver.is_named(driver).then_some(Target {
            record,
            is_recorded: false,
            bucket,
            class,
        })
    }

    /// Goes by the Bucket's reference, which users cannot edit, and so works once the claim is gone.
    fn bucket_of_claim(&self, namespace: &str, name: &str) -> Option<Bucket> {
        let claim = self.claims.get(namespace, name);
        let keys = self.buckets_by_claim.of(&Key::new(namespace, name));
        let buckets = keys
            .iter()
            .filter_map(|key| self.buckets.mirror.get("", key.name()));
        let bound =
            buckets.filter(|bucket| claim.as_ref().is_none_or(|claim| bucket.is_bound_to(claim)));
        bound
            .max_by_key(|bucket| bucket.is_held(finalizer::BUCKET_IN_USE))
            .map(Arc::unwrap_or_clone)
    }

    /// Reads the caches, and the server too unless they say that nothing is to do.
    async fn observe(&self, access: &mut BucketAccess) -> Result<Observed, Problem> {
        let namespace = access.namespace().unwrap_or_default();
        let (mut seen, is_recorded) = self.observe_cached(access)?;
        let is_settled = |access: &BucketAccess, seen: &Observed| {
            let now = Timestamp::now();
            matches!(plan(access, seen, now), Plan::Keep(_))
                && plan::retiring(access, seen)
                    .iter()
                    .all(|revoke| revoke.due > now)
        };
        let secret_name = seen.record.spec.credentials_secret_name.clone();
        seen.secret = self
            .secrets
            .get(&namespace, &secret_name)
            .map(Arc::unwrap_or_clone);
        if !is_settled(access, &seen) {
            if seen.record.progress == Progress::Refused && !is_recorded {
                self.ensure_grantable(access, &seen)?;
            }
            seen.secret = self.cluster.get(&namespace, &secret_name).await?;
        }
        // A first grant starts with a write, which fails if the cached access is stale.
        if is_recorded && !is_settled(access, &seen) {
            let version = access.resource_version();
            self.cluster.refresh(access).await?;
            if access.resource_version() != version {
                return Err(Problem::conflict("read the BucketAccess"));
            }
            self.cluster.refresh(&mut seen.bucket).await?;
        }
        if !is_recorded && seen.record.progress == Progress::Granted {
            let adopt = |access: &mut BucketAccess| {
                access.hold(finalizer::ACCESS);
                seen.record.write(access);
            };
            self.cluster.update(access, adopt).await?;
        }
        Ok(seen)
    }

    fn observe_cached(&self, access: &BucketAccess) -> Result<(Observed, bool), Problem> {
        let Target {
            record,
            is_recorded,
            bucket,
            class,
        } = self
            .target(access)
            .ok_or_else(|| Problem::conflict("read the BucketAccess"))?;
        let bucket = bucket
            .filter(|bucket| !bucket.status.bucket_id.is_empty())
            .ok_or_else(|| waiting_for_bucket(&record))?;
        Ok((
            Observed {
                record,
                bucket,
                class,
                secret: None,
            },
            is_recorded,
        ))
    }

    /// Carries out the plan, and returns when the next rotation is due.
    async fn maintain(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
    ) -> Result<Option<Timestamp>, Problem> {
        if access.spec != seen.record.spec {
            self.cluster.warn(
                access,
                "EditIgnored",
                "the spec changed after the grant, which has no effect: make a new BucketAccess",
            );
        }
        // The longest chain: restore the Secret, grant, finish, rewrite, keep.
        for _ in 0..5 {
            match plan(access, seen, Timestamp::now()) {
                Plan::Keep(rotate_at) => {
                    self.hold_bucket(seen).await?;
                    self.cluster
                        .update(access, |access| access.hold(finalizer::ACCESS))
                        .await?;
                    return Ok(rotate_at);
                }
                Plan::Refuse(problem) => return Err(problem),
                Plan::Grant(why) => self.grant(access, seen, why).await?,
                Plan::Finish(account) => self.finish(access, seen, &account).await?,
                Plan::Restore => self.restore_secret(access, seen).await?,
                Plan::Rewrite(wanted) => {
                    if let Some(secret) = &mut seen.secret {
                        self.cluster
                            .update(secret, |secret| *secret = *wanted)
                            .await?;
                    }
                }
            }
        }
        Err(Problem::retry(
            "settle the Secret",
            "something changes it whenever it is written",
        ))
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
        new.hold(finalizer::SECRET);
        secret::Stamp::of(&old).write(&mut new);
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

fn waiting_for_bucket(record: &Record) -> Problem {
    Problem::wait(format_args!(
        "BucketClaim {} to exist and its bucket to be ready",
        record.spec.bucket_claim_name
    ))
    .because("WaitingForBucket")
}
