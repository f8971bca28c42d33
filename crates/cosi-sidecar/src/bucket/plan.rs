//! What a Bucket needs next, and what becomes of the bucket in the store when it is deleted.

use std::time::Duration;

use cosi_api::{Bucket, Parameters, finalizer};
use ctrl_common::{Failure, Meta};
use kube::ResourceExt;

/// Classes are not watched, because some vendors' roles do not cover them.
const CLASS_POLL: Duration = Duration::from_secs(10);

/// Set by an admin: a driver's errors no longer hold up deletion.
pub const ABANDON: &str = "flotilla/abandon";
pub const ATTEMPTED: &str = "flotilla/create-attempted";
/// The value of [`ATTEMPTED`] while no call can have made a bucket.
pub const REFUSED: &str = "refused";

pub fn is_abandoned(bucket: &Bucket) -> bool {
    bucket.annotation(ABANDON) == Some("true")
}

pub fn may_exist(bucket: &Bucket) -> bool {
    bucket
        .annotation(ATTEMPTED)
        .is_some_and(|outcome| outcome != REFUSED)
}

/// Nobody else would choose a name with the claim's UID in it.
pub fn has_unique_name(bucket: &Bucket) -> bool {
    matches!(bucket.claim(), [_, _, uid] if !uid.is_empty() && bucket.name_any().contains(uid))
}

pub fn known_id(bucket: &Bucket) -> Option<&str> {
    [&bucket.status.bucket_id, &bucket.spec.existing_bucket_id]
        .into_iter()
        .map(String::as_str)
        .find(|id| !id.is_empty())
}

/// What calls to the driver name it by. A Bucket that was restored without its status has only its name.
pub fn id_in_store(bucket: &Bucket) -> String {
    known_id(bucket).map_or_else(|| bucket.name_any(), str::to_owned)
}

/// What an imported Bucket inherits from its class.
#[derive(Debug)]
pub enum Inheritance {
    Parameters(Option<Parameters>),
    ClassMissing,
    ClassForbidden(Failure),
}

#[derive(Debug, PartialEq)]
pub enum Plan {
    /// The Bucket is deleted, and only others' finalizers keep it.
    Leave,
    Create,
    /// The bucket's ID is known. Give the Bucket its finalizer and status, if it lacks them.
    MarkReady {
        id: String,
        parameters: Option<Parameters>,
        warning: Option<String>,
    },
    Refuse(Failure),
    Remove,
}

/// Whether the Bucket is being imported and takes its parameters from a class.
pub fn inherits(bucket: &Bucket) -> bool {
    let is_import = bucket.status.bucket_id.is_empty() && known_id(bucket).is_some();
    let has_class = !bucket.spec.bucket_class_name.is_empty();
    is_import && has_class && bucket.spec.parameters.is_none() && !bucket.is_deleted()
}

pub fn plan(bucket: &Bucket, inheritance: Inheritance) -> Plan {
    if bucket.is_deleted() {
        let ours = [finalizer::BUCKET, finalizer::BUCKET_IN_USE];
        return match ours.iter().any(|it| bucket.has_finalizer(it)) {
            true => Plan::Remove,
            false => Plan::Leave,
        };
    }
    let Some(id) = known_id(bucket) else {
        return Plan::Create;
    };
    let class = format!("BucketClass {}", bucket.spec.bucket_class_name);
    let (parameters, warning) = match inheritance {
        Inheritance::Parameters(parameters) => (parameters, None),
        Inheritance::ClassMissing => {
            return Plan::Refuse(Failure::wait(class).again_after(CLASS_POLL));
        }
        Inheritance::ClassForbidden(failure) => {
            let warning = format!("importing without the parameters of {class}: {failure}");
            (None, Some(warning))
        }
    };
    Plan::MarkReady {
        id: id.to_owned(),
        parameters,
        warning,
    }
}

/// Holds the Bucket's UID once its policy is carried out. Some drivers fail on a repeat.
pub const DISPOSED: &str = "flotilla/disposed";

pub fn has_delete_policy(bucket: &Bucket) -> bool {
    bucket.spec.deletion_policy.eq_ignore_ascii_case("Delete")
}

/// What becomes of the bucket in the store when its object is deleted.
#[derive(Debug, PartialEq)]
pub enum Disposal {
    Nothing,
    Retain,
    /// A call may have made it, and only repeating that call tells its ID. Then delete it.
    LearnId,
    Delete,
}

pub fn disposal(bucket: &Bucket) -> Disposal {
    let is_done = !bucket.has_finalizer(finalizer::BUCKET)
        || bucket.annotation(DISPOSED) == Some(bucket.id());
    match known_id(bucket) {
        _ if is_done => Disposal::Nothing,
        None if !may_exist(bucket) => Disposal::Nothing,
        _ if !has_delete_policy(bucket) => Disposal::Retain,
        None => Disposal::LearnId,
        Some(_) => Disposal::Delete,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[rustfmt::skip]
    fn a_bucket_is_created_only_while_no_id_is_known() {
        use Inheritance::*;
        let forbidden = || ClassForbidden(Failure::retry("read", "forbidden"));
        // The ID to import, whether the Bucket is deleted, its finalizer, and its class.
        let cases = [
            ("", false, "", Parameters(None), "Create"),
            ("id", false, "", Parameters(None), "MarkReady { id: \"id\", parameters: None, warning: None"),
            ("id", false, "", Parameters(Some([].into())), "MarkReady { id: \"id\", parameters: Some"),
            ("id", false, "", forbidden(), "MarkReady { id: \"id\", parameters: None, warning: Some"),
            ("id", false, "", ClassMissing, "Refuse"),
            ("", true, finalizer::BUCKET, Parameters(None), "Remove"),
            ("id", true, finalizer::BUCKET_IN_USE, Parameters(None), "Remove"),
            ("id", true, "example.com/other", Parameters(None), "Leave"),
        ];
        for (id, is_deleted, finalizer, inheritance, expected) in cases {
            let bucket = serde_json::from_value(serde_json::json!({
                "metadata": {"finalizers": [finalizer], "deletionTimestamp": is_deleted.then_some("2030-01-01T00:00:00Z")},
                "spec": {"existingBucketID": id},
            }));
            let found = format!("{:?}", plan(&bucket.unwrap(), inheritance));
            assert!(found.starts_with(expected), "{found}");
        }
    }

    #[test]
    fn only_the_delete_policy_deletes() {
        use Disposal::*;
        let cases = [
            ("Delete", "id", ("", ""), Delete),
            ("delete", "id", ("", ""), Delete),
            ("Retain", "id", ("", ""), Retain),
            ("Deleet", "id", ("", ""), Retain),
            ("", "id", ("", ""), Retain),
            ("Delete", "", ("", ""), Nothing),
            ("Delete", "", (ATTEMPTED, "true"), LearnId),
            ("Retain", "", (ATTEMPTED, "true"), Retain),
            ("Delete", "", (ATTEMPTED, REFUSED), Nothing),
            ("Delete", "id", (DISPOSED, "uid"), Nothing),
            ("Delete", "id", (DISPOSED, "of a copy"), Delete),
        ];
        for (policy, id, (key, value), expected) in cases {
            let mut bucket = Bucket::default();
            (
                bucket.metadata.uid,
                bucket.spec.deletion_policy,
                bucket.status.bucket_id,
            ) = (Some("uid".into()), policy.into(), id.into());
            bucket.add_finalizer(finalizer::BUCKET);
            bucket.annotate(key, value);
            assert_eq!(disposal(&bucket), expected, "{policy} {id} {key}={value}");
        }
    }
}
