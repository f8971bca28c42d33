//! Audits files as the cluster that they are applied to would have them.

mod audit;
mod copies;
pub mod defaults;
mod duplicates;
pub mod guesses;
pub mod idle_rules;
mod input;
mod kustomizations;
mod lines;
mod near_misses;
mod placement;
mod prepare;
mod queries;
mod stored;
pub mod unjudged;
pub mod unlabelled;

pub use audit::{add_to_plan, audit, missing_namespace};
pub use input::Input;
pub use lines::find_lines;
pub use near_misses::warnings;
pub use placement::Placement;
pub use prepare::prepare;
pub use queries::Searched;
