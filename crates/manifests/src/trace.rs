//! What is kept of an object's making, so that its fields can be found later.

use std::{any::Any, sync::Arc};

pub(crate) enum Trace {
    /// The text of standard input or of a pipe, which cannot be read again.
    Stream(Arc<str>),
    /// Where the fields of the object on the line `object` stand, counted from the line `first`.
    /// It spares a second parse, which would add a third to the time of an audit.
    Lines {
        object: usize,
        first: usize,
        fields: go_compat::yaml::Lines,
    },
    /// A program made the object.
    Rendered {
        /// The chart or the overlay.
        from: Arc<str>,
        /// The folder that a release deploys, if the object was rendered for one.
        deployed: Option<Arc<str>>,
        /// Tells the objects of one template apart.
        number: usize,
        /// A `locate::Finder`. Its type is erased because that module builds on origins.
        finder: Box<dyn Any + Send + Sync>,
    },
}
