//! Kubernetes' rules for names, and other people's text made safe to print.

pub mod names;
mod print;

pub use print::{one_line, printable, table};
