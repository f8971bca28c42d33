//! Why a reconcile failed, and what happens next.

use std::{borrow::Cow, fmt::Display, time::Duration};

use flotilla_text::one_line;

use crate::client::{chain, describe};

/// Bounds the memory of a failing object, whatever another program has put into its error.
const KEPT_CHARACTERS: usize = 16_384;
/// Leaves room in the 1 kB of an Event's note.
const SHOWN_CHARACTERS: usize = 900;

/// What happens after a [`Failure`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The next try may work, and comes after a backoff.
    Retry,
    /// Something else has to change first. A watch wakes the object, and a timer covers a missed event.
    Wait,
    /// The object asks for something impossible, so nothing happens until it changes.
    Stall,
}

impl FailureKind {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Retry => "retry",
            Self::Wait => "wait",
            Self::Stall => "stall",
        }
    }
}

/// Why a reconcile failed. Its text is one line, and goes into logs and Events.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    kind: FailureKind,
    message: Box<str>,
    reason: Option<Cow<'static, str>>,
    code: Option<u16>,
    pub(crate) again: Option<Duration>,
    is_for_admin: bool,
}

impl Failure {
    fn new(kind: FailureKind, message: String) -> Self {
        Self {
            kind,
            message: one_line(&message, KEPT_CHARACTERS).into(),
            reason: None,
            code: None,
            again: None,
            is_for_admin: false,
        }
    }

    /// `step`, such as "create the Job", failed and may work next time.
    pub fn retry(step: impl Display, cause: impl Display) -> Self {
        Self::new(FailureKind::Retry, format!("could not {step}: {cause}"))
    }

    /// For `map_err`: turns any error into a [`retry`](Self::retry) of `step`.
    pub fn during<E: Into<anyhow::Error>>(step: impl Display) -> impl FnOnce(E) -> Self {
        move |error| {
            let error = error.into();
            match error.downcast_ref() {
                Some(error @ kube::Error::Api(status)) => Self {
                    code: Some(status.code),
                    ..Self::retry(step, describe(error))
                },
                Some(error) => Self::retry(step, describe(error)),
                None => Self::retry(step, chain(error.as_ref())),
            }
        }
    }

    /// An object has changed or gone since it was read. The reconcile starts over.
    pub fn conflict(step: impl Display) -> Self {
        Self {
            code: Some(409),
            ..Self::retry(step, "the object has changed")
        }
    }

    /// `what`, such as "BucketClass gold", has to appear or change first.
    pub fn wait(what: impl Display) -> Self {
        Self::new(FailureKind::Wait, format!("waiting for {what}"))
    }

    /// The field or annotation `field` asks for something impossible.
    pub fn stall(field: &str, problem: impl Display) -> Self {
        Self::new(FailureKind::Stall, format!("{field}: {problem}"))
    }

    /// Sets the reason of the Event, in CamelCase. A retry then gets its Event at once, where it
    /// would otherwise get one at the third failure in a row.
    pub fn because(self, reason: impl Into<Cow<'static, str>>) -> Self {
        Self {
            reason: Some(reason.into()),
            ..self
        }
    }

    /// Makes it a wait that ends after `delay`, whatever kind it was.
    pub fn again_after(self, delay: Duration) -> Self {
        Self {
            kind: FailureKind::Wait,
            again: Some(delay),
            ..self
        }
    }

    /// Keeps a timer that the object needs in spite of this failure. A backoff serves as that timer.
    pub fn again_within(self, limit: Duration) -> Self {
        match (self.again, self.kind) {
            (None, FailureKind::Retry) => self,
            (again, _) => self.again_after(again.unwrap_or(limit).min(limit)),
        }
    }

    /// Says that only an admin can remove the cause, and the object's owner cannot.
    pub fn for_admin(self) -> Self {
        Self {
            is_for_admin: true,
            ..self
        }
    }

    /// Rewrites the text, for a controller that has to remove secrets from other programs' errors.
    pub fn map_text(self, rewrite: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: rewrite(&self.message).into(),
            ..self
        }
    }

    /// The text, cut to fit into an Event.
    pub fn summary(&self) -> String {
        one_line(&self.message, SHOWN_CHARACTERS)
    }

    /// What happens next.
    pub fn kind(&self) -> FailureKind {
        self.kind
    }

    /// The reason of the Event, if [`because`](Self::because) has set one.
    pub fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    /// The text after the step or the field, such as the server's own words.
    pub fn cause(&self) -> &str {
        let parts = self.message.split_once(": ");
        parts.map_or(&self.message, |(_, cause)| cause)
    }

    /// The HTTP status with which the API server refused the call.
    pub fn code(&self) -> Option<u16> {
        self.code
    }

    /// Whether a write lost a race.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409)
    }

    /// Whether [`for_admin`](Self::for_admin) has marked it.
    pub fn is_for_admin(&self) -> bool {
        self.is_for_admin
    }
}
