//! What can go wrong with a policy, and where.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// A line of the policy as its author wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    /// The index into the template's libs, or `None` for the main module.
    pub lib: Option<usize>,
    /// Counted from 1.
    pub line: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lib {
            None => write!(f, "rego line {}", self.line),
            Some(lib) => write!(f, "libs[{lib}] line {}", self.line),
        }
    }
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The policy is invalid, or uses something that is not supported.
    Compile,
    /// A rule, function or object key got two different values.
    Conflict,
    /// The evaluation took too much time or memory, or nested too deeply.
    Limit,
    /// A violation's `msg` is not a string.
    BadResult,
    /// The evaluator itself failed or panicked.
    Runtime,
}

/// A failure to compile or evaluate. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The class of the failure.
    pub kind: ErrorKind,
    /// The line at fault, when there is one.
    pub location: Option<Location>,
    /// The cause, without the location.
    pub message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, location: Option<Location>, message: &str) -> Self {
        let message = flotilla_text::one_line(message, usize::MAX);
        Self {
            kind,
            location,
            message,
        }
    }

    pub(crate) fn compile(at: Location, message: impl AsRef<str>) -> Self {
        Self::new(ErrorKind::Compile, Some(at), message.as_ref())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.location {
            Some(location) => write!(f, "{location}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Turns a panic into an error, so that it costs one evaluation and not the process.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        // A message that was put together could quote a Secret.
        let text = panic
            .downcast_ref::<&str>()
            .unwrap_or(&"see standard error");
        let message = format!("the evaluator panicked: {text}");
        Err(Error::new(ErrorKind::Runtime, None, &message))
    })
}
