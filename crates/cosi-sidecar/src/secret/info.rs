//! The `BucketInfo` document that applications read.

use cosi_api::{Bucket, is_s3_bucket_name};
use ctrl_common::Meta;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::driver::{Authentication, Grant};

/// On a Bucket: its name in the store, where the ID does not tell.
pub const BUCKET_NAME: &str = "flotilla/bucket-name";
/// A Secret holds 1 MiB, and JSON may spell one byte in six.
const MAX_CREDENTIAL_BYTES: usize = 128 << 10;

// None of these is `Debug`, so none can be logged. The order of the fields is upstream's.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BucketInfo {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    creation_timestamp: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub bucket_name: String,
    pub authentication_type: String,
    pub secret_s3: Option<S3>,
    pub secret_azure: Option<Azure>,
    pub protocols: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct S3 {
    pub endpoint: String,
    pub region: String,
    #[serde(rename = "accessKeyID")]
    pub access_key_id: String,
    pub access_secret_key: String,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Azure {
    pub access_token: String,
    pub expiry_time_stamp: Option<String>,
}

impl Spec {
    /// Picks the credentials out of a grant, with a warning if part of them had to be left out.
    /// Neither that nor the error quotes the driver.
    pub fn from_grant(
        grant: &Grant,
        protocol: &str,
        authentication_type: &str,
    ) -> Result<(Self, Option<&'static str>), &'static str> {
        let wanted = grant
            .credentials
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(protocol));
        let (name, secrets) = match (wanted, grant.credentials.len()) {
            (Some(entry), _) => entry,
            (None, 2..) => {
                return Err(
                    "the driver returned several credentials, and spec.protocol names none of them",
                );
            }
            (None, _) => grant
                .credentials
                .first_key_value()
                .ok_or("the driver returned no credentials")?,
        };
        if secrets.values().map(String::len).sum::<usize>() > MAX_CREDENTIAL_BYTES {
            return Err("the driver's credentials are over 128 KiB");
        }
        let value = |key: &str| {
            let found = secrets
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(key));
            found.map(|(_, value)| value.clone()).unwrap_or_default()
        };
        let mut spec = Self {
            authentication_type: authentication_type.into(),
            protocols: vec![protocol.into()],
            ..Self::default()
        };
        let mut warning = None;
        if name.eq_ignore_ascii_case("s3") {
            spec.secret_s3 = Some(S3 {
                endpoint: value("endpoint"),
                region: value("region"),
                access_key_id: value("accessKeyID"),
                access_secret_key: value("accessSecretKey"),
            });
        } else if name.eq_ignore_ascii_case("azure") {
            let expiry = value("expiryTs");
            let expiry_time_stamp = parse_expiry(&expiry);
            if expiry_time_stamp.is_none() && !expiry.is_empty() {
                warning = Some("the driver's expiryTs is not a time, so the Secret has no expiry");
            }
            spec.secret_azure = Some(Azure {
                access_token: value("accessToken"),
                expiry_time_stamp,
            });
        } else {
            return Err("the driver's credentials are neither for s3 nor for azure");
        }
        spec.is_complete()
            .then_some((spec, warning))
            .ok_or("the driver's credentials lack a key or token")
    }

    pub fn is_complete(&self) -> bool {
        let needs_no_key =
            Authentication::parse(&self.authentication_type) == Some(Authentication::Iam);
        match (&self.secret_s3, &self.secret_azure) {
            (Some(s3), _) => {
                needs_no_key || !(s3.access_key_id.is_empty() || s3.access_secret_key.is_empty())
            }
            (_, Some(azure)) => needs_no_key || !azure.access_token.is_empty(),
            (None, None) => false,
        }
    }
}

/// Reads RFC 3339, or a time as Go prints it: `2030-01-02 15:04:05.123 +0000 UTC`.
fn parse_expiry(text: &str) -> Option<String> {
    let mut words = text.split(' ');
    let time: Timestamp = text.parse().ok().or_else(|| {
        let (date, time, offset) = (words.next()?, words.next()?, words.next()?);
        format!("{date}T{time}{offset}").parse().ok()
    })?;
    // RFC 3339 has no years before 0, and Go refuses a whole document for one such time.
    Some(format!("{time:.0}")).filter(|time| !time.starts_with('-'))
}

pub fn bucket_name(bucket: &Bucket) -> String {
    let (id, name) = (&bucket.status.bucket_id, bucket.name_any());
    let id_is_name =
        is_s3_bucket_name(id) && (!bucket.spec.existing_bucket_id.is_empty() || id.contains(&name));
    match bucket.annotation(BUCKET_NAME) {
        Some(chosen) => chosen.into(),
        None if id_is_name => id.clone(),
        None => name,
    }
}

#[cfg(test)]
mod tests;
