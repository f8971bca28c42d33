//! What the sidecar knows about one BucketAccess, in an annotation of its Bucket.

use cosi_api::{Bucket, BucketAccess, BucketAccessSpec};
use ctrl_common::{Failure, Key, Meta};
use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

/// The access's UID follows.
const PREFIX: &str = "flotilla/access-";

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The parts of an access's spec that a grant rests on. Later edits of the spec have no effect.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct GrantedSpec {
    pub claim: String,
    pub class: String,
    pub secret: String,
    pub protocol: String,
}

impl GrantedSpec {
    /// No name is longer, and the cut keeps a tenant's text from filling the Bucket.
    const LONGEST: usize = 254;

    pub fn of(spec: &BucketAccessSpec) -> Self {
        let cut = |text: &str| text[..text.floor_char_boundary(Self::LONGEST)].to_owned();
        Self {
            claim: cut(&spec.bucket_claim_name),
            class: cut(&spec.bucket_access_class_name),
            secret: cut(&spec.credentials_secret_name),
            protocol: cut(&spec.protocol),
        }
    }

    /// Whether `spec` asks for the same bucket and the same class.
    pub fn gives_same_rights(&self, spec: &BucketAccessSpec) -> bool {
        self.claim == spec.bucket_claim_name && self.class == spec.bucket_access_class_name
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    #[serde(skip)]
    pub uid: String,
    pub namespace: String,
    pub name: String,
    #[serde(flatten)]
    pub spec: GrantedSpec,
    /// `spec` comes from annotations that the tenant could edit, and the access's own spec differs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_unconfirmed: bool,
    /// The number of the open request to the driver, or else of the next one.
    pub request: u64,
    /// Set while that request may have made an account: the ledger's key for its parameters.
    #[serde(default, skip_serializing_if = "is_default")]
    pub open: Option<String>,
    /// The newest account, or empty once that is revoked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub account: String,
    /// The ledger's key for the parameters of the last grant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: String,
    /// The class's `authenticationType` at the last grant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub authentication: String,
    /// The time of the last grant. The Secret has the same, which tells whose key it holds.
    #[serde(default, skip_serializing_if = "is_default")]
    pub granted_at: Option<Timestamp>,
    /// Checksums of `flotilla/rotate` on the access and on its class at the last grant.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotated_for: [String; 2],
    /// The access's own `flotilla/rotate-grace`, apart from a zero that came with a rotation.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grace: String,
    /// Such a zero has served its rotation, and the access is to get `grace` back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restores_grace: bool,
}

impl Record {
    /// The record of an access that was never granted.
    pub fn new(access: &BucketAccess) -> Self {
        Self {
            uid: access.id().into(),
            namespace: access.namespace().unwrap_or_default(),
            name: access.name_any(),
            spec: GrantedSpec::of(&access.spec),
            ..Self::default()
        }
    }

    /// The UIDs of the accesses that have a record on a Bucket.
    pub fn uids(bucket: &Bucket) -> impl Iterator<Item = &str> {
        let keys = bucket.annotations().keys();
        keys.filter_map(|key| key.strip_prefix(PREFIX))
    }

    /// A Bucket's records, apart from damaged ones.
    pub fn all(bucket: &Bucket) -> impl Iterator<Item = Self> {
        Self::uids(bucket).filter_map(|uid| Self::read(bucket, uid).ok()?)
    }

    pub fn read(bucket: &Bucket, uid: &str) -> Result<Option<Self>, Failure> {
        let record = super::read_annotation::<Self>(bucket, &format!("{PREFIX}{uid}"))?;
        Ok(record.map(|record| Self {
            uid: uid.into(),
            ..record
        }))
    }

    pub fn write(&self, bucket: &mut Bucket) {
        let json = serde_json::to_string(self).unwrap_or_default();
        bucket.annotate(&format!("{PREFIX}{}", self.uid), &json);
    }

    pub fn remove(bucket: &mut Bucket, uid: &str) {
        bucket.annotate(&format!("{PREFIX}{uid}"), "");
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    /// The name that the open or the next request has in the call to the driver.
    pub fn request_name(&self) -> String {
        match self.request {
            0 => format!("ba-{}", self.uid),
            number => format!("ba-{}-{number}", self.uid),
        }
    }

    /// The number in one of this access's request names, or `None` for any other name.
    pub fn request_number(&self, name: &str) -> Option<u64> {
        match name.strip_prefix("ba-")?.strip_prefix(&self.uid)? {
            "" => Some(0),
            suffix => suffix.strip_prefix('-')?.parse::<u32>().ok().map(u64::from),
        }
    }
}
