//! What a failed call means.

use std::{error::Error, fmt, time::Duration};

use ctrl_common::Failure;
use tonic::{Code, Status};

/// Some drivers call a passing fault an invalid argument, so even that is tried again.
pub const RETRY_REJECTED: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The request cannot work as it is.
    Rejected,
    /// It was not carried out, but may be later.
    Refused,
    AlreadyExists,
    NotFound,
    /// It may have taken effect.
    Unknown,
}

#[derive(Debug)]
pub struct Fault {
    pub cause: Cause,
    /// The driver says that the bucket of this failed create would have its name as its ID.
    pub id_is_name: bool,
    text: String,
}

impl Fault {
    pub fn new(cause: Cause, text: impl fmt::Display) -> Self {
        Self {
            cause,
            id_is_name: false,
            text: text.to_string(),
        }
    }

    pub fn failure(&self, step: &'static str) -> Failure {
        let failure = Failure::retry(step, self).for_admin();
        if self.cause == Cause::Rejected {
            failure.again_after(RETRY_REJECTED)
        } else {
            failure
        }
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        // A status with a source is tonic's own, about the connection or a reply that it cannot read.
        if let Some(root) = std::iter::successors(status.source(), |error| (*error).source()).last()
        {
            return Self::new(Cause::Unknown, root);
        }
        let cause = match status.code() {
            // Also what tonic makes of a reply that is too large, which may follow a success.
            Code::OutOfRange if status.message().contains("message length too large") => {
                Cause::Unknown
            }
            Code::InvalidArgument | Code::OutOfRange | Code::Unimplemented => Cause::Rejected,
            Code::Aborted
            | Code::FailedPrecondition
            | Code::PermissionDenied
            | Code::Unauthenticated => Cause::Refused,
            Code::AlreadyExists => Cause::AlreadyExists,
            Code::NotFound => Cause::NotFound,
            _ => Cause::Unknown,
        };
        Self {
            cause,
            id_is_name: status.metadata().contains_key(cosi_api::ID_IS_NAME),
            text: format!("{:?}: {}", status.code(), status.message()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_status_has_a_meaning() {
        for code in 1..=17 {
            let expected = match code {
                3 | 11 | 12 => Cause::Rejected,
                7 | 9 | 10 | 16 => Cause::Refused,
                5 => Cause::NotFound,
                6 => Cause::AlreadyExists,
                _ => Cause::Unknown,
            };
            assert_eq!(
                Fault::from(Status::new(code.into(), "")).cause,
                expected,
                "{code}"
            );
        }
    }
}
