//! What is kept of an object's making, so that its fields can be found later.

use std::sync::Arc;

pub(crate) enum Trace {
    /// The text of standard input or of a pipe, which cannot be read again.
    Stream(Arc<str>),
}
