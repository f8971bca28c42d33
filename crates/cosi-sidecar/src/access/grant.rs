//! From a decision to grant, to credentials in the Secret.

use cosi_api::{
    BucketAccess, BucketAccessClass, Meta, finalizer, is_object_name, reconcile::Problem,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::{
    options::Options,
    plan::{Observed, Why, is_of_last_attempt, later},
    record::{Progress, Record},
    waiting_for_bucket,
};
use crate::{
    driver::{Authentication, Cause, Fault, Grant, RETRY_REJECTED},
    ledger::{Ledger, PendingRevoke, class_version},
    secret::{self, Spec, Stamp},
    sidecar::Sidecar,
};

/// Bounds the ledger: beyond this many, the oldest of an access's old keys loses its grace.
const OLD_KEYS: usize = 4;

/// A request that has passed every check that needs no driver.
pub(super) struct Request {
    class: BucketAccessClass,
    authentication: Authentication,
    options: Options,
}

impl Sidecar {
    pub(super) fn ensure_grantable(
        &self,
        access: &BucketAccess,
        seen: &Observed,
    ) -> Result<Request, Problem> {
        let (spec, bucket) = (&seen.record.spec, &seen.bucket);
        let class_name = &spec.bucket_access_class_name;
        let class = seen
            .class
            .clone()
            .ok_or_else(|| Problem::wait(format_args!("BucketAccessClass {class_name}")))?;
        if !self.driver.is_named(&class.driver_name)
            || !self.driver.is_named(&bucket.spec.driver_name)
        {
            let (of_class, of_bucket) = (&class.driver_name, &bucket.spec.driver_name);
            let mismatch = format!(
                "the class is for driver {of_class}, but the bucket belongs to driver {of_bucket}"
            );
            return Err(Problem::invalid("spec.bucketAccessClassName", mismatch));
        }
        let authentication =
            Authentication::parse(&class.authentication_type).ok_or_else(|| {
                Problem::invalid(
                    "authenticationType",
                    format_args!("is neither Key nor IAM in BucketAccessClass {class_name}"),
                )
            })?;
        if authentication == Authentication::Iam && spec.service_account_name.is_empty() {
            return Err(Problem::invalid(
                "spec.serviceAccountName",
                "is needed for IAM authentication",
            ));
        }
        if !is_object_name(&spec.credentials_secret_name) {
            return Err(Problem::invalid(
                "spec.credentialsSecretName",
                "is not a valid name for a Secret",
            ));
        }
        let claim = self.claims.get(
            &access.namespace().unwrap_or_default(),
            &spec.bucket_claim_name,
        );
        let is_ready = claim.is_some_and(|claim| {
            bucket.is_bound_to(&claim) && claim.status.bucket_ready && !claim.is_deleted()
        });
        if !is_ready || !bucket.is_usable() {
            return Err(waiting_for_bucket(&seen.record));
        }
        Ok(Request {
            options: Options::read(access, &class)?,
            class,
            authentication,
        })
    }

    /// Marks the Bucket as in use, and keeps there the parameters that a revoke will need.
    pub(super) async fn hold_bucket(&self, seen: &mut Observed) -> Result<(), Problem> {
        let class = seen
            .class
            .as_ref()
            .filter(|class| !class.parameters.is_empty());
        let is_kept = |class| {
            Ledger::of(&seen.bucket)
                .parameters
                .contains_key(&class_version(class))
        };
        if seen.bucket.is_deleted()
            || (seen.bucket.is_held(finalizer::BUCKET_IN_USE) && class.is_none_or(is_kept))
        {
            return Ok(());
        }
        self.edit_ledger(&mut seen.bucket, |bucket, ledger| {
            bucket.hold(finalizer::BUCKET_IN_USE);
            ledger
                .parameters
                .extend(class.map(|class| (class_version(class), class.parameters.clone())));
        })
        .await
    }

    pub(super) async fn grant(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
        why: Why,
    ) -> Result<(), Problem> {
        self.ensure_grantable(access, seen)?;
        self.driver.ensure_present()?;
        self.hold_bucket(seen).await?;
        // That may have read a newer Bucket.
        let request = self.ensure_grantable(access, seen)?;
        match &seen.secret {
            Some(secret) if secret.immutable == Some(true) => {
                return Err(Problem::invalid(
                    "spec.credentialsSecretName",
                    "the Secret is immutable: delete it to get a new one",
                ));
            }
            None if why != Why::First => {
                self.cluster
                    .rehearse_create(&secret::empty(
                        access,
                        &seen.record.spec.credentials_secret_name,
                    ))
                    .await?;
            }
            _ => {}
        }
        // A Secret without a status is what an interrupted grant of upstream's leaves.
        let may_exist = why == Why::Unfinished || (why == Why::First && seen.secret.is_some());
        let mut record = Record {
            attempt: access.resource_version().unwrap_or_default(),
            progress: Progress::Open,
            ..seen.record.clone()
        };
        if seen.record.progress == Progress::Granted {
            record.rotation += 1;
        }
        self.write_record(access, seen, record).await?;

        let (bucket_id, name) = (
            seen.record.bucket_id.clone(),
            seen.record.request_name(access),
        );
        let parameters = &request.class.parameters;
        if may_exist && let Err(fault) = self.driver.revoke(&bucket_id, &name, parameters).await {
            self.warn_of_stray_key(access, &name, &fault);
        }
        let ask = || {
            self.driver
                .grant(&bucket_id, &name, request.authentication, parameters)
        };
        let mut answer = ask().await;
        if let Ok(Grant { account, .. }) = &answer
            && may_exist
            && *account != name
            && !self.is_in_use(access, account)
        {
            // The revoke above missed this account, which may hold the lost key beside the new one.
            let has_failed_before = Ledger::of(&seen.bucket)
                .of_access(access.id())
                .any(|revoke| revoke.account == *account);
            match self.driver.revoke(&bucket_id, account, parameters).await {
                Ok(()) => {}
                // Waiting would not help or has not, and the access needs its key.
                Err(fault) if fault.cause == Cause::Rejected || has_failed_before => {
                    self.warn_of_stray_key(access, account, &fault)
                }
                Err(fault) => {
                    let noted = self.leave_to_ledger(
                        access,
                        &seen.record,
                        &mut seen.bucket,
                        account,
                        &fault,
                    );
                    return Err(noted.await);
                }
            }
            answer = ask().await;
        }
        match answer {
            Ok(grant) => self.deliver(access, seen, &request, &grant).await,
            Err(fault) => {
                if !may_exist && !matches!(fault.cause, Cause::Unknown | Cause::AlreadyExists) {
                    self.record_refusal(access, seen).await?;
                }
                Err(fault.problem("grant access"))
            }
        }
    }

    async fn write_record(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
        record: Record,
    ) -> Result<(), Problem> {
        let edit = |access: &mut BucketAccess| {
            access.hold(finalizer::ACCESS);
            record.write(access);
        };
        self.cluster.update(access, edit).await?;
        seen.record = record;
        Ok(())
    }

    /// Were this lost, an account that does not exist would have to be revoked, which some drivers never do.
    async fn record_refusal(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
    ) -> Result<(), Problem> {
        let (open, refused) = (
            &seen.record,
            Record {
                progress: Progress::Refused,
                ..seen.record.clone()
            },
        );
        let edit = |access: &mut BucketAccess| {
            if Record::of(access).is_some_and(|last| last.attempt == open.attempt) {
                refused.write(access);
            }
        };
        self.cluster.record(access, edit).await?;
        seen.record = refused;
        Ok(())
    }

    pub(super) fn warn_of_stray_key(&self, access: &BucketAccess, account: &str, fault: &Fault) {
        let cause = fault.problem("revoke it").message();
        self.cluster.warn(
            access,
            "PossibleStrayKey",
            &format!("account {account} may still work: {cause}"),
        );
    }

    async fn deliver(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
        request: &Request,
        grant: &Grant,
    ) -> Result<(), Problem> {
        let (bucket_id, parameters) = (seen.record.bucket_id.clone(), &request.class.parameters);
        // A driver may hand out one account for every name. Revoking it would end the key in use.
        let is_new = grant.account != access.status.account_id;
        if let Err(problem) = self
            .enter_in_ledger(access, seen, request, &grant.account)
            .await
        {
            // Only this process knows the account's ID.
            if is_new
                && let Err(fault) = self
                    .driver
                    .revoke(&bucket_id, &grant.account, parameters)
                    .await
            {
                self.warn_of_stray_key(access, &grant.account, &fault);
            }
            return Err(problem);
        }
        let (mut spec, warning) = match Spec::from_grant(
            grant,
            &seen.record.spec.protocol,
            &request.class.authentication_type,
        ) {
            Ok(usable) => usable,
            Err(cause) => {
                if is_new {
                    let revoked = self
                        .driver
                        .revoke(&bucket_id, &grant.account, parameters)
                        .await;
                    revoked.map_err(|fault| {
                        Problem::retry("revoke a useless account", format_args!("{cause}; {fault}"))
                    })?;
                }
                self.record_refusal(access, seen).await?;
                self.edit_ledger(&mut seen.bucket, |_, ledger| {
                    ledger.forget(access.id(), &grant.account)
                })
                .await?;
                return Err(Problem::retry("grant access", cause).again_after(RETRY_REJECTED));
            }
        };
        if let Some(warning) = warning {
            self.cluster.warn(access, "BadExpiry", warning);
        }
        spec.bucket_name = secret::bucket_name(&seen.bucket);
        let stamp = Stamp {
            account: grant.account.clone(),
            attempt: seen.record.attempt.clone(),
            granted_at: Timestamp::now(),
            rotated_for: request.options.rotate.clone(),
        };
        let fill = |secret: &mut Secret| {
            secret::render(
                secret,
                access,
                self.driver.name(),
                spec,
                Some(&request.options.extras),
            );
            stamp.write(secret);
        };
        match &mut seen.secret {
            Some(secret) => self.cluster.update(secret, fill).await?,
            None => {
                let mut secret = secret::empty(access, &seen.record.spec.credentials_secret_name);
                fill(&mut secret);
                seen.secret = Some(self.cluster.create(&secret).await?);
            }
        }
        self.finish(access, seen, &grant.account).await
    }

    /// Notes the new account unless the request name tells it, and the one that it replaces.
    async fn enter_in_ledger(
        &self,
        access: &BucketAccess,
        seen: &mut Observed,
        request: &Request,
        account: &str,
    ) -> Result<(), Problem> {
        let (old, record, now) = (&access.status.account_id, &seen.record, Timestamp::now());
        let version = class_version(&request.class);
        if old.is_empty() && account == record.request_name(access) && version == record.class {
            return Ok(());
        }
        let entry = |account: &str, class: &str, due, attempt: &str| PendingRevoke {
            access: access.name_any(),
            uid: access.id().into(),
            account: account.into(),
            class: class.into(),
            due,
            attempt: attempt.into(),
        };
        self.edit_ledger(&mut seen.bucket, |_, ledger| {
            if !old.is_empty() {
                ledger.add(entry(
                    old,
                    &record.class,
                    later(now, request.options.grace),
                    "",
                ));
            }
            let own = ledger
                .revokes
                .iter_mut()
                .filter(|revoke| revoke.uid == access.id());
            own.rev()
                .skip(OLD_KEYS)
                .for_each(|revoke| revoke.due = revoke.due.min(now));
            ledger.add(entry(account, &version, now, &record.attempt));
        })
        .await
    }

    pub(super) async fn finish(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
        account: &str,
    ) -> Result<(), Problem> {
        let previous = access.status.account_id.clone();
        self.cluster
            .update_status(access, |access| {
                (access.status.account_id, access.status.access_granted) = (account.into(), true)
            })
            .await?;
        if previous != account {
            let reason = if previous.is_empty() {
                "AccessGranted"
            } else {
                "AccessRotated"
            };
            let secret = &seen.record.spec.credentials_secret_name;
            self.cluster.announce(
                access,
                reason,
                &format!("Secret {secret} holds the credentials of account {account}"),
            );
        }
        seen.record.progress = Progress::Granted;
        let incoming = Ledger::of(&seen.bucket).revokes.into_iter().find(|revoke| {
            revoke.uid == access.id()
                && revoke.account == account
                && is_of_last_attempt(revoke, &seen.record)
        });
        if let Some(incoming) = incoming {
            self.write_record(
                access,
                seen,
                Record {
                    class: incoming.class,
                    ..seen.record.clone()
                },
            )
            .await?;
            self.edit_ledger(&mut seen.bucket, |_, ledger| {
                ledger.forget(access.id(), account)
            })
            .await?;
        }
        Ok(())
    }
}
