//! What a BucketAccess records about its grant, in annotations.
//!
//! Its owner can edit them. So they name no account but those derived from its own UID, and the
//! Bucket that they name is checked before use.

use cosi_api::{Bucket, BucketAccess, BucketAccessSpec, Meta};
use kube::ResourceExt;

const DRIVER: &str = "flotilla/driver";
const BUCKET: &str = "flotilla/bucket";
const BUCKET_ID: &str = "flotilla/bucket-id";
const REQUEST: &str = "flotilla/grant-attempted";
const ATTEMPT: &str = "flotilla/attempt";
const OUTCOME: &str = "flotilla/attempt-outcome";
const SPEC: &str = "flotilla/granted-spec";
const CLASS: &str = "flotilla/class-version";

/// How the last attempt ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// The driver may have made an account.
    Open,
    /// It made none.
    Refused,
    /// Its account is in the status.
    Granted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub driver: String,
    pub bucket: String,
    pub bucket_id: String,
    /// The spec at the first grant. Later edits have no effect.
    pub spec: BucketAccessSpec,
    /// The ledger's key for the parameters of the account in use.
    pub class: String,
    /// How many rotations precede the last attempt.
    pub rotation: u32,
    /// Unique to the last attempt, and stamped on the Secret that it writes.
    pub attempt: String,
    pub progress: Progress,
}

impl Record {
    /// The record of an access that has none: one that is new, or that upstream's sidecar handled.
    pub fn assumed(
        access: &BucketAccess,
        driver: &str,
        bucket: Option<&Bucket>,
        progress: Progress,
    ) -> Self {
        Self {
            driver: driver.into(),
            bucket: bucket.map(ResourceExt::name_any).unwrap_or_default(),
            bucket_id: bucket
                .map(|bucket| bucket.status.bucket_id.clone())
                .unwrap_or_default(),
            spec: access.spec.clone(),
            class: String::new(),
            rotation: rotation_in(&access.status.account_id, access).unwrap_or_default(),
            attempt: String::new(),
            progress,
        }
    }

    /// `None` also for annotations that were copied from another access, and for a first attempt
    /// that was refused: nothing came of it, so the spec may still be corrected.
    pub fn of(access: &BucketAccess) -> Option<Self> {
        let text = |key| access.annotation(key).map(str::to_owned);
        let request = access.annotation(REQUEST)?;
        let is_granted = !access.status.account_id.is_empty();
        let progress = match access.annotation(OUTCOME) {
            _ if access.status.account_id == request => Progress::Granted,
            Some("granted") if is_granted => Progress::Granted,
            Some("refused") if is_granted => Progress::Refused,
            Some("refused") => return None,
            _ => Progress::Open,
        };
        let spec = access
            .annotation(SPEC)
            .and_then(|spec| serde_json::from_str(spec).ok());
        Some(Self {
            driver: text(DRIVER)?,
            bucket: text(BUCKET)?,
            bucket_id: text(BUCKET_ID)?,
            spec: spec.unwrap_or_else(|| access.spec.clone()),
            class: text(CLASS).unwrap_or_default(),
            rotation: rotation_in(request, access)?,
            attempt: text(ATTEMPT).unwrap_or_default(),
            progress,
        })
    }

    /// The driver that refused the first attempt, if that is all that has happened.
    pub fn refused_by(access: &BucketAccess) -> Option<&str> {
        let is_own = rotation_in(access.annotation(REQUEST)?, access).is_some();
        let is_refused =
            access.annotation(OUTCOME) == Some("refused") && access.status.account_id.is_empty();
        access.annotation(DRIVER).filter(|_| is_own && is_refused)
    }

    pub fn write(&self, access: &mut BucketAccess) {
        let outcome = match self.progress {
            Progress::Open => "",
            Progress::Refused => "refused",
            Progress::Granted => "granted",
        };
        for (key, value) in [
            (DRIVER, self.driver.as_str()),
            (BUCKET, &self.bucket),
            (BUCKET_ID, &self.bucket_id),
            (SPEC, &serde_json::to_string(&self.spec).unwrap_or_default()),
            (CLASS, &self.class),
            (REQUEST, &self.request_name(access)),
            (ATTEMPT, &self.attempt),
            (OUTCOME, outcome),
        ] {
            access.annotate(key, value);
        }
    }

    /// The name in the last attempt's call.
    pub fn request_name(&self, access: &BucketAccess) -> String {
        match self.rotation {
            0 => format!("ba-{}", access.id()),
            rotation => format!("ba-{}-{rotation}", access.id()),
        }
    }

    /// Whether the account in use shows that the driver takes request names for its IDs.
    pub fn is_named_by_request(access: &BucketAccess) -> bool {
        rotation_in(&access.status.account_id, access).is_some()
    }

    /// Whether an access in `namespace` can have been granted on this Bucket.
    pub fn fits(&self, bucket: &Bucket, namespace: &str) -> bool {
        // A Bucket that was made again has no ID at first.
        bucket.claim()[0] == namespace
            && ["", &self.bucket_id].contains(&bucket.status.bucket_id.as_str())
    }
}

fn rotation_in(request: &str, access: &BucketAccess) -> Option<u32> {
    match request.strip_prefix("ba-")?.strip_prefix(access.id())? {
        "" => Some(0),
        suffix => suffix
            .strip_prefix('-')?
            .parse()
            .ok()
            .filter(|rotation| *rotation < u32::MAX),
    }
}
