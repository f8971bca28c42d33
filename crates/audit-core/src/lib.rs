//! The audit's core.

mod coverage;
mod header;
mod object;
mod violation;
mod workload;

pub use coverage::{Coverage, Gap, Reason, Warning};
pub use header::Header;
pub use object::Object;
pub use violation::Violation;
pub use workload::Workload;
