//! Turns the violations of one audit into a [`Report`], compares that with a [`Baseline`], and
//! writes it in a [`Format`]. This crate evaluates no policy.

mod baseline;
mod formats;
mod gaps;
mod identity;
mod numbering;
mod rating;
mod readiness;
mod replica;
mod report;
#[cfg(test)]
mod tests;
pub mod text;

pub use baseline::Baseline;
pub use formats::Format;
pub use rating::Rating;
pub use readiness::Readiness;
pub use report::Report;
pub use report_formats::Severity;
