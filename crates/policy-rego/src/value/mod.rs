//! Reading, building and printing regorus's values, which both evaluators use.

pub mod binary;
pub mod json;
mod kinds;
pub mod number;
mod parts;
pub mod projected;
pub mod text;

pub use kinds::{Kinds, Shape};
pub use parts::*;
