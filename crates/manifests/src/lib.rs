//! Reads Kubernetes objects from files, folders and standard input, as kubectl does.
//!
//! [`files_under`] turns a path into files, and [`read_file`] turns each file into [`Manifest`]s.
//! A [`Locator`] finds the line of one of their fields.

mod documents;
mod file;
mod folder;
mod foreign;
mod line_end;
mod locate;
mod manifest;
mod origin;
mod outline;
mod selection;
#[cfg(test)]
mod tests;
mod trace;

pub use file::{read_bytes, read_documents, read_embedded, read_file, read_text};
pub use folder::{Filter, files_under, list};
pub use foreign::{Strictness, read_unless_foreign};
pub use go_compat::yaml::Step;
pub use locate::{Finder, Locator, rendered};
pub use manifest::{Manifest, Sink, compact, parse_compact};
pub use origin::{Origin, Unreadable, is_stdin, name_of};
pub use selection::{Selection, SkipReason};
