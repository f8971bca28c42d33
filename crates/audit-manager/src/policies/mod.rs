//! From policy documents, wherever they were read, to the constraints that one audit runs.

mod compiler;
mod documents;
mod expansions;
mod load;
mod role;

pub use compiler::{Compiled, Compiler};
pub use documents::{Document, Documents, is_same_version, name_of, uid_of};
pub use load::Policies;
pub use role::{CONSTRAINT_VERSION, Role, Source};
