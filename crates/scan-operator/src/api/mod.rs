//! secureCodeBox's resources, our own, and the names that we add to their metadata.

mod accepted;
mod cascade;
pub mod crds;
mod definitions;
mod scan;
mod scheduled;

use std::collections::BTreeMap;

pub use self::{accepted::*, cascade::*, definitions::*, scan::*, scheduled::*};

pub type Labels = BTreeMap<String, String>;

/// Labels.
pub mod label {
    pub const JOB_TYPE: &str = "securecodebox.io/job-type";
    pub const HOOK_NAME: &str = "securecodebox.io/hook-name";
    pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "securecodebox");
    pub const SCAN_UID: &str = "flotilla/scan-uid";
    pub const SCHEDULE_UID: &str = "flotilla/schedule-uid";
    pub const ON_FAILURE: &str = "flotilla/on-failure";
    pub const MIRROR: &str = "flotilla/mirror";
    pub const POOL: &str = "flotilla/pool";
    pub const PRIORITY: &str = "flotilla/priority";
    pub const RUN_ON: &str = "flotilla/run-on";
}

/// Annotations.
pub mod annotation {
    pub const ATTEMPT: &str = "flotilla/attempt";
    pub const HELD_TTL: &str = "flotilla/ttl-seconds";
    pub const REPLACE: &str = "flotilla/replace";
    pub const SCAN_TYPE: &str = "flotilla/scan-type";
    pub const UPLOAD_URL: &str = "flotilla/upload-url";
    pub const FOLLOWS: &str = "flotilla/follows";
    pub const MISSING_RESULT: &str = "flotilla/missing-result";
    pub const POD_ANNOTATIONS: &str = "flotilla/pod-annotations";
    pub const SCAN_OVERRIDES: &str = "flotilla/scan-overrides";
    pub const SPREAD: &str = "flotilla/spread";
    pub const DEADLINE: &str = "flotilla/deadline";
    pub const SUCCESS_EXIT_CODES: &str = "flotilla/success-exit-codes";
    pub const RETRY: &str = "flotilla/retry";
    pub const LOG_LINK: &str = "flotilla/log-link";
    pub const HEALTH: &str = "flotilla/health";
    pub const FROM: &str = "flotilla/from";
    pub const REFERENCE: &str = "flotilla/reference";
    pub const REPARSING: &str = "flotilla/reparsing";
    pub const NEW_ONLY: &str = "flotilla/new-only";
    pub const MATCHED_FINDING: &str = "cascading.securecodebox.io/matched-finding";
    pub const RULE_CHAIN: &str = "cascading.securecodebox.io/chain";

    /// On a ScheduledScan whose runs are deleted early: the newest run that its Report has taken in.
    pub const REPORTED: &str = "flotilla/reported";

    /// Whether a ScheduledScan's Scans get this annotation of it.
    pub fn is_handed_down(key: &str) -> bool {
        key.contains("securecodebox.io/")
            || (key.starts_with("flotilla/") && ![HEALTH, REPORTED].contains(&key))
    }
}

/// A setting that users may give as an annotation or, where a chart offers only those, as a label.
pub fn setting<'a>(metadata: &'a kube::api::ObjectMeta, key: &str) -> Option<&'a str> {
    [&metadata.annotations, &metadata.labels]
        .into_iter()
        .find_map(|map| map.as_ref()?.get(key))
        .map(String::as_str)
}

/// The UID and name of the object's controller, if that is of this kind.
pub fn controller<'a>(
    metadata: &'a kube::api::ObjectMeta,
    kind: &str,
) -> Option<(&'a str, &'a str)> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true) && owner.kind == kind)?;
    Some((&owner.uid, &owner.name))
}

/// The reference by which `owner` controls an object and waits for it when deleted in the foreground.
pub fn controlled_by(
    owner: &impl kube::Resource<DynamicType = ()>,
) -> Vec<k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference> {
    let mut references = Vec::from_iter(owner.controller_owner_ref(&()));
    for reference in &mut references {
        reference.block_owner_deletion = Some(true);
    }
    references
}
