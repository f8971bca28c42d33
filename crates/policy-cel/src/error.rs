use std::any::Any;
use std::fmt;

use flotilla_text::printable;

/// A fault in a policy, with the field and, inside an expression, the line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    field: String,
    line: Option<usize>,
    cause: String,
    pub(crate) is_unsupported: bool,
}

impl Error {
    pub(crate) fn new(field: impl Into<String>, line: Option<usize>, cause: &str) -> Self {
        Self {
            field: field.into(),
            line,
            // Causes quote the template, which may hold line breaks and terminal escapes.
            cause: printable(cause).into_owned(),
            is_unsupported: false,
        }
    }

    /// Whether the policy may be right, and needs what no audit has.
    pub fn is_unsupported(&self) -> bool {
        self.is_unsupported
    }

    /// The path of the field, with the line if it is an expression.
    pub fn place(&self) -> String {
        match self.line {
            Some(line) => format!("{}, line {line}", self.field),
            None => self.field.clone(),
        }
    }

    /// What is wrong there.
    pub fn cause(&self) -> &str {
        &self.cause
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place(), self.cause)
    }
}

impl std::error::Error for Error {}

pub(crate) fn describe_panic(payload: &(dyn Any + Send)) -> String {
    // A message that was put together could quote a Secret.
    let text = payload.downcast_ref::<&str>().unwrap_or(&"panic");
    format!("internal error: {text}")
}
