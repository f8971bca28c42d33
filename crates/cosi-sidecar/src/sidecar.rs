//! The watches, and what each change wakes.

use std::{sync::Arc, time::Duration};

use cosi_api::{
    Bucket, BucketAccess, BucketAccessClass, BucketClaim, Meta, finalizer,
    reconcile::{Cluster, Dependents, Locks, Mirror, Queue},
};
use ctrl_common::{Backoff, Context, Key, Limits, Need};
use k8s_openapi::api::core::v1::Secret;

use crate::{
    access::{Progress, Record},
    driver::Driver,
    ledger::Ledger,
    secret,
};

#[derive(Clone, Copy)]
pub struct Settings {
    pub workers: u16,
    pub secret_poll_interval: Duration,
    pub call_timeout: Duration,
}

pub struct Sidecar {
    pub settings: Settings,
    pub cluster: Cluster,
    pub driver: Arc<Driver>,
    pub buckets: Arc<Queue<Bucket>>,
    pub accesses: Arc<Queue<BucketAccess>>,
    pub claims: Mirror<BucketClaim>,
    pub classes: Mirror<BucketAccessClass>,
    pub secrets: Mirror<Secret>,
    /// Taken by name to write to a Bucket, so that its accesses do not race each other.
    pub bucket_writes: Locks,
    pub accesses_by_claim: Dependents,
    /// By the Bucket that they record or, until they record one, by their claim.
    pub accesses_by_use: Dependents,
    pub buckets_by_claim: Dependents,
    accesses_by_class: Dependents,
    accesses_by_secret: Dependents,
}

pub async fn run(context: &Context, driver: Arc<Driver>, settings: Settings) -> anyhow::Result<()> {
    let status = |resource| Need::new("objectstorage.k8s.io", "v1alpha1", resource, &["update"]);
    context
        .require(&[
            Need::of::<Bucket>(&["get", "list", "watch", "update"]),
            Need::of::<BucketClaim>(&["get", "list", "watch", "update"]),
            Need::of::<BucketAccess>(&["get", "list", "watch", "update", "delete"]),
            Need::of::<BucketAccessClass>(&["list", "watch"]),
            Need::of::<Secret>(&["get", "create", "update", "delete"]),
            status("buckets/status"),
            status("bucketclaims/status"),
            status("bucketaccesses/status"),
        ])
        .await;
    let cluster = Cluster::new(context, "cosi")?;
    let mut limits = Limits::default();
    limits.workers = settings.workers.into();
    limits.backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(120));
    // Each call has its own deadline. This one must let every worker queue for the same bucket.
    limits.deadline += settings
        .call_timeout
        .saturating_mul(4 * u32::from(settings.workers));
    let this = Arc::new(Sidecar {
        buckets: Queue::new(&cluster, "bucket", limits),
        accesses: Queue::new(&cluster, "bucketaccess", limits),
        settings,
        cluster,
        driver,
        claims: Mirror::default(),
        classes: Mirror::default(),
        secrets: Mirror::default(),
        bucket_writes: Locks::default(),
        accesses_by_claim: Dependents::default(),
        accesses_by_use: Dependents::default(),
        buckets_by_claim: Dependents::default(),
        accesses_by_class: Dependents::default(),
        accesses_by_secret: Dependents::default(),
    });
    let reconcile = async { tokio::join!(this.buckets.run(&this), this.accesses.run(&this)) };
    let watch = async {
        tokio::join!(
            this.claims.follow(&this.cluster, |key, before, after| this
                .claim_changed(key, before, after)),
            this.classes.follow(&this.cluster, |key, _, _| this
                .accesses
                .wake(this.accesses_by_class.of(key))),
            this.follow_secrets(),
            this.follow_driver(),
        )
    };
    tokio::select! {
        _ = reconcile => {}
        _ = watch => {}
    }
    Ok(())
}

impl Sidecar {
    /// Waits until every cache has been filled once.
    pub async fn listed(&self) {
        self.buckets.mirror.listed().await;
        self.accesses.mirror.listed().await;
        self.claims.listed().await;
        self.classes.listed().await;
        self.secrets.listed().await;
    }

    async fn follow_secrets(&self) {
        let label = format!(
            "{}={}",
            secret::LABEL,
            secret::label_value(self.driver.name())
        );
        let changed = |key: &Key, _: Option<&Secret>, _: Option<&Secret>| {
            self.accesses.wake(self.accesses_by_secret.of(key))
        };
        self.secrets
            .follow_if_allowed(&self.cluster, &label, changed)
            .await;
        tracing::info!("not allowed to watch Secrets: polling them");
        self.accesses.wake_all();
    }

    async fn follow_driver(&self) {
        loop {
            self.driver.returned().await;
            self.buckets.wake_all();
            self.accesses.wake_all();
        }
    }

    fn claim_changed(&self, key: &Key, before: Option<&BucketClaim>, after: Option<&BucketClaim>) {
        // A Bucket's error is copied to its claim, and must not come back as a reason to retry.
        let matters = |claim: &BucketClaim| {
            (
                claim.id().to_owned(),
                claim.status.clone(),
                claim.is_deleted(),
            )
        };
        if before.map(matters) != after.map(matters) {
            self.accesses.wake(self.accesses_by_claim.of(key));
            self.buckets.wake(self.buckets_by_claim.of(key));
        }
    }

    pub fn bucket_changed(&self, key: &Key, before: Option<&Bucket>, after: Option<&Bucket>) {
        self.buckets_by_claim
            .update(key, before.map(claim_key), after.map(claim_key));
        // Every rotation writes to the Bucket, and must not wake all of its other accesses.
        let matters = |bucket: &Bucket| {
            let annotations = [crate::bucket::ABANDON, secret::BUCKET_NAME]
                .map(|key| bucket.annotation(key).map(str::to_owned));
            (
                bucket.spec.clone(),
                bucket.status.clone(),
                bucket.is_deleted(),
                bucket.is_held(finalizer::BUCKET_IN_USE),
                annotations,
            )
        };
        if before.map(matters) != after.map(matters) {
            self.accesses.wake(self.accesses_by_use.of(key));
            self.accesses.wake(
                after
                    .into_iter()
                    .flat_map(|bucket| self.accesses_by_claim.of(&claim_key(bucket))),
            );
        }
        if let Some(after) = after {
            let (before, namespace) =
                (before.map(Ledger::of).unwrap_or_default(), after.claim()[0]);
            let added = Ledger::of(after)
                .revokes
                .into_iter()
                .filter(|revoke| !before.revokes.contains(revoke));
            // A granted access may have missed an entry in a stale Bucket. One that is still trying reads
            // the server, and being woken by its own entry would have it make key after key.
            let is_granted = |name: &str| {
                let record = self
                    .accesses
                    .mirror
                    .get(namespace, name)
                    .and_then(|access| Record::of(&access));
                record.is_some_and(|record| record.progress == Progress::Granted)
            };
            let granted = added.filter(|revoke| is_granted(&revoke.access));
            self.accesses
                .wake(granted.map(|revoke| Key::new(namespace, &revoke.access)));
        }
    }

    pub fn access_changed(
        &self,
        key: &Key,
        before: Option<&BucketAccess>,
        after: Option<&BucketAccess>,
    ) {
        let targets = |access: &BucketAccess| {
            let record = Record::of(access);
            let spec = record.as_ref().map_or(&access.spec, |record| &record.spec);
            let claim = Key::new(key.namespace(), &spec.bucket_claim_name);
            [
                record
                    .as_ref()
                    .map_or(claim.clone(), |record| Key::new("", &record.bucket)),
                claim,
                Key::new("", &spec.bucket_access_class_name),
                Key::new(key.namespace(), &spec.credentials_secret_name),
            ]
        };
        let (was, is) = (before.map(targets), after.map(targets));
        let indexes = [
            &self.accesses_by_use,
            &self.accesses_by_claim,
            &self.accesses_by_class,
            &self.accesses_by_secret,
        ];
        for (place, index) in indexes.into_iter().enumerate() {
            let target =
                |targets: &Option<[Key; 4]>| targets.as_ref().map(|targets| targets[place].clone());
            index.update(key, target(&was), target(&is));
        }
        let is_released =
            after.is_none_or(|access| access.is_deleted() && !access.is_held(finalizer::ACCESS));
        if let Some([used, claim, ..]) = &was
            && (is_released
                || is
                    .as_ref()
                    .is_some_and(|[_, new_claim, ..]| new_claim != claim))
        {
            self.buckets.wake(
                self.buckets_by_claim
                    .of(claim)
                    .into_iter()
                    .chain([used.clone()]),
            );
        }
    }
}

pub fn claim_key(bucket: &Bucket) -> Key {
    let [namespace, name, _] = bucket.claim();
    Key::new(namespace, name)
}
