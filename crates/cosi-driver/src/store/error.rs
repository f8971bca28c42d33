//! Turns the SDK's errors into gRPC statuses.

use std::error::Error;

use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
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

/// Never quotes the reply, which can hold a key or echo a signature.
pub fn failed<E: ProvideErrorMetadata + Error + 'static>(
    call: &'static str,
) -> impl FnOnce(SdkError<E>) -> Status {
    move |error| {
        let Some(status) = error
            .raw_response()
            .map(|response| response.status().as_u16())
        else {
            let root =
                std::iter::successors(Some(&error as &dyn Error), |error| (*error).source()).last();
            return Status::unavailable(format!(
                "{call}: {}",
                root.map(ToString::to_string).unwrap_or_default()
            ));
        };
        let name = error.code().unwrap_or("no error code");
        let code = match (name, status) {
            ("BucketNotEmpty", _) => Code::FailedPrecondition,
            ("InvalidBucketName", _) => Code::InvalidArgument,
            (_, 401) => Code::Unauthenticated,
            (_, 403) => Code::PermissionDenied,
            _ => Code::Unavailable,
        };
        Status::new(
            code,
            format!("{call}: the store answered {status} ({name})"),
        )
    }
}

/// Something exists by now, so the caller must not take this for a clean refusal.
pub fn half_done(status: Status) -> Status {
    Status::unavailable(status.message())
}
