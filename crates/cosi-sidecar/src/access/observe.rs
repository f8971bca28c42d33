//! Finds an access's Bucket and record, and reads what its plan needs.

use std::sync::Arc;

use cosi_api::{Bucket, BucketAccess, BucketAccessClass, BucketClaim, finalizer};
use ctrl_common::{Failure, Key, Meta};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{
    adopt::{self, Adoption},
    plan::{Observed, Plan, latest_end, plan, waiting_for_bucket},
};
use crate::{
    ledger::{self, Ledger, Record},
    secret,
    sidecar::{BUCKETS_BY_ACCESS, BUCKETS_BY_CLAIM, Sidecar, claim_of_access},
};

/// What kind of work an access needs.
pub enum Found {
    Live(Box<Observed>),
    /// The access may have an account that this Bucket has no record of.
    Unrecorded(Box<Bucket>, Box<Adoption>),
    /// The status names an account, although both the Bucket and the claim are gone.
    KeyWithoutBucket,
    Deleted,
}

impl Sidecar {
    /// The Bucket that has the record of the access with this UID. Where a copy or a race has left
    /// two, it is the older Bucket, and the other gives up its record.
    pub fn recorded_bucket(&self, uid: &str) -> Option<Arc<Bucket>> {
        let buckets = self.buckets.find(&BUCKETS_BY_ACCESS, &Key::global(uid));
        buckets
            .into_iter()
            .min_by_key(|bucket| bucket.creation_timestamp())
    }

    /// The Bucket that an access was or will be granted on.
    pub fn bucket_of(&self, access: &BucketAccess) -> Option<Arc<Bucket>> {
        let (namespace, claim) = (
            access.namespace().unwrap_or_default(),
            &access.spec.bucket_claim_name,
        );
        let noted = || {
            let bucket = self
                .buckets
                .get(&Key::global(access.annotation(adopt::BUCKET)?))?;
            let is_possible = bucket.claim()[0] == namespace
                && (bucket.claim()[1] == claim || adopt::may_be_edited(access));
            (is_possible && !access.status.account_id.is_empty()).then_some(bucket)
        };
        self.recorded_bucket(access.id())
            .or_else(noted)
            .or_else(|| self.bucket_of_claim(&claim_of_access(access)))
    }

    /// Goes by the Bucket's reference, which tenants cannot edit, and so works once the claim is gone.
    fn bucket_of_claim(&self, key: &Key) -> Option<Arc<Bucket>> {
        let claim = self.claims.get(key);
        self.buckets
            .find(&BUCKETS_BY_CLAIM, key)
            .into_iter()
            .filter(|bucket| claim.as_ref().is_none_or(|claim| bucket.is_bound_to(claim)))
            .max_by_key(|bucket| bucket.has_finalizer(finalizer::BUCKET_IN_USE))
    }

    pub(super) fn class(&self, name: &str) -> Option<BucketAccessClass> {
        self.classes
            .get(&Key::global(name))
            .map(Arc::unwrap_or_clone)
    }

    /// False if the access is another driver's, or there is no telling.
    pub(super) fn is_ours(&self, access: &BucketAccess) -> bool {
        let (bucket, class) = (
            self.bucket_of(access),
            self.classes
                .get(&Key::global(&access.spec.bucket_access_class_name)),
        );
        let of_bucket = bucket
            .as_ref()
            .map(|bucket| bucket.spec.driver_name.as_str());
        let of_class = class.as_ref().map(|class| class.driver_name.as_str());
        let noted = access.annotation(adopt::DRIVER);
        let driver = match () {
            () if self.recorded_bucket(access.id()).is_some() => of_bucket,
            () if adopt::may_have_account(access) => of_bucket.or(noted).or(of_class),
            () if access.is_deleted() => noted.or(of_class).or(of_bucket),
            () => of_class.or(of_bucket),
        };
        driver.is_some_and(|driver| self.driver.is_named(driver))
    }

    /// Whether an access names an account although it has neither a Bucket nor a claim.
    async fn has_key_without_claim(&self, access: &BucketAccess) -> Result<bool, Failure> {
        if access.status.account_id.is_empty() || self.bucket_of(access).is_some() {
            return Ok(false);
        }
        let key = claim_of_access(access);
        let claim = self.cluster.get::<BucketClaim>(&key);
        Ok(claim
            .await?
            .is_none_or(|claim| claim.status.bucket_name.is_empty()))
    }

    /// The UID of the access that a Secret of ours was made for, if that access no longer exists.
    async fn left_by(&self, seen: &Observed) -> Result<Option<String>, Failure> {
        let made_for = seen
            .secret
            .as_ref()
            .and_then(|secret| secret::made_for(secret, self.driver.name()));
        let Some(uid) = made_for.filter(|uid| *uid != seen.record.uid) else {
            return Ok(None);
        };
        let owners = self
            .cluster
            .list(&seen.record.namespace, |access: &BucketAccess| {
                access.id() == uid
            });
        Ok(owners.await?.is_empty().then_some(uid))
    }

    /// The record to make, if the access may have an account and the Bucket has no record of it.
    pub(super) async fn observe_adoption(
        &self,
        access: &BucketAccess,
        bucket: &Bucket,
    ) -> Result<Option<Adoption>, Failure> {
        if Record::read(bucket, access.id())?.is_some() || !adopt::may_have_account(access) {
            return Ok(None);
        }
        if !access.is_deleted() {
            ledger::ensure_room_for_access(bucket)?;
        }
        let (spec, ledger) = (adopt::granted_spec(access, bucket), Ledger::read(bucket)?);
        let class = self.class(&spec.class);
        let secret = self.cluster.get(&access.local_key(&spec.secret)).await?;
        Ok(Some(Adoption::new(access, spec, class, secret, &ledger)))
    }

    /// Reads the stores, and the server too unless they say that nothing is to do.
    pub(super) async fn observe(&self, access: &mut BucketAccess) -> Result<Found, Failure> {
        if access.is_deleted() {
            return Ok(Found::Deleted);
        }
        if self.has_key_without_claim(access).await? {
            return Ok(Found::KeyWithoutBucket);
        }
        let bucket = self
            .bucket_of(access)
            .filter(|bucket| !bucket.status.bucket_id.is_empty());
        let bucket = bucket.ok_or_else(|| waiting_for_bucket(&access.spec.bucket_claim_name))?;
        let mut bucket = Arc::unwrap_or_clone(bucket);
        let stored = Record::read(&bucket, access.id())?;
        if stored.is_some() || !adopt::may_have_account(access) {
            let seen = self.observe_stores(
                access,
                stored.clone().unwrap_or_else(|| Record::new(access)),
                bucket,
            )?;
            let now = Timestamp::now();
            let latest = latest_end(access, &seen, now);
            let old = seen.ledger().of_access(access.id());
            let is_due = old
                .iter()
                .any(|revoke| revoke.due <= now || revoke.due > latest);
            if stored.is_none() {
                self.ensure_grantable(access, &seen)?;
            } else if !is_due
                && matches!(plan(access, &seen, self.driver.name(), now), Plan::Keep(_))
            {
                return Ok(Found::Live(seen.into()));
            }
            bucket = seen.bucket;
        }

        self.cluster.refresh(&mut bucket).await?;
        if let Some(adoption) = self.observe_adoption(access, &bucket).await? {
            return Ok(Found::Unrecorded(bucket.into(), adoption.into()));
        }
        let record = Record::read(&bucket, access.id())?;
        // A first grant starts with a write, which fails if the stored access is stale.
        if record.is_some() {
            self.cluster.refresh(access).await?;
        }
        if access.is_deleted() {
            return Ok(Found::Deleted);
        }
        let mut seen = self.observe_stores(
            access,
            record.unwrap_or_else(|| Record::new(access)),
            bucket,
        )?;
        let Record {
            namespace, spec, ..
        } = &seen.record;
        seen.secret = self.cluster.get(&Key::new(namespace, &spec.secret)).await?;
        if !seen.is_claimed {
            let claim = self
                .cluster
                .get::<BucketClaim>(&Key::new(namespace, &spec.claim))
                .await?;
            seen.is_claimed = claim.is_some_and(|claim| seen.bucket.is_bound_to(&claim));
        }
        seen.secret_left_by = self.left_by(&seen).await?;
        Ok(Found::Live(seen.into()))
    }

    fn observe_stores(
        &self,
        access: &BucketAccess,
        record: Record,
        bucket: Bucket,
    ) -> Result<Observed, Failure> {
        Ledger::read(&bucket)?;
        let Record {
            namespace, spec, ..
        } = &record;
        let claim = self.claims.get(&Key::new(namespace, &spec.claim));
        Ok(Observed {
            is_claimed: claim.is_some_and(|claim| bucket.is_bound_to(&claim)),
            // While the recorded class is in doubt, the rotations of the spec's class apply.
            class: (record
                .is_unconfirmed
                .then(|| self.class(&access.spec.bucket_access_class_name))
                .flatten())
            .or_else(|| self.class(&spec.class)),
            secret_left_by: None,
            secret: self
                .secrets
                .get(&Key::new(namespace, &spec.secret))
                .filter(|_| self.secrets.is_current())
                .map(Arc::unwrap_or_clone),
            record,
            bucket,
        })
    }
}
