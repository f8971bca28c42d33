//! From a decision to grant, to credentials in the Secret.

use std::time::Duration;

use cosi_api::{BucketAccess, Parameters};
use ctrl_common::{Failure, Key, Meta};
use flotilla_text::names::is_name;
use jiff::{Timestamp, Unit};
use k8s_openapi::api::core::v1::Secret;

use crate::{
    access::plan::{Observed, Why, later, unconfirmed, waiting_for_bucket},
    driver::{Authentication, Cause, Grant, RETRY_REJECTED},
    ledger::{self, Ledger, Record, class_version},
    secret::{self, Spec, Stamp},
    sidecar::Sidecar,
};

/// Bounds the ledger: beyond this many, the oldest of an access's old keys loses its grace.
const OLD_KEYS: usize = 4;

/// What is asked of the driver.
pub struct Request {
    /// The ledger's key for `parameters`.
    version: String,
    parameters: Parameters,
    authentication: Authentication,
    /// As the class spells it.
    authentication_type: String,
}

impl Sidecar {
    /// What the class says or, once that is deleted or names another driver, what it said at the last grant.
    fn request(&self, seen: &Observed) -> Result<Request, Failure> {
        let (record, of_bucket) = (&seen.record, &seen.bucket.spec.driver_name);
        let class_name = &record.spec.class;
        let (version, parameters, authentication_type) = match seen.class_of_store() {
            Some(class)
                if !self.driver.is_named(&class.driver_name)
                    || !self.driver.is_named(of_bucket) =>
            {
                let mismatch = format!(
                    "the class is for driver {}, but the bucket belongs to driver {of_bucket}",
                    class.driver_name
                );
                return Err(Failure::stall("spec.bucketAccessClassName", mismatch));
            }
            Some(class) => (
                class_version(class),
                class.parameters.clone(),
                &class.authentication_type,
            ),
            None => {
                let kept = seen.ledger().parameters.remove(&record.parameters);
                let kept = kept
                    .filter(|_| record.granted_at.is_some() && !record.authentication.is_empty());
                let missing = || Failure::wait(format_args!("BucketAccessClass {class_name}"));
                (
                    record.parameters.clone(),
                    kept.ok_or_else(missing)?,
                    &record.authentication,
                )
            }
        };
        let authentication = Authentication::parse(authentication_type).ok_or_else(|| {
            Failure::stall(
                "authenticationType",
                format_args!("is neither Key nor IAM in BucketAccessClass {class_name}"),
            )
        })?;
        Ok(Request {
            version,
            parameters,
            authentication,
            authentication_type: authentication_type.clone(),
        })
    }

    /// Makes every check that needs neither the driver nor the API server.
    pub fn ensure_grantable(
        &self,
        access: &BucketAccess,
        seen: &Observed,
    ) -> Result<Request, Failure> {
        let record = &seen.record;
        if record.is_unconfirmed {
            return Err(unconfirmed(record));
        }
        let request = self.request(seen).map_err(Failure::for_admin)?;
        if !seen.is_claimed || !seen.bucket.is_usable() {
            return Err(waiting_for_bucket(&record.spec.claim).for_admin());
        }
        if record.granted_at.is_some() {
            return Ok(request);
        }
        if request.authentication == Authentication::Iam
            && access.spec.service_account_name.is_empty()
        {
            return Err(Failure::stall(
                "spec.serviceAccountName",
                "is needed for IAM authentication",
            ));
        }
        if !is_name(&record.spec.secret) {
            return Err(Failure::stall(
                "spec.credentialsSecretName",
                "is not a valid name for a Secret",
            ));
        }
        let claim = self
            .claims
            .get(&Key::new(&record.namespace, &record.spec.claim));
        if !claim.is_some_and(|claim| claim.status.bucket_ready && !claim.is_deleted()) {
            return Err(waiting_for_bucket(&record.spec.claim));
        }
        if record.open.is_none() {
            ledger::ensure_room_for_access(&seen.bucket)?;
        }
        seen.options(access).failure.map_or(Ok(request), Err)
    }

    pub(super) async fn grant(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
        why: Why,
    ) -> Result<(), Failure> {
        let request = self.ensure_grantable(access, seen)?;
        self.driver.ensure_present()?;
        let is_first = seen.record.granted_at.is_none();
        match &seen.secret {
            Some(secret) if secret.immutable == Some(true) => {
                return Err(Failure::stall(
                    "spec.credentialsSecretName",
                    "the Secret is immutable: delete it to get a new one",
                ));
            }
            None if !is_first || why != Why::First => {
                let secret = secret::empty(access, &seen.record.spec.secret);
                self.cluster.create_dry_run(&secret).await?;
            }
            _ => {}
        }
        if is_first {
            self.mark(access, seen).await?;
        }
        // A Secret without a status is what an interrupted grant of upstream's leaves.
        let may_exist = why == Why::Unfinished || (is_first && seen.secret.is_some());
        self.open_request(seen, &request, why).await?;
        // The Bucket's deletion waits only for the records that it had before.
        let answer = match seen.bucket.is_deleted() {
            true => {
                return self
                    .close_request(seen, may_exist, waiting_for_bucket(&seen.record.spec.claim))
                    .await;
            }
            false => {
                self.ask(
                    access,
                    seen,
                    request.authentication,
                    &request.parameters,
                    may_exist,
                )
                .await?
            }
        };
        match answer {
            Ok(grant) => self.deliver(access, seen, &request, &grant).await,
            Err(fault) => {
                let may_exist =
                    may_exist || matches!(fault.cause, Cause::Unknown | Cause::AlreadyExists);
                self.close_request(seen, may_exist, fault.failure("grant access"))
                    .await
            }
        }
    }

    /// Records that the driver may be about to make an account.
    async fn open_request(
        &self,
        seen: &mut Observed,
        request: &Request,
        why: Why,
    ) -> Result<(), Failure> {
        let mut record = seen.record.clone();
        // An account whose key never reached the Secret is ended, and its request is made again.
        let undelivered = (why == Why::Unfinished && record.open.is_none()).then(|| {
            record.request = record.request.saturating_sub(1);
            std::mem::take(&mut record.account)
        });
        record.open = Some(request.version.clone());
        self.write_record(&mut seen.bucket, &record, |ledger| {
            ledger
                .parameters
                .insert(request.version.clone(), request.parameters.clone());
            if let Some(account) = &undelivered {
                ledger.end_by(&record, account, &record.parameters, Timestamp::now());
            }
        })
        .await?;
        seen.record = record;
        Ok(())
    }

    /// Fails with `failure`. Left open, a request that made no account would have to be revoked,
    /// which some drivers never do.
    async fn close_request(
        &self,
        seen: &mut Observed,
        may_exist: bool,
        failure: Failure,
    ) -> Result<(), Failure> {
        if !may_exist {
            seen.record.open = None;
            self.write_record(&mut seen.bucket, &seen.record, |_| {})
                .await?;
        }
        Err(failure)
    }

    async fn deliver(
        &self,
        access: &mut BucketAccess,
        seen: &mut Observed,
        request: &Request,
        grant: &Grant,
    ) -> Result<(), Failure> {
        // A driver may hand out one account for every name. Revoking it would end the key in use.
        let is_new = grant.account != seen.record.account;
        let (mut spec, warning) = match Spec::from_grant(
            grant,
            &seen.record.spec.protocol,
            &request.authentication_type,
        ) {
            Ok(usable) => usable,
            Err(cause) => {
                let failure = Failure::retry("grant access", cause)
                    .again_after(RETRY_REJECTED)
                    .for_admin();
                seen.record.open = None;
                let useless = is_new.then_some(grant.account.as_str());
                let record = &seen.record;
                self.record_or_revoke(
                    &mut seen.bucket,
                    record,
                    useless,
                    &request.parameters,
                    |ledger| {
                        if let Some(account) = useless {
                            ledger.end_by(record, account, &request.version, Timestamp::now());
                        }
                    },
                )
                .await?;
                return Err(failure);
            }
        };
        let (old, options, now) = (&seen.record, seen.options(access), Timestamp::now());
        let grace = match ledger::has_room_for_old_key(&seen.bucket) {
            true => options.grace,
            false => Duration::ZERO,
        };
        let came_with_zero =
            options.own_grace == Some(Duration::ZERO) && old.grace != options.own_grace_text;
        let record = Record {
            request: old.request + 1,
            open: None,
            account: grant.account.clone(),
            parameters: request.version.clone(),
            authentication: request.authentication_type.clone(),
            granted_at: Some(now.round(Unit::Millisecond).unwrap_or(now)),
            rotated_for: [0, 1].map(|side| {
                options.rotate[side]
                    .as_ref()
                    .unwrap_or(&old.rotated_for[side])
                    .clone()
            }),
            grace: match old.granted_at {
                None => options.own_grace_text.clone(),
                Some(_) => old.grace.clone(),
            },
            restores_grace: old.restores_grace
                || (old.granted_at.is_some()
                    && came_with_zero
                    && options.asked(&old.rotated_for)[0]),
            ..old.clone()
        };
        let account = is_new.then_some(grant.account.as_str());
        self.record_or_revoke(
            &mut seen.bucket,
            &record,
            account,
            &request.parameters,
            |ledger| replace_account(ledger, old, &record, later(now, grace), now),
        )
        .await?;
        seen.record = record;

        if let Some(warning) = warning {
            self.events.warn(access, "BadExpiry", warning);
        }
        spec.bucket_name = secret::bucket_name(&seen.bucket);
        let class = seen.class_of_secret().cloned();
        let fill = |secret: &mut Secret| {
            secret::render(
                secret,
                access,
                self.driver.name(),
                spec,
                options.extras.as_ref(),
            );
            Stamp::of_record(&seen.record).write(secret);
            // The next plan reports a bad template.
            secret::render_templates(secret, access, class.as_ref());
        };
        match &mut seen.secret {
            Some(secret) => self.cluster.update(secret, fill).await,
            None => {
                let mut secret = secret::empty(access, &seen.record.spec.secret);
                fill(&mut secret);
                seen.secret = Some(self.cluster.create(&secret).await?);
                Ok(())
            }
        }
    }
}

fn replace_account(
    ledger: &mut Ledger,
    old: &Record,
    new: &Record,
    due: Timestamp,
    now: Timestamp,
) {
    ledger.end_all_by(old, due);
    ledger.forget(&new.uid, &new.account);
    let own = ledger
        .revokes
        .iter_mut()
        .filter(|revoke| revoke.uid == new.uid);
    for revoke in own.rev().skip(OLD_KEYS) {
        revoke.due = revoke.due.min(now);
    }
}
