//! What a policy makes of one object.

use std::{
    fmt,
    ops::AddAssign,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use policy_rego::Topic;
use serde::Serialize;

use crate::field_path::FieldPath;

/// What one policy made of one object that it matched.
#[derive(Debug, Default)]
pub struct Verdict {
    /// One for each violation.
    pub messages: Arc<[Message]>,
    /// For each message, the exceptions that cover it, of which the first lasts longest. Those that
    /// have expired are named only if no other is. It is empty if no message has any.
    pub exceptions: Vec<Vec<Arc<ExceptionRef>>>,
    /// For each message, the field at fault. It is empty unless the [subject](crate::Subject::locating) asks.
    pub fields: Vec<Option<Arc<FieldPath>>>,
    /// Why there may be more violations than these.
    pub failure: Option<Failure>,
    /// What it cost.
    pub work: Work,
    /// The verdict is out of date once [`Inventory::put`](crate::Inventory::put) returns one of these.
    pub topics: Vec<Topic>,
    /// The lines of Rego's `print`, where those are asked for.
    pub prints: Vec<String>,
    /// Whether the policy's own conditions left the object out after all, so that it has not passed.
    pub is_skipped: bool,
}

impl Verdict {
    /// A verdict that cost nothing and rests on nothing but the subject.
    pub fn of(messages: Arc<[Message]>) -> Self {
        Self {
            messages,
            exceptions: Vec::new(),
            fields: Vec::new(),
            failure: None,
            work: Work::default(),
            topics: Vec::new(),
            prints: Vec::new(),
            is_skipped: false,
        }
    }

    pub(crate) fn failed(failure: Failure) -> Self {
        Self {
            failure: Some(failure),
            ..Self::default()
        }
    }

    pub(crate) fn skipped() -> Self {
        Self {
            is_skipped: true,
            ..Self::default()
        }
    }

    /// Whether it holds for any subject that the policy cannot tell from this one.
    pub(crate) fn rests_on_subject(&self) -> bool {
        self.failure.is_none() && self.topics.is_empty()
    }
}

/// All that is remembered of a verdict that [rests on its subject](Verdict::rests_on_subject).
/// `None` stands for one that is skipped.
#[derive(Clone)]
pub(crate) struct Findings(pub Option<Arc<[Message]>>);

impl Findings {
    pub fn of(verdict: &Verdict) -> Self {
        Self((!verdict.is_skipped).then(|| verdict.messages.clone()))
    }

    pub fn is_pass(&self) -> bool {
        self.0.as_ref().is_none_or(|messages| messages.is_empty())
    }

    pub fn into_verdict(self) -> Verdict {
        self.0.map_or_else(Verdict::skipped, Verdict::of)
    }
}

/// The verdict of `run`, with its cost.
pub(crate) fn timed(run: impl FnOnce() -> Verdict) -> Verdict {
    let started = Instant::now();
    let verdict = run();
    let work = Work {
        time: started.elapsed(),
        evaluations: 1,
    };
    Verdict { work, ..verdict }
}

/// What a policy says about one violation.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    /// The whole text.
    pub text: String,
    /// Rego's `details`, or `null`, as JSON.
    pub details: String,
    /// What the violation is labelled with.
    pub enforcement: Arc<Enforcement>,
    /// Whether the text is that of an error in the policy, which admission takes for a violation.
    pub is_error: bool,
}

impl Message {
    /// Whether it is about an object that an ExpansionTemplate generated from the subject.
    pub(crate) fn is_about_generated(&self) -> bool {
        self.text.starts_with("[Implied by ")
    }
}

/// An AuditException, as a report names it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ExceptionRef {
    /// Its `metadata.name`.
    pub name: String,
    /// Why the violations are accepted.
    pub reason: String,
    /// When it ends, if ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires: Option<Timestamp>,
    /// Whether it had ended when it was loaded. It then excuses nothing.
    #[serde(skip)]
    pub is_expired: bool,
}

/// Its name, its end if it has one, and its reason.
impl fmt::Display for ExceptionRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.expires {
            Some(expires) => write!(f, "{} until {expires}: {}", self.name, self.reason),
            None => write!(f, "{}: {}", self.name, self.reason),
        }
    }
}

/// What a violation is labelled with.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Enforcement {
    /// Such as `deny` or `warn`.
    pub action: String,
    /// With the action `scoped`, the actions at this enforcement point, sorted. Otherwise empty.
    pub scoped_actions: Vec<String>,
}

impl Enforcement {
    /// An action that is not scoped.
    pub fn of(action: &str) -> Self {
        Self {
            action: action.to_owned(),
            scoped_actions: Vec::new(),
        }
    }

    /// False when the policy is scoped to other enforcement points.
    pub fn applies(&self) -> bool {
        self.action != "scoped" || !self.scoped_actions.is_empty()
    }

    /// The same, under the action that an ExpansionTemplate sets.
    pub fn with_action(&self, action: &str) -> Self {
        Self {
            action: action.to_owned(),
            scoped_actions: self.scoped_actions.clone(),
        }
    }

    /// Whether this is its action, or one of its scoped actions.
    pub fn has_action(&self, action: &str) -> bool {
        self.action == action || self.scoped_actions.iter().any(|own| own == action)
    }
}

/// The action, or the scoped actions with commas between them.
impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.scoped_actions.is_empty() {
            true => f.write_str(&self.action),
            false => f.write_str(&self.scoped_actions.join(",")),
        }
    }
}

/// Why an evaluation did not reach its answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    /// The class of the cause.
    pub kind: FailureKind,
    /// One line, with the place in the policy where there is one.
    pub message: String,
}

impl Failure {
    /// A failure with this cause.
    pub fn new(kind: FailureKind, cause: impl ToString) -> Self {
        Self {
            kind,
            message: cause.to_string(),
        }
    }

    /// A failure of the ExpansionTemplate or the mutator `id`.
    pub(crate) fn of_expansion(id: &str, problem: impl fmt::Display) -> Self {
        Self::new(FailureKind::Expansion, format!("{id}: {problem}"))
    }
}

/// The ways in which an evaluation fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FailureKind {
    /// The policy ran out of time or memory.
    Limit,
    /// The policy raised an error, or gave a result that is not a violation.
    Error,
    /// The policy reads the object's Namespace, which could not be read.
    Namespace,
    /// The objects that this one implies could not all be generated.
    Expansion,
    /// A provider of external data gave no answer.
    Provider,
}

/// What running a policy's code cost. An answer from the memo costs nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Work {
    /// Wall time.
    pub time: Duration,
    /// How often the code ran.
    pub evaluations: u64,
}

impl AddAssign for Work {
    fn add_assign(&mut self, other: Self) {
        self.time += other.time;
        self.evaluations += other.evaluations;
    }
}
