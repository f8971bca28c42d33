//! How a reconcile ends.

use std::time::Duration;

use crate::{client::chain, describe};

/// When a reconcile that succeeded runs again. A change to the object always runs it sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Only when the object changes or something wakes it.
    OnChange,
    /// After this long. It replaces any earlier timer.
    After(Duration),
}

/// Why a reconcile failed, typed by what happens next. Its text goes into logs and Events.
///
/// There is no `From<kube::Error>`: a 404 can be any of the three, so the caller chooses.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    /// It may work next time: try again with backoff.
    #[error("could not {step}: {cause}")]
    Retry {
        /// What was being done, such as "create the Job".
        step: &'static str,
        /// What went wrong.
        cause: String,
    },
    /// It depends on something else. A watch on that should wake it; a timer covers a missed event.
    #[error("waiting for {what}")]
    Wait {
        /// What is awaited, such as "BucketClass gold".
        what: String,
    },
    /// The object asks for something impossible: nothing happens until it changes.
    #[error("{field}: {problem}")]
    Stall {
        /// The Event's reason, in CamelCase.
        reason: &'static str,
        /// The field or annotation at fault.
        field: &'static str,
        /// What is wrong with it.
        problem: String,
    },
}

impl Failure {
    /// For `map_err`: turns any error into a [`Failure::Retry`] of `step`.
    pub fn retry<E: Into<anyhow::Error>>(step: &'static str) -> impl FnOnce(E) -> Self {
        move |error| {
            let error = error.into();
            let cause = error
                .downcast_ref()
                .map_or_else(|| chain(error.as_ref()), describe);
            Self::Retry { step, cause }
        }
    }

    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Retry { .. } => "retry",
            Self::Wait { .. } => "wait",
            Self::Stall { .. } => "stall",
        }
    }
}
