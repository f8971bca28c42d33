//! What is watched, and which Buckets and accesses each change wakes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cosi_api::{Bucket, BucketAccess, BucketAccessClass, BucketClaim, finalizer};
use ctrl_common::{Backoff, Change, Context, Controller, Key, Limits, Locks, Meta, Need, Watch};
use k8s_openapi::api::core::v1::Secret;
use prometheus::register_int_counter_vec_with_registry;

use crate::{
    bucket::ABANDON,
    driver::Driver,
    ledger::Record,
    secret,
    sidecar::{
        ACCESSES_BY_CLAIM, ACCESSES_BY_CLASS, ACCESSES_BY_SECRET, BUCKETS_BY_ACCESS,
        BUCKETS_BY_CLAIM, Settings, Sidecar, claim_of_access, claim_of_bucket,
    },
};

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
    let failures = register_int_counter_vec_with_registry!(
        "flotilla_cosi_failures_total",
        "Reconciles that failed, by the reason of their Event.",
        &["reason"],
        context.registry()
    )?;
    let ours = format!("{}={}", secret::LABEL, secret::label_value(driver.name()));
    let sidecar = Arc::new(Sidecar {
        cluster: context.cluster().clone(),
        events: context.events().clone(),
        buckets: Watch::new(context).store(),
        accesses: Watch::new(context).store(),
        claims: Watch::new(context).store(),
        classes: Watch::new(context).store(),
        secrets: Watch::new(context)
            .labels(&ours)
            .optional("not allowed to watch Secrets: polling them")
            .store(),
        bucket_locks: Locks::default(),
        access_locks: Locks::default(),
        settings,
        failures,
        driver,
    });
    // Each call has its own deadline. This one must let every worker queue for the same bucket.
    let calls = (settings.call_timeout).saturating_mul(4 * u32::from(settings.workers));
    let limits = Limits {
        workers: settings.workers.into(),
        deadline: Limits::default().deadline.saturating_add(calls),
        backoff: Backoff::new(Duration::from_millis(100), Duration::from_secs(120)),
    };

    let buckets = Controller::new(context, "bucket", limits, &sidecar.buckets)
        .watches(&sidecar.buckets, with(&sidecar, buckets_of_bucket))
        .watches(&sidecar.claims, with(&sidecar, buckets_of_claim))
        .watches(&sidecar.accesses, with(&sidecar, buckets_of_access));
    let accesses = Controller::new(context, "bucketaccess", limits, &sidecar.accesses)
        .watches(&sidecar.buckets, with(&sidecar, accesses_of_bucket))
        .watches(&sidecar.claims, with(&sidecar, accesses_of_claim))
        .watches(&sidecar.classes, with(&sidecar, accesses_of_class))
        .watches(&sidecar.secrets, with(&sidecar, accesses_of_secret))
        // The spec of a Secret's access may have been edited to name another Secret.
        .owns(&sidecar.secrets);
    // Each access then starts or stops polling its Secret.
    let queue = accesses.queue();
    sidecar.secrets.on_list(move || queue.wake_all());

    let queues = [buckets.queue(), accesses.queue()];
    let follow_driver = async {
        loop {
            sidecar.driver.returned().await;
            queues.iter().for_each(|queue| queue.wake_all());
        }
    };
    let both = async { tokio::join!(buckets.run(sidecar.clone()), accesses.run(sidecar.clone())) };
    tokio::select! {
        _ = both => Ok(()),
        never = follow_driver => never,
    }
}

fn with<T>(
    sidecar: &Arc<Sidecar>,
    concerns: fn(&Sidecar, &Change<T>) -> Vec<Key>,
) -> impl Fn(&Change<T>) -> Vec<Key> + use<T> {
    let sidecar = sidecar.clone();
    move |change| concerns(&sidecar, change)
}

/// A Bucket's error is copied to its claim, and must not come back as a reason to retry.
fn matters(change: &Change<BucketClaim>) -> bool {
    change.alters(|claim| (claim.id(), &claim.status, claim.is_deleted()))
}

/// The UIDs of the accesses that the Bucket has records of.
fn recorded_uids(bucket: Option<&Bucket>) -> BTreeSet<&str> {
    bucket.into_iter().flat_map(Record::uids).collect()
}

/// The accesses that the Bucket's records name. The indexes use specs, which tenants can edit.
fn recorded(bucket: &Bucket, wanted: impl Fn(&Record) -> bool) -> impl Iterator<Item = Key> {
    let records = Record::all(bucket).filter(wanted);
    records.map(|record| record.key())
}

/// Of two Buckets with a record of one access, one has to give its record up.
fn buckets_of_bucket(sidecar: &Sidecar, change: &Change<Bucket>) -> Vec<Key> {
    let added = &recorded_uids(change.after) - &recorded_uids(change.before);
    let holders = |uid| sidecar.buckets.keys(&BUCKETS_BY_ACCESS, &Key::global(uid));
    let holders = added.into_iter().flat_map(holders);
    holders.filter(|key| key != change.key).collect()
}

fn buckets_of_claim(sidecar: &Sidecar, change: &Change<BucketClaim>) -> Vec<Key> {
    match matters(change) {
        true => sidecar.buckets.keys(&BUCKETS_BY_CLAIM, change.key),
        false => Vec::new(),
    }
}

/// The Buckets that an access has stopped using.
fn buckets_of_access(sidecar: &Sidecar, change: &Change<BucketAccess>) -> Vec<Key> {
    let has_stopped = |before: &&BucketAccess| {
        change.after.is_none_or(|after| {
            after.id() != before.id()
                || after.spec.bucket_claim_name != before.spec.bucket_claim_name
                || (after.is_deleted() && !after.has_finalizer(finalizer::ACCESS))
        })
    };
    let Some(before) = change.before.filter(has_stopped) else {
        return Vec::new();
    };
    let buckets = &sidecar.buckets;
    let mut keys = buckets.keys(&BUCKETS_BY_CLAIM, &claim_of_access(before));
    keys.extend(buckets.keys(&BUCKETS_BY_ACCESS, &Key::global(before.id())));
    keys
}

fn accesses_of_bucket(sidecar: &Sidecar, change: &Change<Bucket>) -> Vec<Key> {
    let mut keys = Vec::new();
    let dropped = &recorded_uids(change.before) - &recorded_uids(change.after);
    if let Some(before) = change.before.filter(|_| !dropped.is_empty()) {
        // An admin may have replaced the Bucket. The access then gets its record back.
        keys.extend(recorded(before, |record| {
            !record.account.is_empty() && dropped.contains(&*record.uid)
        }));
    }
    // Every grant writes to the Bucket, and must not wake all of its other accesses.
    let matters = change.alters(|bucket| {
        let annotations = [ABANDON, secret::BUCKET_NAME].map(|key| bucket.annotation(key));
        let is_deleted = bucket.is_deleted();
        (&bucket.spec, &bucket.status, is_deleted, annotations)
    });
    for bucket in change.versions().filter(|_| matters) {
        let claim = claim_of_bucket(bucket);
        keys.extend(sidecar.accesses.keys(&ACCESSES_BY_CLAIM, &claim));
        keys.extend(recorded(bucket, |_| true));
    }
    keys
}

fn accesses_of_claim(sidecar: &Sidecar, change: &Change<BucketClaim>) -> Vec<Key> {
    if !matters(change) {
        return Vec::new();
    }
    let mut keys = sidecar.accesses.keys(&ACCESSES_BY_CLAIM, change.key);
    for bucket in sidecar.buckets.find(&BUCKETS_BY_CLAIM, change.key) {
        keys.extend(recorded(&bucket, |_| true));
    }
    keys
}

fn accesses_of_class(sidecar: &Sidecar, change: &Change<BucketAccessClass>) -> Vec<Key> {
    let mut keys = sidecar.accesses.keys(&ACCESSES_BY_CLASS, change.key);
    let is_ours = |bucket: &Bucket| sidecar.driver.is_named(&bucket.spec.driver_name);
    let is_of_class = |record: &Record| record.spec.class == change.key.name();
    for (_, bucket) in sidecar.buckets.filter(is_ours) {
        keys.extend(recorded(&bucket, is_of_class));
    }
    keys
}

fn accesses_of_secret(sidecar: &Sidecar, change: &Change<Secret>) -> Vec<Key> {
    sidecar.accesses.keys(&ACCESSES_BY_SECRET, change.key)
}
