//! Renders Helm charts.

mod locate;
mod piped;
mod random;
mod render;
mod stage;
mod template;

pub use piped::Piped;
pub use render::{Chart, Release, Values, holds_values, is_library};
