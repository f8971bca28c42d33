//! What the reconcilers of Buckets and of BucketAccesses share.

use std::{sync::Arc, time::Duration};

use cosi_api::{Bucket, BucketAccess, BucketAccessClass, BucketClaim};
use ctrl_common::{Cluster, Events, Index, Key, Locks, Meta, Store};
use k8s_openapi::api::core::v1::Secret;
use prometheus::IntCounterVec;

use crate::{access::NOTED_BUCKET, driver::Driver, ledger::Record};

#[derive(Clone, Copy)]
pub struct Settings {
    pub workers: u16,
    pub secret_poll_interval: Duration,
    pub call_timeout: Duration,
}

pub struct Sidecar {
    pub settings: Settings,
    pub cluster: Cluster,
    pub events: Events,
    pub failures: IntCounterVec,
    pub driver: Arc<Driver>,
    /// Every Bucket and every access, of whichever driver.
    pub buckets: Store<Bucket>,
    pub accesses: Store<BucketAccess>,
    pub claims: Store<BucketClaim>,
    pub classes: Store<BucketAccessClass>,
    pub secrets: Store<Secret>,
    /// Taken by name to write to a Bucket, so that its accesses do not race each other.
    pub bucket_locks: Locks,
    /// Taken by UID to work on an access's accounts. The Bucket's reconcile takes it too, to revoke those of a deleted access.
    pub access_locks: Locks,
}

pub const BUCKETS_BY_CLAIM: Index<Bucket> = Index {
    name: "claim",
    keys: |bucket| vec![claim_of_bucket(bucket)],
};
/// By the UIDs of the accesses that they have records of.
pub const BUCKETS_BY_ACCESS: Index<Bucket> = Index {
    name: "access",
    keys: |bucket| Record::uids(bucket).map(Key::global).collect(),
};
pub const ACCESSES_BY_CLAIM: Index<BucketAccess> = Index {
    name: "claim",
    keys: |access| vec![claim_of_access(access)],
};
/// By their own namespace and the Bucket that their annotation names.
pub const ACCESSES_BY_BUCKET: Index<BucketAccess> = Index {
    name: "bucket",
    keys: |access| {
        Vec::from_iter(
            access
                .annotation(NOTED_BUCKET)
                .map(|it| access.local_key(it)),
        )
    },
};
pub const ACCESSES_BY_CLASS: Index<BucketAccess> = Index {
    name: "class",
    keys: |access| vec![Key::global(&access.spec.bucket_access_class_name)],
};
pub const ACCESSES_BY_SECRET: Index<BucketAccess> = Index {
    name: "secret",
    keys: |access| vec![access.local_key(&access.spec.credentials_secret_name)],
};

pub fn claim_of_bucket(bucket: &Bucket) -> Key {
    let [namespace, name, _] = bucket.claim();
    Key::new(namespace, name)
}

pub fn claim_of_access(access: &BucketAccess) -> Key {
    access.local_key(&access.spec.bucket_claim_name)
}
