//! Why an expression gives no value.

use std::fmt::Display;
use std::rc::Rc;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone)]
pub(crate) enum Fault {
    /// An error in CEL's sense, which `&&`, `||`, `all` and `exists` can absorb.
    Error(Rc<String>),
    /// Nothing absorbs this: it ends the evaluation.
    Stopped(Limit),
}

impl Fault {
    #[cold]
    pub fn new(cause: impl Display) -> Self {
        Self::Error(Rc::new(cause.to_string()))
    }

    #[cold]
    pub fn no_overload() -> Self {
        Self::new("no such overload")
    }

    #[cold]
    pub fn overflow() -> Self {
        Self::new("integer overflow")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Limit {
    Cost,
    Memory,
    Nesting,
    Time,
}
