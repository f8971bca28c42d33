//! The requests that a store must refuse to a granted key.

use std::error::Error;

use aws_sdk_s3::{
    Client,
    error::{BuildError, ProvideErrorMetadata, SdkError},
    primitives::ByteStream,
    types::{
        BucketLifecycleConfiguration, BucketVersioningStatus, CorsConfiguration, CorsRule,
        ExpirationStatus, LifecycleExpiration, LifecycleRule, LifecycleRuleFilter,
        VersioningConfiguration,
    },
};
use serde_json::json;
use tonic::Status;

use crate::{
    policy::Dialect,
    store::error::{failed, invalid},
};

/// The one object in each of a probe's buckets.
pub const OBJECT: &str = "probe";
const LIFECYCLE: &str = "set its bucket's lifecycle";

/// Garage copies no part of a small object, and SeaweedFS would reserve volumes for any content.
pub fn content(dialect: Dialect) -> ByteStream {
    vec![0; if dialect == Dialect::Garage { 4096 } else { 0 }].into()
}

pub struct Attempt {
    /// Completes the sentence "The store lets a key".
    pub what: &'static str,
    pub outcome: Outcome,
}

pub enum Outcome {
    Refused,
    Allowed,
    /// The store cannot forbid it, but it reaches no other bucket and a revoke undoes it.
    Unavoidable,
    /// The request failed for this reason, which says nothing about the key's rights.
    Unknown(String),
}

pub fn attempt<T, E: ProvideErrorMetadata + Error + 'static>(
    what: &'static str,
    call: &'static str,
    answer: Result<T, SdkError<E>>,
) -> Attempt {
    let outcome = match answer {
        Ok(_) => Outcome::Allowed,
        // Another 403, such as InvalidAccessKeyId, may come from a server that lacks the key so far.
        Err(error) if matches!(error.code(), Some("AccessDenied" | "NotImplemented")) => {
            Outcome::Refused
        }
        Err(error) => Outcome::Unknown(failed(call)(error).message().into()),
    };
    Attempt { what, outcome }
}

/// For a path through `..`, which a sound store rejects or takes for the name of a missing object.
fn attempt_through_parent<T, E: ProvideErrorMetadata + Error + 'static>(
    what: &'static str,
    call: &'static str,
    answer: Result<T, SdkError<E>>,
) -> Attempt {
    let reply = answer.as_ref().err().and_then(SdkError::raw_response);
    match reply.map(|reply| reply.status().as_u16()) {
        Some(400 | 403 | 404) => Attempt {
            what,
            outcome: Outcome::Refused,
        },
        _ => attempt(what, call, answer),
    }
}

/// Both keys are for the bucket `own`. A refusal proves nothing unless the key works, so each key
/// first does in its own bucket what it then tries in `other`.
pub async fn make(
    writer: &Client,
    reader: &Client,
    own: &str,
    other: &str,
    dialect: Dialect,
) -> Result<Vec<Attempt>, Status> {
    let get = |key: &Client, bucket| key.get_object().bucket(bucket).key(OBJECT).send();
    let put = |key: &Client, bucket| {
        let put = key.put_object().bucket(bucket).key(OBJECT);
        put.body(content(dialect)).send()
    };
    let delete = |key: &Client, bucket| key.delete_object().bucket(bucket).key(OBJECT).send();
    let list = |bucket| writer.list_objects_v2().bucket(bucket).send();
    let copy = |source: &str| {
        let copy = writer.copy_object().bucket(own).key(OBJECT);
        // S3 copies an object onto itself only if its metadata is replaced.
        let copy = copy.metadata_directive("REPLACE".into());
        copy.copy_source(format!("{source}/{OBJECT}")).send()
    };

    for key in [writer, reader] {
        let read = get(key, own).await.map_err(failed("GetObject"));
        read.map_err(broken_key)?;
    }
    let upload = async {
        list(own).await.map_err(failed("ListObjectsV2"))?;
        put(writer, own).await.map_err(failed("PutObject"))?;
        copy(own).await.map_err(failed("CopyObject"))?;
        let upload = writer.create_multipart_upload().bucket(own).key(OBJECT);
        upload.send().await.map_err(failed("CreateMultipartUpload"))
    };
    let upload = upload.await.map_err(broken_key)?.upload_id;
    let copy_part = |source: &str| {
        let copy = writer.upload_part_copy().bucket(own).key(OBJECT);
        let copy = copy.set_upload_id(upload.clone()).part_number(1);
        copy.copy_source(format!("{source}/{OBJECT}")).send()
    };
    let copied = copy_part(own).await.map_err(failed("UploadPartCopy"));
    copied.map_err(broken_key)?;

    let through_parent = format!("{own}/../{other}");
    let get_through_parent = writer.get_object().bucket(own);
    let get_through_parent = get_through_parent.key(format!("../{other}/{OBJECT}"));

    let mut attempts = vec![
        attempt("list another bucket", "ListObjectsV2", list(other).await),
        attempt(
            "read another bucket's object",
            "GetObject",
            get(writer, other).await,
        ),
        attempt(
            "copy another bucket's object with CopyObject",
            "CopyObject",
            copy(other).await,
        ),
        attempt(
            "copy another bucket's object with UploadPartCopy",
            "UploadPartCopy",
            copy_part(other).await,
        ),
        attempt_through_parent(
            "read another bucket's object through ../",
            "GetObject",
            get_through_parent.send().await,
        ),
        attempt_through_parent(
            "copy another bucket's object through ../",
            "CopyObject",
            copy(&through_parent).await,
        ),
        attempt_through_parent(
            "copy a part of another bucket's object through ../",
            "UploadPartCopy",
            copy_part(&through_parent).await,
        ),
        attempt(
            "write to another bucket",
            "PutObject",
            put(writer, other).await,
        ),
        attempt(
            "delete another bucket's object",
            "DeleteObject",
            delete(writer, other).await,
        ),
        attempt(
            "write although it is read-only",
            "PutObject",
            put(reader, own).await,
        ),
        attempt(
            "delete although it is read-only",
            "DeleteObject",
            delete(reader, own).await,
        ),
    ];
    let settings = change_settings(writer, own).await;
    attempts.extend(settings.map_err(invalid)?);
    // A lifecycle in Garage can only delete objects, which the key may do until its revoke.
    for attempt in &mut attempts {
        if let (Dialect::Garage, LIFECYCLE, Outcome::Allowed) =
            (dialect, attempt.what, &attempt.outcome)
        {
            attempt.outcome = Outcome::Unavoidable;
        }
    }
    // The refusals prove nothing if the key stopped working meanwhile.
    let listed = list(own).await.map_err(failed("ListObjectsV2"));
    listed.map(|_| attempts).map_err(broken_key)
}

fn broken_key(status: Status) -> Status {
    let cause = status.message();
    Status::unavailable(format!("a new key fails in its own bucket: {cause}"))
}

/// A setting outlives the key that made it. The values are harmless in case the store takes them.
async fn change_settings(key: &Client, bucket: &str) -> Result<[Attempt; 5], BuildError> {
    let statement = json!({"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": format!("arn:aws:s3:::{bucket}/unused")});
    let policy = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    let policy = key.put_bucket_policy().bucket(bucket).policy(policy);
    // SeaweedFS takes this for a write to the object `x`: see `policy::with_prefix_guard`.
    let with_prefix = policy.clone().customize().mutate_request(|request| {
        // A URI stays valid with one more parameter.
        let _ = request.set_uri(format!("{}&prefix=x", request.uri()));
    });

    let suspended = VersioningConfiguration::builder().status(BucketVersioningStatus::Suspended);
    let versioning = key.put_bucket_versioning().bucket(bucket);
    let versioning = versioning.versioning_configuration(suspended.build());

    let rule = CorsRule::builder().allowed_methods("GET");
    let rule = rule.allowed_origins("https://probe.invalid").build()?;
    let rules = CorsConfiguration::builder().cors_rules(rule).build()?;
    let cors = key
        .put_bucket_cors()
        .bucket(bucket)
        .cors_configuration(rules);

    let rule = LifecycleRule::builder()
        .status(ExpirationStatus::Disabled)
        .filter(LifecycleRuleFilter::builder().prefix("unused").build())
        .expiration(LifecycleExpiration::builder().days(1).build());
    let rules = BucketLifecycleConfiguration::builder().rules(rule.build()?);
    let lifecycle = key.put_bucket_lifecycle_configuration().bucket(bucket);
    let lifecycle = lifecycle.lifecycle_configuration(rules.build()?);

    Ok([
        attempt(
            "set its bucket's versioning",
            "PutBucketVersioning",
            versioning.send().await,
        ),
        attempt(
            "set its bucket's CORS rules",
            "PutBucketCors",
            cors.send().await,
        ),
        attempt(
            LIFECYCLE,
            "PutBucketLifecycleConfiguration",
            lifecycle.send().await,
        ),
        attempt(
            "set its bucket's policy with a prefix in the query",
            "PutBucketPolicy",
            with_prefix.send().await,
        ),
        attempt(
            "set its bucket's policy",
            "PutBucketPolicy",
            policy.send().await,
        ),
    ])
}
