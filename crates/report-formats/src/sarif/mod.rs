//! SARIF 2.1.0, within what GitHub's code scanning accepts.

mod line_hash;
mod location;
mod model;
mod write;

pub use location::Location;
pub use model::{Finding, Gap, Level, Rule, Run, Suppression};
pub use write::{MOST_RESULTS, write};
