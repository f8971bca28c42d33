use std::any::Any;
use std::fmt;

use flotilla_text::printable;

/// A fault in a template, with the field and, inside an expression, the line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    field: String,
    line: Option<usize>,
    cause: String,
}

impl Error {
    pub(crate) fn new(field: impl Into<String>, line: Option<usize>, cause: &str) -> Self {
        Self {
            field: field.into(),
            line,
            // Causes quote the template, which may hold line breaks and terminal escapes.
            cause: printable(cause).into_owned(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.field, self.cause),
            None => write!(f, "{}: {}", self.field, self.cause),
        }
    }
}

impl std::error::Error for Error {}

pub(crate) fn describe_panic(payload: &(dyn Any + Send)) -> String {
    // A message that was put together could quote a Secret.
    let text = payload.downcast_ref::<&str>().unwrap_or(&"panic");
    format!("internal error: {text}")
}
