//! Renders Helm charts.

mod locate;
mod piped;
mod render;
mod stage;
mod template;

pub use piped::Piped;
pub use render::{Chart, Values, chart_of, holds_values, is_library, is_rendered_by};
