//! Turns the store's errors into gRPC statuses.
//!
//! A sidecar takes UNAVAILABLE and INTERNAL to mean that the call may have taken effect. Here the
//! first stands for a fault that may pass, and the second for an answer that a repeat would get too.

use std::error::Error;

use aws_sdk_s3::error::{BuildError, ProvideErrorMetadata, SdkError};
use tonic::{Code, Status};

/// Gives `None` for an error with one of these codes.
pub fn tolerating<T, E: ProvideErrorMetadata>(
    codes: &[&str],
    outcome: Result<T, E>,
) -> Result<Option<T>, E> {
    match outcome {
        Err(error) if error.code().is_some_and(|code| codes.contains(&code)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// For an error of the SDK.
pub fn failed<E: ProvideErrorMetadata + Error + 'static>(
    call: &'static str,
) -> impl FnOnce(SdkError<E>) -> Status {
    move |error| match error.raw_response() {
        // A reply that broke off tells nothing about the request.
        Some(_) if matches!(error, SdkError::ResponseError(_)) => {
            Status::unavailable(format!("{call}: the store's answer cannot be read"))
        }
        Some(response) => answered(call, response.status().as_u16(), error.code()),
        None => unanswered(call, &error),
    }
}

/// Never quotes the reply, which can hold a key or echo a signature.
pub fn answered(call: &str, status: u16, name: Option<&str>) -> Status {
    let name = name.unwrap_or("no error code");
    let code = match (name, status) {
        ("BucketNotEmpty", _) => Code::FailedPrecondition,
        ("InvalidBucketName", _) => Code::InvalidArgument,
        (_, 401) => Code::Unauthenticated,
        (_, 403) => Code::PermissionDenied,
        (_, 501) => Code::Internal,
        ("Throttling" | "RequestTimeout", _) | (_, 408 | 409 | 429 | 500..) => Code::Unavailable,
        _ => Code::Internal,
    };
    Status::new(
        code,
        format!("{call}: the store answered {status} ({name:.80})"),
    )
}

pub fn unanswered(call: &str, error: &(dyn Error + 'static)) -> Status {
    let root = std::iter::successors(Some(error), |error| (*error).source()).last();
    Status::unavailable(format!("{call}: {}", root.unwrap_or(error)))
}

/// Something exists by now, so the caller must not take this for a clean refusal.
pub fn half_done(status: Status) -> Status {
    Status::unavailable(status.message())
}

/// The call has made nothing, so the caller has nothing to undo. That lets it delete a claim or an
/// access while the store is out of reach.
pub fn untouched(status: Status) -> Status {
    match status.code() {
        Code::Unavailable | Code::Internal => Status::failed_precondition(status.message()),
        _ => status,
    }
}

pub fn invalid(error: BuildError) -> Status {
    Status::internal(error.to_string())
}

/// Not ALREADY_EXISTS, which crashes upstream's sidecar.
pub fn has_other_scope(account: &str) -> Status {
    Status::failed_precondition(format!(
        "account {account} has a key for another bucket or accessPolicy: revoke it first"
    ))
}

pub fn is_missing(bucket: &str) -> Status {
    Status::not_found(format!("the store has no bucket {bucket}"))
}

pub fn is_not_ours(bucket: &str) -> Status {
    Status::already_exists(format!(
        "bucket {bucket} exists, and this driver did not create it"
    ))
}

pub fn is_not_empty(bucket: &str) -> Status {
    Status::failed_precondition(format!(
        "bucket {bucket} holds objects or versions of objects (BucketNotEmpty)"
    ))
}
