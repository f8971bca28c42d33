//! Runs a [`Plan`](crate::plan::Plan) as it is, where regorus would walk its text.
//!
//! It gives the results and the errors that regorus gives, except that it follows calls much
//! deeper. It does not cover `with`.

mod collector;
mod frames;
mod machine;
mod memo;

pub use memo::Memo;
