//! Writes the formats that other tools read: [`sarif`], [`junit`], [`csv`] and [`open_reports`].
//! Each keeps users' text as text. This crate knows neither policies nor scans.

pub mod csv;
pub mod junit;
pub mod open_reports;
pub mod sarif;
mod severity;

pub use severity::Severity;
