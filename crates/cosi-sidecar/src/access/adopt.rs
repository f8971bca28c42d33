//! Gives a record to an access that has none: one that upstream's sidecar granted, or one whose
//! version 1 record stands in its own annotations.
//!
//! The tenant could edit those annotations. So the account comes from the status, and the class
//! from the spec, which admission has seen.

use cosi_api::{Bucket, BucketAccess, BucketAccessClass, BucketAccessSpec, finalizer};
use ctrl_common::Meta;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use super::options::{Options, request_checksum};
use crate::{
    ledger::{GrantedSpec, Ledger, Record, class_version},
    secret::{self, Stamp},
};

/// These three tell the tenant where its key leads. The sidecar reads them only where no Bucket has a record.
pub const DRIVER: &str = "flotilla/driver";
pub const BUCKET: &str = "flotilla/bucket";
pub const BUCKET_ID: &str = "flotilla/bucket-id";

const REQUEST: &str = "flotilla/grant-attempted";
const OUTCOME: &str = "flotilla/attempt-outcome";
const SPEC: &str = "flotilla/granted-spec";
const CLASS: &str = "flotilla/class-version";
const ROTATED_FOR: [&str; 2] = ["flotilla/rotated-for", "flotilla/rotated-for-class"];

/// Marks an access as having a record on this Bucket, and drops what is left of a version 1 record.
pub fn mark(access: &mut BucketAccess, driver: &str, bucket: &Bucket) {
    access.add_finalizer(finalizer::ACCESS);
    access.annotate(DRIVER, driver);
    access.annotate(BUCKET, &bucket.name_any());
    access.annotate(BUCKET_ID, &bucket.status.bucket_id);
    for key in [
        REQUEST,
        OUTCOME,
        SPEC,
        CLASS,
        "flotilla/attempt",
        "flotilla/revoked",
    ] {
        access.annotate(key, "");
    }
}

/// Whether an access without a record may have an account.
pub fn may_have_account(access: &BucketAccess) -> bool {
    !access.status.account_id.is_empty() || requests(access).1
}

/// The number of the open or the next request, and whether it is open.
fn requests(access: &BucketAccess) -> (u64, bool) {
    let (record, account) = (Record::new(access), &access.status.account_id);
    let next = match account.as_str() {
        "" => 0,
        account => record.request_number(account).unwrap_or_default() + 1,
    };
    let last = access.annotation(REQUEST);
    match (
        last.and_then(|name| record.request_number(name)),
        access.annotation(OUTCOME),
    ) {
        (Some(last), _) if last < next => (next, false),
        (Some(last), Some("granted")) if !account.is_empty() => (last + 1, false),
        (Some(last), outcome) => (last, outcome != Some("refused")),
        // Upstream's sidecar adds its finalizer after the call, and no annotation.
        (None, _) => {
            let is_upstreams =
                access.has_finalizer(finalizer::ACCESS) && access.annotation(DRIVER).is_none();
            (next, is_upstreams && account.is_empty())
        }
    }
}

/// Whether the spec may differ from the one that was granted. A deletion counts as a generation too.
pub fn may_be_edited(access: &BucketAccess) -> bool {
    let unedited = 1 + i64::from(access.is_deleted());
    !access.status.account_id.is_empty() && access.metadata.generation > Some(unedited)
}

fn noted_spec(access: &BucketAccess) -> Option<BucketAccessSpec> {
    serde_json::from_str(access.annotation(SPEC)?).ok()
}

pub fn granted_spec(access: &BucketAccess, bucket: &Bucket) -> GrantedSpec {
    let noted = noted_spec(access).filter(|_| may_be_edited(access));
    GrantedSpec {
        claim: bucket.claim()[1].into(),
        ..GrantedSpec::of(noted.as_ref().unwrap_or(&access.spec))
    }
}

fn adopted(
    access: &BucketAccess,
    spec: GrantedSpec,
    class: Option<&BucketAccessClass>,
    secret: Option<&Secret>,
    ledger: &Ledger,
) -> Record {
    let (request, is_open) = requests(access);
    let noted = access.annotation(CLASS).unwrap_or_default();
    // An earlier version of the same class gives no right that the tenant did not have.
    let parameters = match class {
        Some(class) if !noted.starts_with(class.id()) || !ledger.parameters.contains_key(noted) => {
            class_version(class)
        }
        _ if ledger.parameters.contains_key(noted) => noted.into(),
        _ => String::new(),
    };
    let now = Timestamp::now();
    let granted_at = secret.and_then(|secret| {
        let created = secret.creation_timestamp().map(|time| time.0);
        Stamp::of(secret).granted_at.or(created)
    });
    let rotated_for = |key| request_checksum(secret.and_then(|secret| secret.annotation(key)));
    Record {
        is_unconfirmed: !spec.gives_same_rights(&access.spec),
        spec,
        request,
        open: is_open.then(|| class.map_or_else(|| parameters.clone(), class_version)),
        account: access.status.account_id.clone(),
        parameters,
        // Without this, the parameters serve to revoke and never to grant.
        authentication: class
            .map(|class| class.authentication_type.clone())
            .unwrap_or_default(),
        granted_at: (!access.status.account_id.is_empty())
            .then(|| granted_at.map_or(now, |time| time.min(now))),
        rotated_for: ROTATED_FOR.map(rotated_for),
        grace: Options::read(access, class).own_grace_text,
        ..Record::new(access)
    }
}

/// The first record of an access that may have an account already.
pub struct Adoption {
    pub record: Record,
    class: Option<BucketAccessClass>,
    /// The tenant has edited the noted spec, and a rotation may then have widened the key.
    is_forged: bool,
}

impl Adoption {
    /// `spec` comes from [`granted_spec`], and names `class` and `secret`.
    pub fn new(
        access: &BucketAccess,
        spec: GrantedSpec,
        class: Option<BucketAccessClass>,
        secret: Option<Secret>,
        ledger: &Ledger,
    ) -> Self {
        let secret = secret.filter(|secret| secret::belongs_to(secret, access.id()));
        let record = adopted(access, spec, class.as_ref(), secret.as_ref(), ledger);
        // Only the tenant can have made the note differ from a spec that was never edited.
        let is_forged = noted_spec(access)
            .is_some_and(|noted| !record.spec.gives_same_rights(&noted) && !may_be_edited(access));
        Self {
            record,
            class,
            is_forged,
        }
    }

    /// The changes to the ledger that are stored with the record.
    pub fn enter(&self, ledger: &mut Ledger) {
        let record = &self.record;
        // An entry with an attempt says that the account arrived, not that it is to end.
        ledger.revokes.retain(|revoke| {
            revoke.uid != record.uid
                || revoke.account != record.account
                || revoke.attempt.is_empty()
        });
        let classes = self.class.iter();
        let parameters = classes.map(|class| (class_version(class), class.parameters.clone()));
        ledger.parameters.extend(parameters);
        if self.is_forged {
            ledger.end_all_by(record, Timestamp::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    #[rustfmt::skip]
    fn a_request_name_is_used_again_only_if_it_made_no_account_that_is_in_use() {
        // The account in the status, the last request and its outcome.
        let cases = [
            ("", "", "", (0, false)),
            ("", "ba-u", "", (0, true)),
            ("", "ba-u", "refused", (0, false)),
            ("", "ba-u", "granted", (0, true)),
            ("", "ba-other", "", (0, false)),
            ("ba-u", "ba-u", "", (1, false)),
            ("ba-u-2", "ba-u-3", "", (3, true)),
            ("ba-u-2", "ba-u-3", "refused", (3, false)),
            ("ba-u-2", "ba-u", "", (3, false)),
            ("7", "ba-u-3", "granted", (4, false)),
            ("7", "", "", (1, false)),
        ];
        for (account, request, outcome, expected) in cases {
            let access = from_value(json!({
                "metadata": {"uid": "u", "annotations": {REQUEST: request, OUTCOME: outcome}},
                "status": {"accountID": account},
            }));
            assert_eq!(requests(&access.unwrap()), expected, "{account} {request} {outcome}");
        }
    }
}
