//! Turns the violations of one audit into a [`Report`], compares that with a [`Baseline`], narrows
//! it by [`Filters`], and writes it in a [`Format`]. This crate evaluates no policy.

mod about;
mod baseline;
mod cells;
mod comparison;
mod filters;
mod fold;
mod formats;
mod gaps;
mod gate;
mod group;
mod identity;
mod labels;
mod numbering;
mod order;
mod readiness;
mod replica;
mod report;
mod results;
mod selector;
mod sentences;
#[cfg(test)]
mod tests;
pub mod text;

pub use about::{About, Rating};
pub use baseline::Baseline;
pub use filters::Filters;
pub use formats::{Format, shows_details};
pub use gate::{Action, Gate};
pub use group::GroupBy;
pub use labels::NamespaceLabels;
pub use readiness::Readiness;
pub use report::Report;
pub use report_formats::Severity;
pub use selector::Selector;
