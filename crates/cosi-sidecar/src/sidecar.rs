//! The watches, and what each change wakes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cosi_api::{
    Bucket, BucketAccess, BucketAccessClass, BucketClaim, Meta, finalizer,
    reconcile::{Cluster, Dependents, Locks, Mirror, Queue},
};
use ctrl_common::{Backoff, Context, Key, Limits, Need};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::{access::NOTED_BUCKET, driver::Driver, ledger::Record, secret};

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
    /// Taken by UID to work on the accounts of an access, which its Bucket does too once it has gone.
    pub access_turns: Locks,
    pub accesses_by_claim: Dependents,
    /// By their namespace and the Bucket that their annotation names.
    pub accesses_by_bucket: Dependents,
    /// By the UIDs of the accesses that they have records of.
    pub buckets_by_access: Dependents,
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
        access_turns: Locks::default(),
        accesses_by_bucket: Dependents::default(),
        buckets_by_access: Dependents::default(),
        buckets_by_claim: Dependents::default(),
        accesses_by_class: Dependents::default(),
        accesses_by_secret: Dependents::default(),
    });
    let reconcile = async { tokio::join!(this.buckets.run(&this), this.accesses.run(&this)) };
    let watch = async {
        tokio::join!(
            this.claims.follow(&this.cluster, |key, before, after| this
                .claim_changed(key, before, after)),
            this.classes
                .follow(&this.cluster, |key, _, _| this.class_changed(key)),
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
        let changed = |key: &Key, before: Option<&Secret>, after: Option<&Secret>| {
            // The spec of its access may have been edited to name another.
            let owners = before
                .into_iter()
                .chain(after)
                .flat_map(Secret::owner_references);
            self.accesses
                .wake(owners.map(|owner| Key::new(key.namespace(), &owner.name)));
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
            let keys = self.buckets_by_claim.of(key);
            for bucket in keys
                .iter()
                .filter_map(|key| self.buckets.mirror.get("", key.name()))
            {
                self.wake_recorded(&bucket, |_| true);
            }
            self.buckets.wake(keys);
        }
    }

    fn class_changed(&self, key: &Key) {
        self.accesses.wake(self.accesses_by_class.of(key));
        let is_ours = |bucket: &Bucket| self.driver.is_named(&bucket.spec.driver_name);
        for bucket in self.buckets.mirror.filter(is_ours) {
            self.wake_recorded(&bucket, |record| record.spec.class == key.name());
        }
    }

    /// The indexes of accesses go by their specs, which tenants can edit. This goes by the records.
    fn wake_recorded(&self, bucket: &Bucket, wanted: impl Fn(&Record) -> bool) {
        self.accesses.wake(
            Record::all(bucket)
                .filter(wanted)
                .map(|record| record.key()),
        );
    }

    pub fn bucket_changed(&self, key: &Key, before: Option<&Bucket>, after: Option<&Bucket>) {
        self.buckets_by_claim
            .update(key, before.map(claim_key), after.map(claim_key));
        let uids = |bucket: Option<&Bucket>| -> BTreeSet<Key> {
            let uids = bucket.into_iter().flat_map(Record::uids);
            uids.map(|uid| Key::new("", uid)).collect()
        };
        let (had, has) = (uids(before), uids(after));
        let (dropped, added) = (&had - &has, &has - &had);
        // Of two Buckets with a record of one access, one has to give way.
        self.buckets
            .wake(added.iter().flat_map(|uid| self.buckets_by_access.of(uid)));
        self.buckets_by_access
            .update(key, dropped.iter().cloned(), added);
        if let Some(before) = before.filter(|_| !dropped.is_empty()) {
            // An admin may have replaced the Bucket. The access then gets its record back.
            self.wake_recorded(before, |record| {
                !record.account.is_empty() && dropped.contains(&Key::new("", &record.uid))
            });
        }
        // Every grant writes to the Bucket, and must not wake all of its other accesses.
        let matters = |bucket: &Bucket| {
            let annotations = [crate::bucket::ABANDON, secret::BUCKET_NAME]
                .map(|key| bucket.annotation(key).map(str::to_owned));
            (
                bucket.spec.clone(),
                bucket.status.clone(),
                bucket.is_deleted(),
                annotations,
            )
        };
        if before.map(matters) != after.map(matters) {
            for bucket in before.into_iter().chain(after) {
                self.accesses
                    .wake(self.accesses_by_claim.of(&claim_key(bucket)));
                self.wake_recorded(bucket, |_| true);
            }
        }
    }

    pub fn access_changed(
        &self,
        key: &Key,
        before: Option<&BucketAccess>,
        after: Option<&BucketAccess>,
    ) {
        let targets = |access: &BucketAccess| {
            let bucket = access.annotation(NOTED_BUCKET).unwrap_or_default();
            [
                Key::new(key.namespace(), &access.spec.bucket_claim_name),
                Key::new(key.namespace(), bucket),
                Key::new("", &access.spec.bucket_access_class_name),
                Key::new(key.namespace(), &access.spec.credentials_secret_name),
            ]
        };
        let (was, is) = (before.map(targets), after.map(targets));
        let indexes = [
            &self.accesses_by_claim,
            &self.accesses_by_bucket,
            &self.accesses_by_class,
            &self.accesses_by_secret,
        ];
        for (place, index) in indexes.into_iter().enumerate() {
            let target =
                |targets: &Option<[Key; 4]>| targets.as_ref().map(|targets| targets[place].clone());
            index.update(key, target(&was), target(&is));
        }
        let (Some(before), Some([claim, ..])) = (before, &was) else {
            return;
        };
        let is_done_with_bucket = after.is_none_or(|after| {
            after.id() != before.id()
                || after.spec.bucket_claim_name != before.spec.bucket_claim_name
                || (after.is_deleted() && !after.is_held(finalizer::ACCESS))
        });
        if is_done_with_bucket {
            self.buckets.wake(self.buckets_by_claim.of(claim));
            self.buckets
                .wake(self.buckets_by_access.of(&Key::new("", before.id())));
        }
    }
}

pub fn claim_key(bucket: &Bucket) -> Key {
    let [namespace, name, _] = bucket.claim();
    Key::new(namespace, name)
}
