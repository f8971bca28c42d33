//! Kubernetes' rules for names, and other people's text made safe to print.

pub mod names;
mod print;
mod replace;
mod same;

pub use print::{one_line, printable, table};
pub use replace::push_replaced;
pub use same::is_same;
