//! Reads and renders the Secret of a BucketAccess.

mod info;
mod templates;

use cosi_api::{BucketAccess, finalizer};
use ctrl_common::Meta;
use jiff::Timestamp;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Resource, ResourceExt};
use sha2::{Digest, Sha256};

pub use self::{
    info::{BUCKET_NAME, BucketInfo, Spec, bucket_name},
    templates::render_templates,
};
use crate::ledger::Record;

/// Selects the Secrets that one sidecar watches.
pub const LABEL: &str = "flotilla/cosi-driver";
const INFO: &str = "BucketInfo";
/// Of `BucketInfo`, to tell when it has been edited.
const CHECKSUM: &str = "flotilla/checksum";
const ACCOUNT: &str = "flotilla/account-id";
const GRANTED_AT: &str = "flotilla/granted-at";

pub fn label_value(driver: &str) -> String {
    driver.to_ascii_lowercase()
}

/// The keys that a Secret has beside `BucketInfo`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extras {
    pub env: bool,
    pub v1alpha2: bool,
    pub ca_bundle: String,
}

impl Extras {
    fn of(secret: &Secret) -> Self {
        let value = |key| Some(&secret.data.as_ref()?.get(key)?.0);
        let ca_bundle = value("ca.crt").map(|bytes| String::from_utf8_lossy(bytes).into());
        Self {
            env: value("BUCKET_NAME").is_some(),
            v1alpha2: value("COSI_PROTOCOL").is_some(),
            ca_bundle: ca_bundle.unwrap_or_default(),
        }
    }
}

/// Which grant a Secret holds. Its owner can edit this, and so get a new key, but never keep an old one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamp {
    pub account: String,
    pub granted_at: Option<Timestamp>,
}

impl Stamp {
    pub fn of(secret: &Secret) -> Self {
        Self {
            account: secret.annotation(ACCOUNT).unwrap_or_default().into(),
            granted_at: secret
                .annotation(GRANTED_AT)
                .and_then(|time| time.parse().ok()),
        }
    }

    pub fn of_record(record: &Record) -> Self {
        Self {
            account: record.account.clone(),
            granted_at: record.granted_at,
        }
    }

    pub fn write(&self, secret: &mut Secret) {
        secret.annotate(ACCOUNT, &self.account);
        let granted_at = self.granted_at.map(|time| time.to_string());
        secret.annotate(GRANTED_AT, &granted_at.unwrap_or_default());
    }
}

fn info_name(uid: &str) -> String {
    format!("bc-{uid}")
}

fn document(secret: &Secret) -> Option<&[u8]> {
    Some(&secret.data.as_ref()?.get(INFO)?.0)
}

pub fn checksum(document: &[u8]) -> String {
    Sha256::digest(document)[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn parse(secret: &Secret) -> Option<BucketInfo> {
    serde_json::from_slice(document(secret)?).ok()
}

fn is_owned_by(secret: &Secret, uid: &str) -> bool {
    secret
        .owner_references()
        .iter()
        .any(|owner| owner.uid == uid)
}

/// Whether it is the Secret of the access with this UID. Upstream's have no owner, but name the access inside.
pub fn belongs_to(secret: &Secret, uid: &str) -> bool {
    is_owned_by(secret, uid)
        || parse(secret).is_some_and(|info| info.metadata.name == info_name(uid))
}

/// The UID of the access for which this driver's sidecar wrote it.
pub fn made_for(secret: &Secret, driver: &str) -> Option<String> {
    let is_ours = secret.labels().get(LABEL) == Some(&label_value(driver));
    let info = parse(secret).filter(|_| is_ours)?;
    Some(info.metadata.name.strip_prefix("bc-")?.into())
}

/// Its credentials, unless they are missing or damaged.
pub fn contents(secret: &Secret) -> Option<Spec> {
    let is_intact = secret
        .annotation(CHECKSUM)
        .is_none_or(|sum| Some(sum) == document(secret).map(checksum).as_deref());
    parse(secret)
        .map(|info| info.spec)
        .filter(|spec| is_intact && spec.is_complete())
}

pub fn empty(access: &BucketAccess, name: &str) -> Secret {
    let mut secret = Secret {
        type_: Some("Opaque".into()),
        ..Secret::default()
    };
    (secret.metadata.namespace, secret.metadata.name) = (access.namespace(), Some(name.into()));
    secret
}

/// Puts credentials into a Secret and marks it as ours. Keys that are not ours stay, and without
/// `extras` it keeps the formats that it has.
pub fn render(
    secret: &mut Secret,
    access: &BucketAccess,
    driver: &str,
    spec: Spec,
    extras: Option<&Extras>,
) {
    secret.add_finalizer(finalizer::SECRET);
    secret
        .labels_mut()
        .insert(LABEL.into(), label_value(driver));
    if !is_owned_by(secret, access.id()) {
        secret.owner_references_mut().extend(access.owner_ref(&()));
    }
    let present = Extras::of(secret);
    let data = secret.data.get_or_insert_default();
    for (key, value) in optional_keys(&spec, extras.unwrap_or(&present)) {
        match value {
            Some(value) => data.insert(key.into(), ByteString(value.into())),
            None => data.remove(key),
        };
    }
    let mut info = BucketInfo {
        spec,
        ..BucketInfo::default()
    };
    info.metadata.name = info_name(access.id());
    // Go escapes some characters that we do not: the same content keeps its bytes.
    if parse(secret).as_ref() != Some(&info) {
        let document = serde_json::to_vec(&info).unwrap_or_default();
        secret
            .data
            .get_or_insert_default()
            .insert(INFO.into(), ByteString(document));
    }
    let sum = checksum(document(secret).unwrap_or_default());
    secret.annotate(CHECKSUM, &sum);
}

/// Whether the sidecar writes this key in any format, even one that is off.
fn is_standard_key(key: &str) -> bool {
    key == INFO || optional_keys(&Spec::default(), &Extras::default()).any(|(it, _)| it == key)
}

/// Every optional key, with its value if it is wanted. An empty variable would override an SDK's default.
fn optional_keys<'a>(
    spec: &'a Spec,
    extras: &'a Extras,
) -> impl Iterator<Item = (&'static str, Option<&'a str>)> {
    let s3 = |field: fn(&info::S3) -> &str| spec.secret_s3.as_ref().map_or("", field);
    let azure = |field: fn(&info::Azure) -> &str| spec.secret_azure.as_ref().map_or("", field);
    let (env, next, is_s3) = (extras.env, extras.v1alpha2, spec.secret_s3.is_some());
    [
        ("ca.crt", true, extras.ca_bundle.as_str()),
        ("AWS_ACCESS_KEY_ID", env, s3(|s3| &s3.access_key_id)),
        ("AWS_SECRET_ACCESS_KEY", env, s3(|s3| &s3.access_secret_key)),
        ("AWS_ENDPOINT_URL", env, s3(|s3| &s3.endpoint)),
        ("AWS_REGION", env, s3(|s3| &s3.region)),
        ("BUCKET_NAME", env, &spec.bucket_name),
        ("COSI_PROTOCOL", next, if is_s3 { "S3" } else { "Azure" }),
        ("COSI_CERTIFICATE_AUTHORITY", next, &extras.ca_bundle),
        ("COSI_S3_BUCKET_ID", next && is_s3, &spec.bucket_name),
        ("COSI_S3_ENDPOINT", next, s3(|s3| &s3.endpoint)),
        ("COSI_S3_REGION", next, s3(|s3| &s3.region)),
        ("COSI_S3_ADDRESSING_STYLE", next && is_s3, "path"),
        ("COSI_S3_ACCESS_KEY_ID", next, s3(|s3| &s3.access_key_id)),
        (
            "COSI_S3_ACCESS_SECRET_KEY",
            next,
            s3(|s3| &s3.access_secret_key),
        ),
        (
            "COSI_AZURE_ACCESS_TOKEN",
            next,
            azure(|azure| &azure.access_token),
        ),
        (
            "COSI_AZURE_EXPIRY_TIMESTAMP",
            next,
            azure(|azure| azure.expiry_time_stamp.as_deref().unwrap_or_default()),
        ),
    ]
    .into_iter()
    .map(|(key, wanted, value)| (key, (wanted && !value.is_empty()).then_some(value)))
}
