//! Why an object is stuck, and how the user is told.

use std::{fmt::Display, time::Duration};

use ctrl_common::{Failure, Next};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Meta;

const MESSAGE_CHARACTERS: usize = 600;

/// A reconcile's failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The Event's reason, where it is not the reconciler's usual one.
    pub(super) reason: Option<String>,
    /// A lost race, which concerns no user.
    pub(super) is_conflict: bool,
    pub(super) is_forbidden: bool,
    is_for_admin: bool,
    failure: Failure,
    again: Option<Duration>,
}

impl Problem {
    fn new(failure: Failure) -> Self {
        Self {
            reason: None,
            is_conflict: false,
            is_forbidden: false,
            is_for_admin: false,
            failure,
            again: None,
        }
    }

    /// `step` failed and is tried again with backoff.
    pub fn retry(step: &'static str, cause: impl Display) -> Self {
        Self::new(Failure::Retry {
            step,
            cause: cause.to_string(),
        })
    }

    /// An object changed under us: start over from its new state.
    pub fn conflict(step: &'static str) -> Self {
        Self {
            is_conflict: true,
            ..Self::retry(step, "the object has changed")
        }
    }

    /// Something that is watched has to appear or change first.
    pub fn wait(what: impl Display) -> Self {
        Self::new(Failure::Wait {
            what: what.to_string(),
        })
    }

    /// `field` asks for the impossible.
    pub fn invalid(field: &'static str, problem: impl Display) -> Self {
        Self::new(Failure::Stall {
            reason: "Invalid",
            field,
            problem: problem.to_string(),
        })
    }

    /// Whether the API server answered 403.
    pub fn is_forbidden(&self) -> bool {
        self.is_forbidden
    }

    /// Says that the cause lies with the driver or a class, where no tenant can clear it.
    pub fn for_admin(self) -> Self {
        Self {
            is_for_admin: true,
            ..self
        }
    }

    /// See [`for_admin`](Self::for_admin).
    pub fn is_for_admin(&self) -> bool {
        self.is_for_admin
    }

    /// Gives its Event another reason.
    pub fn because(self, reason: &str) -> Self {
        Self {
            reason: Some(reason.into()),
            ..self
        }
    }

    /// Tries again after this long, in place of any backoff.
    pub fn again_after(self, delay: Duration) -> Self {
        Self {
            again: Some(delay),
            ..self
        }
    }

    /// Keeps a timer that the object needs in spite of this problem. A backoff serves as one.
    pub fn keeping(mut self, next: Next) -> Self {
        let backs_off = self.again.is_none() && matches!(self.failure, Failure::Retry { .. });
        if let (Next::After(delay), false) = (next, backs_off) {
            self.again = Some(self.again.map_or(delay, |again| again.min(delay)));
        }
        self
    }

    /// One line of bounded length, whatever a driver put into it.
    pub fn message(&self) -> String {
        let text = self.failure.to_string();
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        text.chars()
            .map(printable)
            .take(MESSAGE_CHARACTERS)
            .collect()
    }

    pub(super) fn verdict(&self) -> Result<Next, Failure> {
        match self.again {
            Some(delay) => Ok(Next::After(delay)),
            None => Err(self.failure.clone()),
        }
    }
}

/// The annotation that says why an object is stuck.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LastError {
    /// The reason of the Event that reported it.
    pub reason: String,
    /// What went wrong.
    pub message: String,
    /// Since when it has been failing for this reason.
    pub first_seen: Timestamp,
}

impl LastError {
    const KEY: &str = "flotilla/last-error";

    /// The error on an object, if any.
    pub fn of(object: &impl Meta) -> Option<Self> {
        serde_json::from_str(object.annotation(Self::KEY)?).ok()
    }

    /// Removes it from an object.
    pub fn clear(object: &mut impl Meta) {
        object.annotate(Self::KEY, "");
    }

    pub(super) fn record(object: &mut impl Meta, reason: &str, message: &str) {
        let first_seen = match Self::of(object) {
            Some(last) if last.reason == reason => last.first_seen,
            _ => Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default(),
        };
        let error = Self {
            reason: reason.into(),
            message: message.into(),
            first_seen,
        };
        object.annotate(
            Self::KEY,
            &serde_json::to_string(&error).unwrap_or_default(),
        );
    }
}
