//! What is watched, and which claims each change wakes.

use std::sync::Arc;

use cosi_api::{Bucket, BucketClaim, BucketClass};
use ctrl_common::{Context, Controller, Index, Key, Limits, Need, Watch};
use prometheus::register_int_counter_vec_with_registry;

use crate::claim::{Claims, named_bucket};

const CLAIMS_BY_CLASS: Index<BucketClaim> = Index {
    name: "class",
    keys: |claim| vec![Key::global(&claim.spec.bucket_class_name)],
};
const CLAIMS_BY_BUCKET: Index<BucketClaim> = Index {
    name: "bucket",
    keys: |claim| Vec::from_iter(named_bucket(claim).map(Key::global)),
};

pub async fn run(context: &Context, workers: usize) -> anyhow::Result<()> {
    let status = "bucketclaims/status";
    context
        .require(&[
            Need::of::<BucketClaim>(&["get", "list", "watch", "update"]),
            Need::new("objectstorage.k8s.io", "v1alpha1", status, &["update"]),
            Need::of::<Bucket>(&["get", "list", "watch", "create", "update", "delete"]),
            Need::of::<BucketClass>(&["list", "watch"]),
        ])
        .await;
    let failures = register_int_counter_vec_with_registry!(
        "flotilla_cosi_failures_total",
        "Reconciles that failed, by the reason of their Event.",
        &["reason"],
        context.registry()
    )?;
    let objects = Watch::<BucketClaim>::new(context).store();
    let claims = Arc::new(Claims {
        cluster: context.cluster().clone(),
        events: context.events().clone(),
        buckets: Watch::new(context).store(),
        classes: Watch::new(context).store(),
        failures,
    });
    let limits = Limits {
        workers,
        ..Limits::default()
    };
    let (of_class, of_bucket) = (objects.clone(), objects.clone());
    Controller::new(context, "bucketclaim", limits, &objects)
        .watches(&claims.classes, move |class| {
            of_class.keys(&CLAIMS_BY_CLASS, class.key)
        })
        .watches(&claims.buckets, move |bucket| {
            let mut keys = of_bucket.keys(&CLAIMS_BY_BUCKET, bucket.key);
            let references = bucket.versions().map(Bucket::claim);
            keys.extend(references.map(|[namespace, name, _]| Key::new(namespace, name)));
            keys
        })
        .run(claims)
        .await;
    Ok(())
}
