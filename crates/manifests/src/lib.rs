//! Reads Kubernetes objects from files, folders and standard input, as kubectl does.
//!
//! [`files_under`] turns a path into files, and [`read_file`] turns each file into [`Manifest`]s.

mod documents;
mod file;
mod folder;
mod locate;
mod manifest;
mod origin;
mod outline;
#[cfg(test)]
mod tests;
mod trace;

pub use file::{read_documents, read_file, read_text};
pub use folder::files_under;
pub use locate::Locator;
pub use manifest::Manifest;
pub use origin::{Origin, Unreadable, name_of};
pub use outline::Step;
